"""Fuses a network's operations into kernels, and plans the memory of its feature tensors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

from denoise.backends.base import Backend, NetworkRunner
from denoise.compiler.arena import Lifetime, place
from denoise.graph import Operation, alignment_of, round_up
from denoise.graph.encoding import CELL, Decode, Encode
from denoise.graph.fp8 import RoundToFp8
from denoise.graph.network import WIDTH_STEP, Convolution, Resampling
from denoise.graph.program import Fusion, Network

MOST_FUSED = 6
HALF_BYTES = 2


@lru_cache(maxsize=32)
def compile_network(operations: tuple[Operation, ...], backend: Backend) -> Network:
    """`operations` run from an `Encode` to its `Decode`."""
    has_fp8 = backend.networks.has_fp8
    denied = not has_fp8 and any(isinstance(each, Convolution) and each.fp8 for each in operations)
    operations = tuple(_in_precision(operations, backend.networks))
    last_readers = {name: index for index, each in enumerate(operations) for name in each.inputs}
    fusions, kernels = zip(*_fuse(operations, last_readers, backend), strict=True)
    kernel_of = [number for number, fusion in enumerate(fusions) for _ in fusion.operations]
    ends = {name: kernel_of[last_readers[name]] for fusion in fusions for name in fusion.stored}
    square = alignment_of(operations)
    offsets, arena = place(_lifetimes(fusions, ends, square))
    frees = tuple(tuple(name for name in ends if ends[name] == n) for n in range(len(fusions)))
    encode, decode = cast(Encode, operations[0]), cast(Decode, operations[-1])
    return Network(encode, decode, fusions, kernels, frees, offsets, arena, square, denied)


def _in_precision(
    operations: tuple[Operation, ...], networks: NetworkRunner
) -> Iterator[Operation]:
    """A layer in 8 bits reads a rounded copy of its source, so residuals keep their 16."""
    spared = _rounding_inside(operations, networks)
    for each in operations:
        if not (isinstance(each, Convolution) and each.fp8) or each in spared:
            yield each
        elif networks.has_fp8:
            yield (rounding := RoundToFp8(each.source, each.in_channels, each.stride))
            yield replace(each, source=rounding.outputs[0])
        else:
            yield replace(each, fp8=False)


def _rounding_inside(
    operations: tuple[Operation, ...], networks: NetworkRunner
) -> set[Convolution]:
    """Pairs of layers that need no such copies. The layer after a pair must want none either."""
    layers = [each for each in operations if isinstance(each, Convolution)]
    added = {layer.residual for layer in layers}
    found: set[Convolution] = set()
    for first, second, after in reversed([*zip(layers, layers[1:], layers[2:], strict=False)]):
        wanted = first.name in added or (after.fp8 and after not in found)
        if not wanted and networks.rounds_inside(first, second):
            found |= {first, second}
    return found


def _fuse(
    operations: tuple[Operation, ...], last_readers: dict[str, int], backend: Backend
) -> Iterator[tuple[Fusion, Any]]:
    """Again and again, takes the longest run that the back end has a kernel for."""
    start = 0
    while start < len(operations):
        for stop in range(min(start + MOST_FUSED, len(operations)), start, -1):
            results = [
                each.outputs[0] for each in operations[start : min(stop, len(operations) - 1)]
            ]
            stored = tuple(name for name in results if last_readers[name] >= stop)
            fusion = Fusion(operations[start:stop], stored)
            if (kernel := backend.networks.fuse(fusion)) is not None:
                break
        yield fusion, kernel
        start = stop


def _lifetimes(
    fusions: tuple[Fusion, ...], ends: dict[str, int], square: int
) -> list[Lifetime[str]]:
    lifetimes: list[Lifetime[str]] = []
    for number, fusion in enumerate(fusions):
        for operation in fusion.operations:
            if (name := operation.outputs[0]) not in fusion.stored:
                continue
            overwritten = _overwritable(fusion) if operation is fusion.operations[0] else None
            holder = next((each for each in lifetimes if each.tensors[-1] == overwritten), None)
            if holder and holder.last == number:
                holder.tensors.append(name)
                holder.last = ends[name]
            else:
                lifetimes.append(Lifetime([name], _bytes(operation, square), number, ends[name]))
    return lifetimes


def _overwritable(fusion: Fusion) -> str | None:
    """A lone layer may write over its residual, as each thread reads the cell that it writes."""
    layer = fusion.operations[0]
    if len(fusion.layers) > 1 or fusion.decode or not isinstance(layer, Convolution):
        return None
    in_place = layer.resampling == Resampling.SAME and layer.residual != layer.source
    return layer.residual if in_place else None


def _bytes(operation: Operation, square: int) -> int:
    if isinstance(operation, RoundToFp8):
        return operation.channels * (square // operation.stride) ** 2
    if isinstance(operation, Convolution):
        channels, stride = round_up(operation.out_channels, WIDTH_STEP), operation.stride
    else:
        channels, stride = len(cast(Encode, operation).features), CELL
    return HALF_BYTES * channels * (square // stride) ** 2
