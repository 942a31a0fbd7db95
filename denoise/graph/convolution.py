"""Convolution of each channel with one 2-D kernel, as `scipy.ndimage.convolve` defines it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from denoise.graph import Operation

# Factors whose product is this close to a kernel, as a share of its absolute sum, stand for it.
SEPARABLE_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class Stencil:
    """Weights as they lie on the image. Back ends key their caches on its identity."""

    weights: np.ndarray  # float64 (rows, columns), both odd, centred on the output pixel
    factors: tuple[np.ndarray, np.ndarray] | None  # down and across, if it is their outer product

    @classmethod
    def of_kernel(cls, kernel: np.ndarray) -> "Stencil":
        # Convolution mirrors the kernel. SciPy puts an even one's extra weight after the centre.
        weights = np.pad(kernel[::-1, ::-1], [(1 - side % 2, 0) for side in kernel.shape])
        row, column = np.unravel_index(np.abs(weights).argmax(), weights.shape)
        down, across = weights[:, column], weights[row] / (weights[row, column] or 1.0)
        error = np.abs(np.outer(down, across) - weights).sum()
        separable = error <= SEPARABLE_ERROR * np.abs(weights).sum()
        return cls(weights, (down, across) if separable else None)

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def absolute_total(self) -> float:
        return float(np.abs(self.weights).sum())


def band(weights: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The matrix that slides weights along a vector: element (i, j) is weights[..., j - i]."""
    padded = np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(rows, columns)])
    return padded[..., rows + np.arange(columns) - np.arange(rows)[:, None]]


@lru_cache(maxsize=16)
def gaussian_stencil(sigma: float) -> Stencil:
    """Cut off at four sigmas, as SciPy's is."""
    radius = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    bell /= bell.sum()
    return Stencil(np.outer(bell, bell), (bell, bell))


@dataclass(frozen=True, eq=False)
class Convolution2D(Operation):
    stencil: Stencil
    mode: str  # what lies beyond the border, by SciPy's names
    fill: float  # the value there in "constant" mode
    # The picture's usual values, which sums are taken relative to so that they keep their digits.
    middle: float
    extent: float

    @property
    def halo(self) -> int:
        return int(max(self.stencil.weights.shape)) // 2

    @property
    def wraps(self) -> bool:
        return self.mode == "wrap"

    @property
    def flat_gain(self) -> float:
        return self.stencil.total
