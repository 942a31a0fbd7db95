"""Rounds weights and features to the nearest values that the product can hold."""

import torch
from torch import Tensor

from denoise.graph.fp8 import FP8_MOST

MOST_INTEGER = 127
_FLOAT_MANTISSA_BITS = 23
_LEAST_HALF = 2.0**-24


def shorten(weights: Tensor, bits: int) -> Tensor:
    """Round float32 weights to so many bits after the leading one."""
    step = 1 << (_FLOAT_MANTISSA_BITS - bits)
    return ((weights.view(torch.int32) + step // 2) & -step).view(torch.float32)


def quantise(weights: Tensor, scaled_axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Whole numbers from -127 to 127, and a scale for each index of `scaled_axes`.

    The scales are powers of two, so that the products are exact in fp16.
    """
    others = [axis for axis in range(weights.ndim) if axis not in scaled_axes]
    least = (weights.abs().amax(others, keepdim=True) / MOST_INTEGER).clamp(min=_LEAST_HALF)
    mantissa = (1 << _FLOAT_MANTISSA_BITS) - 1
    scales = ((least.view(torch.int32) + mantissa) & ~mantissa).view(torch.float32)
    return (weights / scales).round(), scales


def nearest_fp8(values: Tensor) -> Tensor:
    return values.clamp(-FP8_MOST, FP8_MOST).to(torch.float8_e4m3fn).to(values.dtype)


def with_fp8_samples(features: Tensor, share: float) -> Tensor:
    """Rounds this share of a batch to E4M3. The gradient passes straight through."""
    result = features.clone()
    part = result.detach()[: round(share * len(features))]
    part.copy_(nearest_fp8(part))
    return result
