"""Camera noise after a video codec, which turns it into stripes and blocks."""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.dataset import Dataset
from training.recipe import Recipe
from training.simulator import camera
from training.simulator.imaging import blur, gaussian, rms, smooth_field, to_bytes, to_rgb, to_ycc
from training.simulator.jpeg import cosines
from training.simulator.pairs import Pairs, measured
from training.simulator.random_source import RandomSource, indices


def _block_means(x: Tensor, block: int) -> Tensor:
    return F.interpolate(F.avg_pool2d(x, block), scale_factor=block)


def _coded(x: Tensor, block: int, step: Tensor, rounding: Tensor) -> Tensor:
    """H.264's intra coding in brief: predict each block, and quantise what remains.

    A real codec predicts from its own results, one block after another. This one takes the input.
    """
    size = x.shape[-1]
    before = (indices(size, x.device) // block * block - 1).clamp(min=0)
    above, left = x[:, :, before], x[:, :, :, before]
    guesses = torch.stack([above, left, _block_means(above + left, block) / 2])
    costs = _block_means((guesses - x).square().flatten(0, 1), block).view_as(guesses)
    # Bits count too, so the best guess does not always win.
    costs = (
        costs
        * _block_means(torch.randn_like(costs).flatten(0, 1), block)
        .view_as(costs)
        .mul(0.3 * block)
        .exp()
    )
    guess = guesses.gather(0, costs.argmin(0, keepdim=True))[0]
    basis = cosines(size, x.device, block)
    steps = basis @ (x - guess) @ basis.T / step
    return guess + basis.T @ (steps.sign() * (steps.abs() + rounding).floor() * step) @ basis


def compress(rng: RandomSource, rgb: Tensor, step: Tensor) -> Tensor:
    """A round trip at 4:2:0, with one quantiser `step` for all frequencies."""
    ycc, rounding = to_ycc(rgb), rng.uniform(0.17, 0.45)
    blocks = torch.rand(rng.count, 1, *[rng.size // 8] * 2, device=rng.device) < rng.uniform(
        -0.3, 0.8
    )
    is_small = F.interpolate(blocks.float(), scale_factor=8) > 0
    small, large = (_coded(ycc[:, :1], block, step, rounding) for block in (4, 8))
    luma = torch.where(is_small, small, large)
    chroma = _coded(F.avg_pool2d(ycc[:, 1:], 2), 4, step * rng.uniform(0.5, 1), rounding)
    smooth = F.interpolate(chroma, rng.size, mode="bilinear")
    chroma = rng.either(0.5, F.interpolate(chroma, rng.size), smooth)
    return to_bytes(to_rgb(torch.cat([luma, chroma], 1)))


def streaked(rng: RandomSource, noise: Tensor, share: Tensor) -> Tensor:
    """Smoothing along edges, which in noise runs along rows here and along columns there."""
    luma, chroma = to_ycc(noise).tensor_split([1], 1)
    rows, columns = rng.coordinates()
    weights = gaussian(-0.5 * ((rows - columns) / rng.log_uniform(0.9, 3)).square())
    fine = luma - blur(luma, 1.5) * rng.uniform(0, 1)
    streaks = torch.where(
        smooth_field(rng, rng.uniform(1.5, 4)) > 0, weights @ fine, fine @ weights
    )
    streaks = streaks * (smooth_field(rng, rng.uniform(1, 3)) * rng.uniform(0.1, 0.6)).exp()
    # Where the two greens of a mosaic disagree, the streaks alternate from line to line.
    zippers = smooth_field(rng, rng.uniform(1.5, 3), 2) ** 3 * rng.uniform(-0.1, 0.25).clamp(min=0)
    zippers = zippers[:, :1] * (2 * (rows % 2) - 1) + zippers[:, 1:] * (2 * (columns % 2) - 1)
    streaks = streaks / rms(streaks) + zippers
    soft = blur(luma, rng.uniform(0.3, 1.1))
    mixed = streaks / rms(streaks) * share.sqrt() + soft / rms(soft) * (1 - share).sqrt()
    blotches = blur(chroma, rng.uniform(0.5, 2))
    return to_rgb(
        torch.cat([mixed * rms(luma), blotches * (rms(chroma) / rms(blotches)).sqrt()], 1)
    )


def coded(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """The quantiser's step is near the noise's size, so some goes and some becomes patterns."""
    noisy, clean, _ = camera.raw(rng, dataset, recipe)
    noise = streaked(rng, noisy - clean, rng.uniform(-0.2, 0.7).clamp(min=0))
    step = rms(to_ycc(noise)[:, :1]) * rng.log_uniform(0.3, 2) + 1e-3
    return measured(compress(rng, (clean + noise).clamp(0, 1), step), clean)
