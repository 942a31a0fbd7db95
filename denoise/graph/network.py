"""A convolutional network as an operation.

The network works on cells of 2x2 pixels. Its first layer reads 16 channels a cell: 12 of colour
(channel, then row, then column), a constant 1, the noise level, whether that is known, and the
extra smoothing asked for. Its last layer gives 12 corrections, in the same order.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from denoise.graph import Array, Operation, round_up

CELL = 2
INPUT_CHANNELS = 16
OUTPUT_CHANNELS = 12
# Channels are resampled in planes of this many, so that 16 bytes of fp16 stay together.
PLANE = 8

# Part of the weights' format; kernels/frame.cuh has the same numbers.
CURVE_GAIN = 0.35
LEAST_LEVEL, MOST_LEVEL = -1.0, 4.0
FEATURE_GAIN, SIGMA_GAIN = 4.0, 8.0


class Resampling(IntEnum):
    """How a layer stores its result. Strided and transposed 2x2 layers are 1x1 on folded data."""

    SAME = 0
    # Half the size and four times the planes: (y, x) of plane p goes to plane 4p + 2(y%2) + x%2.
    FOLD = 1
    UNFOLD = 2


@dataclass(frozen=True, eq=False)
class Convolution:
    """resample(relu(weights * the layer before + residual)), with zeros beyond the border."""

    name: str
    weights: np.ndarray  # fp16, (outputs, inputs, side, side), with a side of 1 or 3
    relu: bool = False
    residual: "Convolution | None" = None  # the earlier layer whose result is added
    resampling: Resampling = Resampling.SAME

    @property
    def outputs(self) -> int:
        return self.weights.shape[0]

    @property
    def inputs(self) -> int:
        return self.weights.shape[1]

    @property
    def side(self) -> int:
        return self.weights.shape[2]


@dataclass(frozen=True, eq=False)
class Model:
    """Layers in order, each reading the one before. Back ends key their caches on its identity."""

    layers: tuple[Convolution, ...]

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """For each layer, how many pixels one cell of its input spans."""
        strides = [CELL]
        for layer in self.layers[:-1]:
            factor = {Resampling.SAME: 1, Resampling.FOLD: 2, Resampling.UNFOLD: 0.5}
            strides.append(int(strides[-1] * factor[layer.resampling]))
        return tuple(strides)

    @cached_property
    def alignment(self) -> int:
        return max(self.strides)

    @cached_property
    def halo(self) -> int:
        """The receptive field's reach beyond an aligned tile, traced back from the output."""
        reach = 0
        for layer, stride in zip(self.layers[::-1], self.strides[::-1], strict=True):
            reach = round_up(reach, stride) + layer.side // 2 * stride
        return reach

    @cached_property
    def last_readers(self) -> dict[Convolution, int]:
        """For each layer, the index of the last layer that needs its result."""
        readers = {layer: index + 1 for index, layer in enumerate(self.layers)}
        return readers | {
            layer.residual: index for index, layer in enumerate(self.layers) if layer.residual
        }

    @cached_property
    def macs_per_pixel(self) -> float:
        pairs = zip(self.layers, self.strides, strict=True)
        return sum(layer.weights.size / stride**2 for layer, stride in pairs)

    @cached_property
    def values_per_pixel(self) -> dict[Convolution, float]:
        """The size of each layer's result."""
        pairs = zip(self.layers, self.strides, strict=True)
        return {layer: layer.outputs / stride**2 for layer, stride in pairs}

    @cached_property
    def peak_values_per_pixel(self) -> float:
        """The size of the results that are needed at once, where that is greatest."""
        return max(
            sum(
                self.values_per_pixel[layer]
                for layer in self.layers[: index + 1]
                if self.last_readers[layer] >= index
            )
            for index in range(len(self.layers))
        )

    def grids(self, height: int, width: int) -> list[tuple[int, int]]:
        """For each layer, the rows and columns of cells that it reads for an image of this size."""
        height, width = round_up(height, self.alignment), round_up(width, self.alignment)
        return [(height // stride, width // stride) for stride in self.strides]


@dataclass(frozen=True)
class Levels:
    """How an image's numbers map to the 0..1 that a network was trained on."""

    low: float
    span: float
    # With a curve, level = CURVE_GAIN * asinh((value - low) / span); without, it is that quotient.
    curved: bool
    # No correction takes a value further beyond these than it already lies.
    floor: float
    ceiling: float

    @property
    def seen(self) -> tuple[float, float]:
        """The least and greatest value that reach a network unclamped."""
        ends = np.array([LEAST_LEVEL, MOST_LEVEL])
        least, most = self.low + self.span * (np.sinh(ends / CURVE_GAIN) if self.curved else ends)
        return float(least), float(most)


@dataclass(frozen=True, eq=False)
class Network(Operation):
    """Adds a model's correction to the image.

    An image whose channels are equal keeps them so.
    """

    model: Model
    levels: Levels
    blend: float = 1.0  # the share of the correction that is applied
    smoothing: float = 0.0
    sigma: float | Array | None = None  # a number or a float32 (H, W) map, in the image's units
    keeps_flat: bool = True  # whether an image of a single colour stays exactly as it is

    @property
    def halo(self) -> int:
        return self.model.halo

    @property
    def alignment(self) -> int:
        return self.model.alignment

    @property
    def sigma_map(self) -> Array | None:
        return None if self.sigma is None or isinstance(self.sigma, float) else self.sigma

    def cropped(self, rows: slice, columns: slice) -> Self:
        sigma_map = self.sigma_map
        return self if sigma_map is None else replace(self, sigma=sigma_map[rows, columns])
