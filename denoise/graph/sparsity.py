"""Weights with 2:4 sparsity, which tensor cores multiply at twice the rate of dense ones."""

from dataclasses import dataclass

import numpy as np

GROUP, KEPT = 4, 2  # of every four neighbouring inputs, two have a weight


@dataclass(frozen=True, eq=False)
class SparseWeights:
    """A 3x3 layer's weights in E4M3. The arrays' first axes are (outputs, 3, 3)."""

    kept: np.ndarray  # the bytes of half as many weights as there are inputs
    mask: np.ndarray  # for each input, whether it has one of them
    scale: float

    def dense(self) -> np.ndarray:
        """As float32 (outputs, inputs, 3, 3)."""
        exponents, mantissas = self.kept >> 3 & 15, (self.kept & 7).astype(np.float32)
        sizes = np.ldexp(mantissas + 8 * (exponents > 0), exponents.clip(min=1).astype(int) - 10)
        weights = np.zeros(self.mask.shape, np.float32)
        weights[self.mask] = np.where(self.kept >> 7, -sizes, sizes).ravel() * self.scale
        return weights.transpose(0, 3, 1, 2)
