"""How a network's tensors lie in the CPU's memory."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from denoise.backends.cpu.jit import Code, Processor, Value, build, vector
from denoise.backends.cpu.layer_kernel import BLOCK, LINE
from denoise.backends.cpu.stages import Stage
from denoise.graph import FLOAT32, round_up

RUNS_PER_PIECE = 32


class Features:
    """float32 (H, W, C) `cells` in `memory`, inside a border that also makes up whole blocks.

    New memory is all zeros. Whatever the memory, only `clearing` ever zeroes the border again.
    """

    def __init__(
        self, height: int, width: int, channels: int, memory: np.ndarray | None = None
    ) -> None:
        shape = *padded_size(height, width), round_up(channels, LINE)
        memory = np.zeros(prod(shape), FLOAT32) if memory is None else memory
        self.padded = memory[: prod(shape)].reshape(shape)
        self.cells = self.padded[1 : height + 1, 1 : width + 1, :channels]

    def write(self, rows: slice, values: np.ndarray) -> None:
        """From the left edge on, with zeros in the channels that make up a cache line."""
        _, columns, channels = values.shape
        cells = self.padded[1:, 1:][rows, :columns]
        cells[..., :channels], cells[..., channels:] = values, 0

    def clearing(self, height: int, width: int) -> Stage:
        """Zeroes all but this many rows and columns of cells."""
        rows, columns, channels = self.padded.shape
        # A run goes from a row's last cell to the next row's first.
        ends = np.arange(1, rows + 1) * columns + 1
        starts = ends - columns
        starts[1 : height + 1] += width
        starts[0], ends[-1] = 0, rows * columns
        runs = np.stack([starts, ends - starts], 1).astype(np.int64) * channels
        arguments = _Runs(self.padded, runs, rows)
        return Stage(_clearing_kernel(), arguments, -(-rows // RUNS_PER_PIECE))


def padded_size(height: int, width: int) -> tuple[int, int]:
    # Depth-to-space writes blocks of twice the side.
    return round_up(height, 2 * BLOCK) + 2, round_up(width, 2 * BLOCK) + 2


def aligned(size: int) -> np.ndarray:
    """Empty float32 that starts at a cache line."""
    memory = np.empty(size + LINE, FLOAT32)
    return memory[-memory.ctypes.data // memory.itemsize % LINE :][:size]


class _Runs(NamedTuple):
    memory: np.ndarray
    runs: np.ndarray  # the start and the length of each, in floats
    total: int


@cache
def _clearing_kernel() -> int:
    def record(code: Code, given: Any, piece: Value, _: Value) -> None:
        first = piece * RUNS_PER_PIECE
        for run in code.range((given.total - first).at_most(RUNS_PER_PIECE)):
            entry = (first + run) * 2
            start = given.memory + given.runs[entry]
            for offset in code.range(given.runs[entry + 1], LINE):
                (start + offset).store(code.constant(vector(LINE), 0))

    return build(record, _Runs, Processor.here())
