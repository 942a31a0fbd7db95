"""Picture operations whose parameters differ from sample to sample.

Separable filters are matrix products: far faster than a grouped convolution of that many groups.
"""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from training.simulator.random_source import RandomSource, indices

LEVEL = 1 / 255
_LEAST_EXPONENT = -30  # a Gaussian's far tails would be denormal, which is very slow on a CPU
_TO_YCC = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
_TO_RGB = ((1.0, 0.0, 1.402), (1.0, -0.344136, -0.714136), (1.0, 1.772, 0.0))


@cache
def constant(values: tuple[Any, ...], device: torch.device) -> Tensor:
    """Cached, because an upload cannot be captured: it happens in the run before the capture."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def mix_channels(matrix: Tensor, x: Tensor) -> Tensor:
    """Apply a 3x3 matrix, or one for each sample, to the channels."""
    red, green, blue = (matrix[..., column, None, None] for column in range(3))
    return (red * x[:, :1]).addcmul(green, x[:, 1:2]).addcmul(blue, x[:, 2:])


def to_ycc(rgb: Tensor) -> Tensor:
    return mix_channels(constant(_TO_YCC, rgb.device), rgb)


def to_rgb(ycc: Tensor) -> Tensor:
    return mix_channels(constant(_TO_RGB, ycc.device), ycc)


def gray_where(gray: Tensor, x: Tensor) -> Tensor:
    """Repeat the middle channel in the samples marked `gray`; noise keeps its level."""
    return torch.where(gray, x[..., 1:2, :, :], x)


def rms(x: Tensor) -> Tensor:
    return (x.square().mean((1, 2, 3), keepdim=True) + 1e-16).sqrt()


def to_bytes(x: Tensor) -> Tensor:
    return (x.clamp(0, 1) * 255).round() / 255


@cache
def _exponents(size: int, device: torch.device) -> Tensor:
    """Of a unit Gaussian, between every two places along an edge."""
    steps = indices(size, device)
    return -0.5 * (steps[:, None] - steps).square()


def gaussian(exponents: Tensor) -> Tensor:
    return exponents.clamp(min=_LEAST_EXPONENT).exp()


def blur(x: Tensor, sigma: Tensor | float) -> Tensor:
    """Gaussian blur of square pictures; a `sigma` of 0 changes nothing."""
    weights = _exponents(x.shape[-1], x.device) / (sigma + 1e-3) ** 2
    weights = weights.clamp(min=_LEAST_EXPONENT).softmax(-1)
    return weights @ x @ weights.mT


def sharpen(x: Tensor, amount: Tensor, sigma: Tensor | float) -> Tensor:
    return x + amount * (x - blur(x, sigma))


def soften_colour(rgb: Tensor, sigma: Tensor) -> Tensor:
    """Blur colour and not brightness, as demosaicing and most photo formats do."""
    ycc = to_ycc(rgb)
    return to_rgb(torch.cat([ycc[:, :1], blur(ycc[:, 1:], sigma)], 1))


def resampler(start: Tensor, step: Tensor, outputs: int, inputs: int) -> Tensor:
    """The Lanczos matrix that reads `outputs` samples at start, start + step, and so on."""
    positions = start + step * indices(outputs, step.device)[:, None]
    distance = (positions - indices(inputs, step.device)) / step.clamp(min=1)
    # Not torch.sinc, which CUDA builds compile on first use.
    phase = distance.abs().clamp(min=1e-4) * torch.pi
    weights = phase.sin() * (phase / 3).sin() / phase.square() * (phase < 3 * torch.pi)
    return weights / weights.sum(-1, keepdim=True)


def enlarge(x: Tensor, factor: Tensor) -> Tensor:
    """Zoom into the top left corner, keeping the size."""
    size = x.shape[-1]
    weights = resampler(torch.zeros_like(factor), factor.reciprocal(), size, size)
    return weights @ x @ weights.mT


def rotated_coordinates(rng: RandomSource, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's distance from the centre, along axes that are turned by `angle`."""
    down, across = (x - (rng.size - 1) / 2 for x in rng.coordinates())
    cosine, sine = angle.cos(), angle.sin()
    return across * cosine + down * sine, down * cosine - across * sine


def sample(x: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Interpolate `x` at these distances from its centre, mirroring it beyond its edges."""
    grid = torch.stack([across[:, 0], down[:, 0]], -1) * (2 / x.shape[-1])
    return F.grid_sample(x, grid, "bicubic", "reflection", align_corners=False)


def smooth_field(rng: RandomSource, scale: Tensor, channels: int = 1) -> Tensor:
    """Gaussian noise of unit variance that is correlated over about `scale` pixels."""
    weights = gaussian(_exponents(rng.size, rng.device) / scale.square())
    weights = weights / torch.linalg.vector_norm(weights, dim=-1, keepdim=True)
    return weights @ rng.normal(channels) @ weights.mT


def smooth_below(x: Tensor, threshold: Tensor) -> Tensor:
    """Flatten detail whose contrast is under `threshold`.

    Each pixel moves part of the way to its neighbourhood's mean, so nothing overshoots.
    """
    mean = blur(x, 1.8)
    variance = (blur(x.square(), 1.8) - mean.square()).mean(1, keepdim=True).clamp(min=0)
    return torch.lerp(x, mean, threshold.square() / (threshold.square() + variance + 1e-9))


def mirror_tiled(x: Tensor) -> Tensor:
    """Twice as high and as wide, with no seam."""
    wide = torch.cat([x, x.flip(3)], 3)
    return torch.cat([wide, wide.flip(2)], 2)
