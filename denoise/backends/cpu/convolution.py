"""A network's layers as BLAS products, a cache-sized piece at a time.

A 3x3 layer uses Winograd's F(4x4, 3x3): a block of 4x4 outputs costs 36 products a channel pair
instead of 144, and its input is copied 2.25 times where im2col would copy it 9 times.
"""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import as_strided

from denoise.backends.cpu.threads import for_each, strips
from denoise.graph import round_up
from denoise.graph.network import PLANE, Convolution, Resampling

BLOCK, WINDOW = 4, 6
PIECE_BLOCKS = 128  # enough rows for BLAS to reach its speed
PIECE_CELLS = 1024


def _transforms() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom-Cook's matrices for input, weights and output, each applied to both axes at once."""
    points = np.array([0, 1, -1, 2, -0.5])  # these round less than the usual 0, ±1, ±2

    def evaluation(terms: int) -> np.ndarray:
        at_infinity = np.eye(terms)[-1]
        return np.vstack([np.vander(points, terms, increasing=True), at_infinity])

    matrices = np.linalg.inv(evaluation(WINDOW)).T, evaluation(3), evaluation(BLOCK).T
    inputs, weights, outputs = (np.kron(matrix, matrix).astype(np.float32) for matrix in matrices)
    return inputs, weights, outputs


INPUT_TRANSFORM, WEIGHT_TRANSFORM, OUTPUT_TRANSFORM = _transforms()


class Features:
    """float32 (H, W, C) `cells`, inside zeros that make up whole blocks and a border."""

    def __init__(self, height: int, width: int, channels: int) -> None:
        shape = (round_up(height, BLOCK) + 2, round_up(width, BLOCK) + 2, channels)
        self.padded = np.empty(shape, np.float32)
        self.cells = self.padded[1 : height + 1, 1 : width + 1]
        self.padded[0] = self.padded[height + 1 :] = 0
        self.padded[:, 0] = self.padded[:, width + 1 :] = 0


def prepare_weights(layer: Convolution) -> np.ndarray:
    """(36, inputs, outputs) for a 3x3 layer, and (inputs, outputs) for a 1x1."""
    taps = np.ascontiguousarray(layer.weights.transpose(2, 3, 1, 0)).astype(np.float32)
    if layer.side == 1:
        return taps[0, 0]
    return (WEIGHT_TRANSFORM @ taps.reshape(9, -1)).reshape(-1, layer.inputs, layer.outputs)


def convolve(
    layer: Convolution, weights: np.ndarray, source: Features, residual: Features | None
) -> Features:
    height, width, _ = source.cells.shape
    target = Features(*_resampled_shape(height, width, layer.outputs, layer.resampling))

    def run(piece: tuple[slice, slice]) -> None:
        if layer.side == 3:
            sums = _winograd(source.padded, weights, *piece)
        else:
            cells = source.cells[piece]
            sums = (cells.reshape(-1, layer.inputs) @ weights).reshape(*cells.shape[:2], -1)
        if residual:
            sums += residual.cells[piece]
        if layer.relu:
            np.maximum(sums, 0, out=sums)
        _store(sums, target.cells, *piece, layer.resampling)

    cells = PIECE_BLOCKS * BLOCK**2 if layer.side == 3 else PIECE_CELLS
    across = -(-width * BLOCK // cells)
    columns = round_up(-(-width // across), BLOCK)
    rows = round_up(cells // columns, BLOCK)
    for_each(run, product(strips(height, rows), strips(width, columns)))
    return target


def _winograd(padded: np.ndarray, weights: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    height, width = rows.stop - rows.start, columns.stop - columns.start
    down, across = -(-height // BLOCK), -(-width // BLOCK)
    row, column, channel = padded.strides
    windows = as_strided(
        padded[rows.start :, columns.start :],
        (WINDOW, WINDOW, down, across, padded.shape[2]),
        (row, column, BLOCK * row, BLOCK * column, channel),
    )
    spectra = INPUT_TRANSFORM @ np.ascontiguousarray(windows).reshape(WINDOW**2, -1)
    products = spectra.reshape(WINDOW**2, down * across, -1) @ weights
    blocks = OUTPUT_TRANSFORM @ products.reshape(WINDOW**2, -1)
    sums = blocks.reshape(BLOCK, BLOCK, down, across, -1).transpose(2, 0, 3, 1, 4)
    return sums.reshape(down * BLOCK, across * BLOCK, -1)[:height, :width]


def _resampled_shape(
    height: int, width: int, channels: int, resampling: Resampling
) -> tuple[int, int, int]:
    if resampling == Resampling.FOLD:
        return height // 2, width // 2, channels * 4
    if resampling == Resampling.UNFOLD:
        return height * 2, width * 2, channels // 4
    return height, width, channels


def _store(
    sums: np.ndarray, target: np.ndarray, rows: slice, columns: slice, resampling: Resampling
) -> None:
    height, width, _ = sums.shape
    top, left = rows.start, columns.start
    if resampling == Resampling.FOLD:
        top, left, height, width = top // 2, left // 2, height // 2, width // 2
        sums = sums.reshape(height, 2, width, 2, -1, PLANE).transpose(0, 2, 4, 1, 3, 5)
    elif resampling == Resampling.UNFOLD:
        sums = sums.reshape(height, width, -1, 2, 2, PLANE).transpose(0, 3, 1, 4, 2, 5)
        top, left, height, width = top * 2, left * 2, height * 2, width * 2
    target[top : top + height, left : left + width] = sums.reshape(height, width, -1)
