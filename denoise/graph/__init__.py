"""What filters lower to and back ends run: a chain of operations, each from image to image.

An image here is a contiguous (H, W, C) array with C of 1 or 3. It is float32 between operations; a
graph's first input and last output may be uint8, in the same units.
"""

from collections.abc import Sequence
from math import lcm
from typing import Any, Self, TypeAlias

# NumPy's or CuPy's: they share no type.
Array: TypeAlias = Any


class Operation:
    """One step of a graph. Each back end has a runner for each subclass."""

    @property
    def halo(self) -> int:
        """How many pixels away an input can lie and still affect an output."""
        raise NotImplementedError

    @property
    def alignment(self) -> int:
        """A tile gives the whole image's result if it starts on a multiple of this."""
        return 1

    @property
    def wraps(self) -> bool:
        """Whether outputs at one edge depend on inputs at the opposite edge."""
        return False

    @property
    def flat_gain(self) -> float:
        """The factor by which it multiplies a flat image."""
        return 1.0

    def as_selection(self, gain: float) -> Self | None:
        """If each output is one of the inputs: the operation for values not multiplied by `gain`.

        Its runners also take float64 to float64, so that it can be exact on any image.
        """
        return None

    def cropped(self, rows: slice, columns: slice) -> Self:
        """The operation for one tile; it differs only if it holds a value for each pixel."""
        return self


Graph: TypeAlias = Sequence[Operation]


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def alignment_of(graph: Graph) -> int:
    return lcm(*(operation.alignment for operation in graph))


def halo_of(graph: Graph) -> int:
    return sum(operation.halo for operation in graph)
