"""The CPU's kernel for a network's layer, which works on blocks of 4x4 cells.

A 3x3 layer uses Winograd's F(4x4, 3x3): 36 products for each block and pair of channels, where a
plain convolution has 144. The 6x6 window around a block is transformed, each of its 36 *points* is
one GEMM, and the products are transformed back. A 1x1 layer is the same with no transforms.

Both scratch arrays are (group of blocks, line of channels, block, point, channel). So the
transforms, which have little arithmetic to hide a wait behind, go through them in order.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from denoise.backends.cpu.jit import Code, Processor, Value, build, built_once, vector
from denoise.graph.network import SLICE

BLOCK = 4
LINE = 16  # floats in a cache line
# The roots are 0, ±P, ±Q and infinity. These round less than the usual 1 and 2.
P, Q = 0.625, 1.5
WEIGHTS_AHEAD = 4096  # floats; a wide layer's weights do not fit in a core's own cache


class Arguments(NamedTuple):
    """Strides and offsets count floats."""

    source: np.ndarray
    source_row: int
    inputs: int
    weights: np.ndarray  # (point, panel, input, the panel's outputs)
    weights_point: int
    outputs: int
    residual: np.ndarray
    residual_row: int
    residual_cell: int  # with this and the last 0, one cell of zeros stands for no residual
    least: float  # 0 for a ReLU
    target: np.ndarray
    target_cells: np.ndarray  # the offset of each cell of a block
    target_slices: np.ndarray  # the offset of each channel's slice
    starts: np.ndarray  # for each block, its offset in the source, the residual and the target
    blocks: int
    batch: int  # the blocks of a piece, which go through the three stages together


def transform_input(d: Sequence[Any]) -> list[Any]:
    """Along one axis. The points at a root and at its negative share their terms."""
    ends = [d[n] * (P * Q) ** 2 - d[n + 2] * (P * P + Q * Q) + d[n + 4] for n in (0, 1)]
    pairs = []
    for root, other in (P, Q), (Q, P):
        even, odd = d[4] - d[2] * other**2, d[3] - d[1] * other**2
        pairs += [even + odd * root, even - odd * root]
    return [ends[0], *pairs, ends[1]]


def transform_output(m: Sequence[Any]) -> list[Any]:
    sums, differences = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    cells = [p * P**n + q * Q**n for n, (p, q) in enumerate([sums, differences] * 2)]
    return [cells[0] + m[0], cells[1], cells[2], cells[3] + m[5]]


def weight_transform() -> np.ndarray:
    """(6, 3): the taps' polynomial at each root, over the factor that `transform_input` leaves."""
    roots = np.array([0, P, -P, Q, -Q])
    factors = (roots[:, None] - roots + np.eye(len(roots))).prod(1, keepdims=True)
    return np.vstack([np.vander(roots, 3, increasing=True) / factors, [0, 0, 1]])


@dataclass(frozen=True)
class LayerKernel:
    side: int
    processor: Processor

    @property
    def window(self) -> int:
        return BLOCK + self.side - 1

    @property
    def pitch(self) -> int:
        """Lines of scratch for a window. It is odd, so that windows use all of a cache's sets."""
        return self.window**2 + 1

    @property
    def tile(self) -> tuple[int, int]:
        """The blocks of a group and the outputs of a panel, whose sums fill most registers."""
        return (12, 2 * LINE) if self.processor.lanes == LINE else (6, LINE)

    @property
    def lanes(self) -> int:
        """The floats in a register."""
        return self.tile[1] // 2

    def pack(self, weights: np.ndarray) -> np.ndarray:
        """From (outputs, inputs, side, side), with zeros up to whole panels and lines."""
        outputs, inputs = weights.shape[:2]
        panel, matrix = self.tile[1], weight_transform() if self.side == 3 else np.eye(1)
        weights = np.pad(weights, [(0, -outputs % panel), (0, -inputs % LINE), (0, 0), (0, 0)])
        taps = weights.reshape(-1, panel, weights.shape[1], self.side**2).transpose(3, 0, 2, 1)
        rows = np.ascontiguousarray(taps).astype(np.float32).reshape(self.side**2, -1)
        return np.kron(matrix, matrix).astype(np.float32) @ rows

    def compiled(self) -> int:
        return _build(self)

    def record(self, code: Code, given: Any, piece: Value, windows: Value) -> None:
        first, products = piece * given.batch, windows + given.batch * given.inputs * self.pitch
        given = given._replace(
            starts=given.starts + first * 6,  # an offset is as long as two floats
            blocks=(given.blocks - first).at_most(given.batch),
        )
        self._transform_windows(code, given, windows)
        self._multiply(code, given, windows, products)
        self._store_blocks(code, given, products)

    def _registers(
        self, code: Code, blocks: Value, channels: Value
    ) -> Iterator[tuple[Value, Value, Value]]:
        """Loops over blocks, giving each with a register's first channel and place in scratch."""
        rows = self.tile[0]
        for group in code.range(blocks, rows):
            for block in code.range((blocks - group).at_most(rows)):
                for line in code.range(channels, LINE):
                    for lane in code.range(LINE, self.lanes):
                        place = (group * channels + line * rows + block * LINE) * self.pitch + lane
                        yield group + block, line + lane, place

    def _transform_windows(self, code: Code, given: Any, windows: Value) -> None:
        sides, lanes = range(self.window), self.lanes
        for block, channel, place in self._registers(code, given.blocks, given.inputs):
            corner = given.source + given.starts[block * 3] + channel
            lines = (corner + given.source_row * y for y in sides)
            cells = ([(line + given.inputs * x).load(lanes) for x in sides] for line in lines)
            for y, x, point in self._on_both_axes(transform_input, cells):
                (windows + place + (y * self.window + x) * LINE).store(point)

    def _multiply(self, code: Code, given: Any, windows: Value, products: Value) -> None:
        rows, panel = self.tile
        for point in code.range(self.window**2):
            for output in code.range(given.outputs, panel):
                weights = given.weights + point * given.weights_point + output * given.inputs
                for group in code.range(given.blocks, rows):
                    self._prefetch_target(code, given, group, point, output)
                    lefts = windows + group * given.inputs * self.pitch + point * LINE
                    sums = self._sum_tile(code, lefts, weights, given.inputs)
                    corner = (group * given.outputs + output * rows) * self.pitch + point * LINE
                    for (row, column), total in sums.items():
                        offset = (column * rows + row * LINE) * self.pitch
                        (products + corner + offset).store(total)

    def _prefetch_target(
        self, code: Code, given: Any, group: Value, point: Value, output: Value
    ) -> None:
        """A cell of each block for each point, so that the target arrives during the GEMMs."""
        rows, panel = self.tile
        cell = (point.halved() if self.side == 3 else point).at_most(BLOCK**2 - 1)
        target = given.target + given.target_cells[cell]
        lines = [target + given.target_slices[output + n] for n in range(0, panel, LINE)]
        for block in code.range((given.blocks - group).at_most(rows)):
            start = given.starts[(group + block) * 3 + 2]
            for line in lines:
                (line + start).prefetch()

    def _sum_tile(
        self, code: Code, windows: Value, weights: Value, inputs: Value
    ) -> dict[tuple[int, int], Value]:
        """A group's windows times a panel's weights, for each block and line of outputs."""
        rows, panel = self.tile
        columns = range(0, panel, LINE)
        places = list(product(range(rows), columns))
        sums = [code.constant(vector(LINE), 0)] * len(places)
        for line in code.range(inputs, LINE, sums):
            lefts, rights = windows + line * (rows * self.pitch), weights + line * panel
            for lane in code.range(LINE, 1, sums):
                left, right = lefts + lane, rights + lane * panel
                for column in columns:
                    (right + WEIGHTS_AHEAD + column).prefetch()
                for n, (row, column) in enumerate(places):
                    factor = (left + row * LINE * self.pitch).broadcast(LINE)
                    sums[n] += factor * (right + column).load(LINE)
        return dict(zip(places, sums, strict=True))

    def _store_blocks(self, code: Code, given: Any, products: Value) -> None:
        sides, lanes = range(self.window), self.lanes
        least, slices = given.least.broadcast(lanes), range(0, lanes, SLICE)
        for block, channel, place in self._registers(code, given.blocks, given.outputs):
            residual = given.residual + given.starts[block * 3 + 1] + channel
            corner = given.target + given.starts[block * 3 + 2]
            targets = [corner + given.target_slices[channel + lane] for lane in slices]
            lines = (products + place + y * self.window * LINE for y in sides)
            points = ([(line + x * LINE).load(lanes) for x in sides] for line in lines)
            for y, x, total in self._on_both_axes(transform_output, points):
                total += (residual + given.residual_row * y + given.residual_cell * x).load(lanes)
                total, cell = total.at_least(least), given.target_cells[y * BLOCK + x]
                for lane, target in zip(slices, targets, strict=True):
                    (target + cell).store(total.part(lane, SLICE))

    def _on_both_axes(
        self, transform: Callable[[Sequence[Value]], list[Value]], rows: Iterable[list[Value]]
    ) -> Iterator[tuple[int, int, Value]]:
        """Lazily, so that few values wait in registers. Each comes with its row and column."""
        transform = transform if self.side == 3 else list
        for x, column in enumerate(zip(*map(transform, rows), strict=True)):
            for y, value in enumerate(transform(column)):
                yield y, x, value


@built_once
def _build(kernel: LayerKernel) -> int:
    return build(kernel.record, Arguments, kernel.processor)
