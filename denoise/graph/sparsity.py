"""Weights with 2:4 sparsity, which tensor cores multiply at twice the rate of dense ones."""

from dataclasses import dataclass

import numpy as np

from denoise.graph.fp8 import fp8_values

GROUP, KEPT = 4, 2  # of every four neighbouring inputs, two have a weight


@dataclass(frozen=True, eq=False)
class SparseWeights:
    """A 3x3 layer's weights in E4M3. The arrays' first axes are (outputs, 3, 3)."""

    kept: np.ndarray  # the bytes of half as many weights as there are inputs
    mask: np.ndarray  # for each input, whether it has one of them
    scale: float

    def values(self) -> np.ndarray:
        """The kept weights, as float32."""
        return (fp8_values() * np.float32(self.scale)).take(self.kept)

    def dense(self) -> np.ndarray:
        """As float32 (outputs, inputs, 3, 3)."""
        weights = np.zeros(self.mask.shape, np.float32)
        weights[self.mask] = self.values().ravel()
        return weights.transpose(0, 3, 1, 2)

    def metadata(self) -> np.ndarray:
        """Each kept weight's place in its group, as the tensor cores take it: four to a byte."""
        places = (np.flatnonzero(self.mask).astype(np.uint8) & GROUP - 1).reshape(-1, 4)
        return places[:, 0] | places[:, 1] << 2 | places[:, 2] << 4 | places[:, 3] << 6
