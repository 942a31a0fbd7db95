"""Mixed precision: features and weights in E4M3, the 8-bit floats of the tensor cores.

Floats keep the same relative precision for faint data and for bright, so no range is calibrated.
"""

from dataclasses import dataclass

import numpy as np

from denoise.graph import Operation

FP8_MOST = 448.0
_LEAST_NORMAL, _MANTISSA_BITS = 2.0**-6, 3
_DROPPED_BITS, _BIAS_GAP = 23 - _MANTISSA_BITS, 127 - 7  # from float32


@dataclass(frozen=True, eq=False)
class RoundToFp8(Operation):
    """A copy of a layer's result in 8 bits, for the layer after it."""

    source: str
    channels: int
    stride: int

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.source,)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (f"FP8 of {self.source}",)


def nearest_fp8(values: np.ndarray) -> np.ndarray:
    """As float32. Ties go to even, and what is too large saturates."""
    values = values.astype(np.float32, copy=False).clip(-FP8_MOST, FP8_MOST)
    powers = (values.view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
    steps = np.maximum(powers, _LEAST_NORMAL) / (1 << _MANTISSA_BITS)
    return np.rint(values / steps) * steps


def fp8_bits(values: np.ndarray) -> np.ndarray:
    """The bytes of float32 values that E4M3 holds exactly."""
    sizes = np.abs(values)
    normal = (sizes.view(np.int32) >> _DROPPED_BITS) - (_BIAS_GAP << _MANTISSA_BITS)
    subnormal = (sizes * ((1 << _MANTISSA_BITS) / _LEAST_NORMAL)).astype(np.int32)
    signs = np.signbit(values).view(np.uint8) << 7
    return np.where(sizes < _LEAST_NORMAL, subnormal, normal).astype(np.uint8) | signs


def fp8_values() -> np.ndarray:
    """The float32 value of each byte of E4M3."""
    exponents, mantissas = np.divmod(np.arange(128), 1 << _MANTISSA_BITS)
    significands = (exponents > 0) + mantissas / (1 << _MANTISSA_BITS)
    sizes = np.ldexp(significands * _LEAST_NORMAL, exponents.clip(min=1) - 1)
    sizes[sizes > FP8_MOST] = np.nan
    return np.concatenate([sizes, -sizes], dtype=np.float32)


def round_weights(weights: np.ndarray) -> np.ndarray:
    """A layer's weights over `weight_scale`, as E4M3 values.

    Each tap's error is carried to the next smaller tap of its window. So a window's sum stays
    almost exact, and with it the layer's response to smooth areas, where an error shows most.
    """
    taps = weights.astype(np.float32).reshape(-1, weights[0, 0].size)
    scale = weight_scale(weights)
    order = np.argsort(-np.abs(taps), axis=1)
    by_size = np.ascontiguousarray(np.take_along_axis(taps, order, 1).T) / np.float32(scale)
    error = np.zeros(len(taps), np.float32)
    for tap in by_size:
        wanted = tap + error
        tap[:] = nearest_fp8(wanted)
        error = wanted - tap
    np.put_along_axis(taps, order, by_size.T, 1)
    return taps.reshape(weights.shape)


def weight_scale(weights: np.ndarray) -> float:
    """The power of two of which the largest of these halves is 128 to 256 times."""
    largest = (weights.view(np.uint16) & 0x7FFF).max().view(np.float16)
    return float(np.ldexp(1.0, np.frexp(largest)[1] - 8))
