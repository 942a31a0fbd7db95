"""Measures white noise in a picture, from the finest detail of its plainest blocks.

In an orthonormal DCT, white noise gives every coefficient the same variance and makes them
independent. So blocks can be chosen by some of their coefficients and measured by the others, and
the choice biases nothing.
"""

from functools import cache
from statistics import NormalDist
from typing import Literal

import numpy as np

from denoise.graph import Array
from denoise.graph.patches import cosine_basis
from denoise.pipeline import arrays
from denoise.pipeline.survey import sample_indices, survey_sample

SIDE = 8
MOST_BLOCKS = 4096
PLAIN_SHARE, LEAST_BLOCKS = 0.04, 32  # how many of the blocks are measured
MOST_CLIPPED = 0.6  # the share of a block that may lie at its least or greatest value


def estimate_noise(image: Array, channel_axis: int | Literal["auto"] | None = "auto") -> float:
    """The standard deviation of an image's noise, in the image's units.

    The noise is taken to be white and alike in all channels; where it was clipped, this is its
    level before the clipping, and where it varies, its level in the quietest areas.
    Flat areas, alpha, what alpha hides, NaN and infinities are left out. An
    image with nothing else gives 0.

    Args:
        image: Any array that `denoise` takes.
        channel_axis: As for `denoise`.

    Examples:
        >>> import numpy as np
        >>> round(estimate_noise(np.random.default_rng(0).normal(100, 5, (256, 256))))
        5
    """
    image, _ = arrays.adopt(image)
    arrays.result_dtype(image.dtype, None)
    axis = arrays.find_channel_axis(image.shape, channel_axis)
    pixels = image[..., None] if axis is None else np.moveaxis(image, axis, 2)
    if not pixels.size:
        return 0.0
    height, width, count = pixels.shape
    channels = arrays.parse_channels("L" * count if channel_axis is None else "auto", count)
    rows, columns = sample_indices(height), sample_indices(width)
    if arrays.is_lazy(pixels):
        sample = pixels[rows][:, columns].compute()
    else:
        sample = pixels[rows[:, None], columns]
    sigmas = [
        sigma_of_sample(scene.sample) / scene.gain
        for scene in survey_sample(arrays.to_host(sample), (height, width), channels)
    ]
    return float(np.median([sigma for sigma in sigmas if sigma] or [0.0]))


def sigma_of_sample(sample: Array) -> float:
    """The noise of a survey's sample: float32 (rows, columns, channels), with NaN where hidden."""
    height, width = (min(side, SIDE) for side in sample.shape[:2])
    if height * width < SIDE:
        return 0.0
    blocks = _blocks(sample, height, width)
    # Ties at a block's ends show clipping, wherever the clipping level lies.
    lowest = (blocks == blocks.min(axis=0)).mean(axis=0, dtype=np.float32)
    highest = (blocks == blocks.max(axis=0)).mean(axis=0, dtype=np.float32)
    basis, bands = _transform(height, width)
    with np.errstate(all="ignore"):
        energies = bands @ np.square(basis @ (blocks - blocks[0]))
        left = _variance_left(lowest) * _variance_left(highest)
        # Clipping makes a block look plain, and its correction is rough: such blocks come last.
        texture, variances = energies[0] / left**2, energies[1] / left
    usable = (lowest + highest <= MOST_CLIPPED) & np.isfinite(texture + variances)
    # A line of equal samples shows a flat area, or the edge of one.
    squares = blocks.reshape(height, width, -1)
    for lines in (squares, squares.swapaxes(0, 1)):
        if len(lines) == SIDE:
            usable &= ~(lines == lines[0]).all(axis=0).any(axis=0)
    if not usable.any():
        return 0.0
    order = np.flatnonzero(usable)[np.argsort(texture[usable], kind="stable")]
    count = max(round(PLAIN_SHARE * len(order)), LEAST_BLOCKS)
    # Clipped noise is not normal, so a narrow choice would bias it.
    clipped = float(np.median((lowest + highest)[order[:count]])) - 2 / len(blocks)
    plainest = variances[order[: max(count, round(clipped * len(order)))]]
    # The median of a mean of n squared normals, after Wilson and Hilferty.
    expected = (1 - 2 / (9 * np.count_nonzero(bands[-1]))) ** 3
    return float(np.sqrt(np.median(plainest) / expected))


def _blocks(sample: np.ndarray, height: int, width: int) -> np.ndarray:
    """A column for each block of each channel, thinned evenly."""
    down, across, channels = sample.shape[0] // height, sample.shape[1] // width, sample.shape[2]
    grid = sample[: down * height, : across * width].reshape(down, height, across, width, channels)
    shape = (channels, down, across)
    count = channels * down * across
    chosen = np.linspace(0, count, min(count, MOST_BLOCKS), endpoint=False).astype(np.intp)
    channel, row, column = np.unravel_index(chosen, shape)
    return np.ascontiguousarray(grid[row, :, column, :, channel].reshape(len(chosen), -1).T)


@cache
def _transform(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A block's DCT, and the matrix that averages its finest quarter, and before it the rest."""
    basis = np.kron(cosine_basis(height), cosine_basis(width))
    frequencies = np.add.outer(np.arange(height) / height, np.arange(width) / width).ravel()
    order = np.argsort(frequencies, kind="stable")
    coarse, fine = np.split(order[1:], [len(order) * 3 // 4 - 1])
    bands = np.zeros((2, height * width), np.float32)
    for band, members in zip(bands, (coarse, fine), strict=True):
        band[members] = 1 / len(members)
    return basis.astype(np.float32), bands


def _variance_left(clipped: np.ndarray) -> np.ndarray:
    """The variance of unit normal noise once this share of it is clipped at one end."""
    normal = NormalDist()
    shares = np.linspace(2 / SIDE**2, MOST_CLIPPED, 16)
    levels = np.array([normal.inv_cdf(share) for share in shares])
    densities = np.array([normal.pdf(level) for level in levels])
    means = levels * shares + densities
    squares = levels**2 * shares + 1 - shares + levels * densities
    # One sample of a block is always its least.
    return np.interp(clipped, [1 / SIDE**2, *shares], [1, *(squares - means**2)])
