"""A compiled graph: what the compiler makes, and a back end runs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from denoise.graph import IMAGE, Layout, Operation, Tile, round_up
from denoise.graph.encoding import Decode, Encode
from denoise.graph.fp8 import RoundToFp8
from denoise.graph.network import Convolution


@dataclass(frozen=True)
class Fusion:
    """Consecutive operations of a network that may run as one kernel."""

    operations: tuple[Operation, ...]
    stored: tuple[str, ...]  # the results that a later kernel reads, which must reach memory

    @property
    def encode(self) -> Encode | None:
        return self.operations[0] if isinstance(self.operations[0], Encode) else None

    @property
    def layers(self) -> tuple[Convolution, ...]:
        return tuple(each for each in self.operations if isinstance(each, Convolution))

    @property
    def decode(self) -> Decode | None:
        return self.operations[-1] if isinstance(self.operations[-1], Decode) else None

    @property
    def rounding(self) -> RoundToFp8 | None:
        return self.operations[-1] if isinstance(self.operations[-1], RoundToFp8) else None

    @property
    def stored_halves(self) -> tuple[str, ...]:
        return self.stored[:-1] if self.rounding else self.stored


@dataclass(frozen=True, eq=False)
class Network(Operation):
    """The operations from an `Encode` to its `Decode`, fused, with their tensors in one arena.

    Back ends key their weights and launches on its identity.
    """

    encode: Encode
    decode: Decode
    fusions: tuple[Fusion, ...]
    kernels: tuple[Any, ...]  # what the back end's `fuse` gave for each
    frees: tuple[tuple[str, ...], ...]  # for each, the tensors that no later one reads
    # Every tensor grows with the image, so these are bytes of fp16 for each aligned square.
    offsets: dict[str, int]
    arena: int
    square: int  # the side of that square, in pixels
    denied_fp8: bool = False  # it was asked for, and the back end has none

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return self.encode.inputs

    def layouts(self, *inputs: Any) -> tuple[Layout, ...]:
        return self.decode.layouts(None, *inputs)

    def grid(self, stride: int, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of a tensor of this stride, for an image of this size."""
        return round_up(height, self.square) // stride, round_up(width, self.square) // stride

    def arena_bytes(self, height: int, width: int) -> int:
        rows, columns = self.grid(self.square, height, width)
        return self.arena * rows * columns

    def addresses(self, arena: int, height: int, width: int) -> dict[str | None, int]:
        rows, columns = self.grid(self.square, height, width)
        return {name: arena + rows * columns * offset for name, offset in self.offsets.items()}


@dataclass(frozen=True)
class Step:
    """An operation with its runner. Values are known by their number, and written only once."""

    operation: Operation
    runner: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    frees: tuple[int, ...]  # the values that nothing later reads


@dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Step, ...]
    inputs: dict[str, int]  # the values that the caller gives
    outputs: dict[str, int]
    constants: tuple[Any, ...]
    layouts: tuple[Layout | None, ...]
    # Where each image lies if all share one arena, and that arena's size, in bytes for each pixel.
    offsets: dict[int, int]
    arena: int

    def start(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Every value before the first step. An input that is not given is None."""
        values = list(self.constants)
        for name, number in self.inputs.items():
            values[number] = inputs.get(name)
        return values

    @cached_property
    def denied_fp8(self) -> bool:
        return any(isinstance(s.operation, Network) and s.operation.denied_fp8 for s in self.steps)

    @cached_property
    def _depends_on_tile(self) -> bool:
        return any(type(step.operation).cropped is not Operation.cropped for step in self.steps)

    def cropped(self, tile: Tile) -> "Program":
        if not self._depends_on_tile:
            return self
        steps = (replace(s, operation=s.operation.cropped(*tile.read)) for s in self.steps)
        return replace(self, steps=tuple(steps))

    @property
    def result(self) -> Layout:
        return cast(Layout, self.layouts[self.outputs[IMAGE]])
