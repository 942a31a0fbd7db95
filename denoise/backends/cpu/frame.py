"""Where a network meets the picture: the same arithmetic as kernels/frame.cuh."""

import numpy as np

from denoise.backends.cpu.images import store
from denoise.graph.network import (
    CELL,
    CURVE_GAIN,
    FEATURE_GAIN,
    LEAST_LEVEL,
    MOST_LEVEL,
    OUTPUT_CHANNELS,
    SIGMA_GAIN,
    Levels,
    Network,
)


def _spans_and_levels(values: np.ndarray, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    spans = ((values - levels.low) / levels.span).clip(-1e9, 1e9)
    return spans, CURVE_GAIN * np.arcsinh(spans) if levels.curved else spans


def _by_cell(pixels: np.ndarray) -> np.ndarray:
    """(H, W, C) as (rows, columns, C, 4); an odd last row or column fills its cell."""
    height, width, channels = pixels.shape
    if height % CELL or width % CELL:
        pixels = np.pad(pixels, ((0, height % CELL), (0, width % CELL), (0, 0)), mode="edge")
    cells = pixels.reshape(-1, CELL, pixels.shape[1] // CELL, CELL, channels)
    return cells.transpose(0, 2, 4, 1, 3).reshape(len(cells), -1, channels, CELL * CELL)


def read_cells(network: Network, pixels: np.ndarray, cells: np.ndarray) -> None:
    """Fill the network's 16 input channels; cells beyond the picture are zero."""
    spans, levels = _spans_and_levels(_by_cell(pixels).astype(np.float32), network.levels)
    rows, columns = levels.shape[:2]
    cells[rows:] = cells[:, columns:] = 0
    cells = cells[:rows, :columns]
    features = (levels.clip(LEAST_LEVEL, MOST_LEVEL) - 0.5) * FEATURE_GAIN
    colours = np.broadcast_to(features, (rows, columns, 3, CELL * CELL))
    cells[..., :OUTPUT_CHANNELS] = colours.reshape(rows, columns, OUTPUT_CHANNELS)

    sigma_map = network.sigma_map
    sigma = (network.sigma or 0.0) if sigma_map is None else _by_cell(sigma_map[..., None])
    if network.levels.curved:
        sigma = sigma * CURVE_GAIN / np.hypot(spans, 1)
    sigma = np.mean(sigma, axis=(2, 3)) if np.ndim(sigma) else sigma
    cells[..., OUTPUT_CHANNELS:] = (1, 0, network.sigma is not None, network.smoothing)
    cells[..., OUTPUT_CHANNELS + 1] = SIGMA_GAIN * np.minimum(sigma / network.levels.span, 1)


def write_pixels(
    network: Network, pixels: np.ndarray, cells: np.ndarray, gray: bool, target: np.ndarray
) -> None:
    """Apply the network's 12 corrections a cell to the pixels."""
    rows, columns, _ = cells.shape
    correction = cells.reshape(rows, columns, 3, CELL, CELL).transpose(0, 3, 1, 4, 2)
    correction = correction.reshape(rows * CELL, columns * CELL, 3) / FEATURE_GAIN
    correction = correction[: pixels.shape[0], : pixels.shape[1]]
    if gray:
        correction = correction @ np.full((3, 1), 1 / 3, np.float32)

    values, limits = pixels.astype(np.float32), network.levels
    spans, levels = _spans_and_levels(values, limits)
    if limits.curved:
        # sinh(a + d) - sinh(a), in a form that does not cancel when a is large.
        step = correction / CURVE_GAIN
        correction = spans * (np.cosh(step) - 1) + np.hypot(spans, 1) * np.sinh(step)
    result = values + correction * limits.span
    result = result.clip(np.minimum(values, limits.floor), np.maximum(values, limits.ceiling))
    seen = (levels >= LEAST_LEVEL) & (levels <= MOST_LEVEL)
    store(np.where(seen, values + network.blend * (result - values), values), target)
