"""A network's layers, as operations from feature tensors to feature tensors."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from denoise.graph import Operation, round_up
from denoise.graph.encoding import CELL, FEATURES
from denoise.graph.sparsity import SparseWeights

# Channels are stored in slices of this many, so that 16 bytes of fp16 stay together.
SLICE = 8
WIDTH_STEP = 32  # the channels that a kernel's epilogue stores at once


class Resampling(IntEnum):
    """How a layer stores its result. This makes strided and transposed 2x2 layers 1x1."""

    SAME = 0
    # Half the size and four times the slices: (y, x) of slice s goes to slice 4s + 2(y%2) + x%2.
    SPACE_TO_DEPTH = 1
    DEPTH_TO_SPACE = 2


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    """resample(relu(weights * source + residual)), with zeros beyond the border."""

    name: str  # of the layer, and of its result
    weights: np.ndarray  # fp16, (outputs, inputs, side, side), with a side of 1 or 3
    relu: bool = False
    residual: str | None = None
    resampling: Resampling = Resampling.SAME
    source: str = FEATURES
    stride: int = CELL  # how many pixels one position of the source spans
    fp8: bool = False  # whether to multiply in 8 bits, where the back end can
    sparse: SparseWeights | None = None  # what a kernel may take in place of `weights`

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.source, self.residual) if self.residual else (self.source,)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def out_channels(self) -> int:
        return self.weights.shape[0]

    @property
    def in_channels(self) -> int:
        return self.weights.shape[1]

    @property
    def side(self) -> int:
        return self.weights.shape[2]

    @property
    def halo(self) -> int:
        return self.side // 2 * self.stride

    def reach(self, margin: int) -> int:
        return round_up(margin, self.stride) + self.halo

    @property
    def alignment(self) -> int:
        return self.stride

    def weight_bits(self, multiple: int) -> np.ndarray:
        """The weights as uint16, which NumPy moves faster, with zeros up to a multiple of rows."""
        bits, missing = self.weights.view(np.uint16), -self.out_channels % multiple
        return np.pad(bits, [(0, missing), (0, 0), (0, 0), (0, 0)]) if missing else bits
