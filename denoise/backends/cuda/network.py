"""Runs a network on a card."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from denoise.backends.base import NetworkRunner
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.convolution import ConvolutionKernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.encoding import (
    Arguments,
    DecodeKernel,
    EncodeKernel,
    can_fuse_decode,
    can_fuse_encode,
)
from denoise.backends.cuda.guessing import GUESSED_TYPES
from denoise.backends.cuda.network_kernel import NO_ENCODING, Addresses, Launcher, NetworkKernel
from denoise.backends.cuda.residual_block import fuse_block
from denoise.backends.cuda.residual_block_mma import fuse_mma_block
from denoise.backends.cuda.sparse_block import SparseBlockKernel, is_sparse_block
from denoise.backends.cuda.sparse_convolution import SparseConvolutionKernel, can_run_sparse
from denoise.graph import Array
from denoise.graph.encoding import CELL
from denoise.graph.fp8 import RoundToFp8
from denoise.graph.network import Convolution
from denoise.graph.program import Fusion, Network

CACHED_SIZES = 16
FEW_KERNELS = 6  # these start sooner one by one, as no kernel overlaps a CUDA graph's first or last


@dataclass
class _Bound:
    """A network's launches at one size. Only the first and last depend on the image."""

    launches: list[Launcher]
    runs: int = 0
    replay: Callable[[], None] | None = None

    def launch_middle(self) -> None:
        for launch in self.launches[1:-1]:
            launch(NO_ENCODING, None)


@dataclass
class _Loaded:
    weights: Array
    starts: list[int]  # of each kernel's weights
    sizes: dict[tuple[int, int], _Bound] = field(default_factory=dict)  # the last used is last


class CudaNetworks(NetworkRunner):
    on_tensor_cores = True

    def __init__(self, device: CudaDevice) -> None:
        self._device, self.xp = device, device.xp
        self.has_fp8 = device.card.has_fp8
        self._loaded: WeakKeyDictionary[Network, _Loaded] = WeakKeyDictionary()
        self._turns = device.new_turns()
        self._arena: Array | None = None
        # The last run's launches and arguments: finding and packing them outlasts a launch.
        self._latest: tuple[object, _Bound, Arguments] | None = None

    def fuse(self, fusion: Fusion) -> NetworkKernel | None:
        step, end = self._choose(fusion), fusion.encode or fusion.decode
        if step and end and end.guessed_type is not None:
            define = "GUESSED_TYPE", 1 + GUESSED_TYPES.index(end.guessed_type)
            step.kernel = replace(step.kernel, defines=(*step.kernel.defines, define))
        return step

    def rounds_inside(self, first: Convolution, second: Convolution) -> bool:
        return is_sparse_block(first, second, self._device.card)

    def _choose(self, fusion: Fusion) -> NetworkKernel | None:
        encode, layers, decode = fusion.encode, fusion.layers, fusion.decode
        card = self._device.card
        if any(isinstance(each, RoundToFp8) for each in fusion.operations[:-1]):
            return None
        if not layers:
            return EncodeKernel() if encode else DecodeKernel()
        if (encode and (decode or not can_fuse_encode(encode))) or (
            decode and not can_fuse_decode(decode)
        ):
            return None
        if len(fusion.operations) == len(layers) == 2 and self.rounds_inside(*layers):
            return SparseBlockKernel(*layers)
        if len(layers) > 1:
            return (fuse_block if card.path == "wgmma" else fuse_mma_block)(fusion, card)
        if decode and (layers[0].relu or layers[0].residual):
            return None
        if can_run_sparse(layers[0], card) and not decode:
            return SparseConvolutionKernel(layers[0], card, bool(fusion.rounding))
        return ConvolutionKernel(layers[0], card, bool(encode), bool(decode), bool(fusion.rounding))

    def kernels(self, operation: Network) -> list[Kernel]:
        return [each.kernel for each in operation.kernels]

    def prepare(self, operation: Network) -> None:
        with self._turns.take():
            self._load(operation)

    def run(self, network: Network, source: Array, target: Array, *others: Any) -> None:
        device, (settings, measured, tile, sigma, *guides) = self._device, others
        images, is_map = (source, *guides), isinstance(sigma, self.xp.ndarray)
        kind = ref(network), settings, tile.corner, "map" if is_map else sigma, target.dtype
        key = kind, source.shape, source.dtype
        with self._turns.take():
            if self._latest is None or self._latest[0] != key:
                bound = self._bind(network, *source.shape[:2])
                self._latest = key, bound, Arguments(network, images, target, settings, tile, sigma)
            _, bound, arguments = self._latest
            arguments.point_at(
                [device.address(image) for image in images],
                device.address(target),
                device.address(sigma) if is_map else 0,
                device.address(measured),
            )
            # A size that comes twice is likely to come often, and then pays for its recording.
            bound.runs += 1
            if bound.runs == 2 and len(bound.launches) > FEW_KERNELS:
                bound.replay = device.record(bound.launch_middle)
            bound.launches[0](arguments.encoding, arguments.features)
            (bound.replay or bound.launch_middle)()
            bound.launches[-1](arguments.encoding, arguments.features)

    def _load(self, network: Network) -> _Loaded:
        if network not in self._loaded:
            self._device.load(self.kernels(network))
            packed = [kernel.pack_weights() for kernel in network.kernels]
            starts = np.cumsum([0, *(part.nbytes for part in packed[:-1])]).tolist()
            self._loaded[network] = _Loaded(self._device.constant(np.concatenate(packed)), starts)
        return self._loaded[network]

    def _bind(self, network: Network, height: int, width: int) -> _Bound:
        sizes = self._load(network).sizes
        size = height, width
        sizes[size] = sizes.pop(size) if size in sizes else self._lay_out(network, *size)
        if len(sizes) > CACHED_SIZES:
            del sizes[next(iter(sizes))]
        return sizes[size]

    def _lay_out(self, network: Network, height: int, width: int) -> _Bound:
        device, loaded = self._device, self._loaded[network]
        needed = network.arena_bytes(height, width)
        if self._arena is None or self._arena.size < needed:
            self._drop_arena()
            self._arena = device.reserve(needed)
        tensors = network.addresses(device.address(self._arena), height, width)

        launches: list[Launcher] = []
        for fusion, kernel, start in zip(
            network.fusions, network.kernels, loaded.starts, strict=True
        ):
            layers, rounding = fusion.layers, fusion.rounding
            result = rounding.source if rounding else fusion.operations[-1].outputs[0]
            addresses = Addresses(
                input=tensors.get(fusion.operations[0].inputs[0], 0),
                weights=device.address(loaded.weights) + start,
                residual=tensors.get(layers[0].residual, 0) if layers else 0,
                output=tensors.get(result, 0),
                skip=tensors.get(layers[-2].name, 0) if len(layers) > 1 else 0,
                fp8_output=tensors[rounding.outputs[0]] if rounding else 0,
            )
            grid = network.grid(layers[0].stride if layers else CELL, height, width)
            launches.append(kernel.bind(device, addresses, grid, len(launches) % 2 == 1))
        return _Bound(launches)

    def _drop_arena(self) -> None:
        self._arena = self._latest = None
        for loaded in list(self._loaded.values()):
            loaded.sizes.clear()

    def release(self) -> None:
        with self._turns.take():
            self._drop_arena()

    def workspace(self, operation: Network, height: int, width: int, channels: int) -> int:
        return operation.arena_bytes(height, width)
