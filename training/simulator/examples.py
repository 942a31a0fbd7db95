"""Turns pairs of every kind into what the network is given and what it should answer."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from training.dataset import Dataset
from training.encoding import encode
from training.network import ALIGNMENT, SAMPLES, VALUE_GAIN
from training.recipe import Recipe
from training.simulator import (
    additive,
    artefacts,
    camera,
    detailed,
    edited,
    low_counts,
    noiseless,
    scientific,
    star_fields,
    tomography,
    video_codec,
)
from training.simulator.floors import simulate_floor
from training.simulator.imaging import LEVEL, rms, smooth_below, smooth_field
from training.simulator.pairs import Pairs
from training.simulator.random_source import RandomSource

# Each is named after the field of `Recipe` that holds its share.
KINDS: dict[str, Callable[[RandomSource, Dataset, Recipe], Pairs]] = {
    "gaussian": additive.gaussian,
    "assorted": additive.assorted,
    "film": additive.film,
    "raw": camera.raw,
    "processed": camera.processed,
    "edited": edited.edited,
    "photon": scientific.photon,
    "sky": scientific.sky,
    "hdr": scientific.hdr,
    "clean": noiseless.clean,
    "rough": noiseless.rough,
    "dense": noiseless.dense,
    "defocused": noiseless.defocused,
    "blocky": noiseless.blocky,
    "mottled": detailed.mottled,
    "gritty": detailed.gritty,
    "low_noise": detailed.low_noise,
    "patterned": detailed.patterned,
    "sharpened": camera.sharpened,
    "impulses": artefacts.impulses,
    "stripes": artefacts.stripes,
    "coarse_jpeg": artefacts.coarse_jpeg,
    "coded": video_codec.coded,
    "crowded": star_fields.crowded,
    "cluster": star_fields.cluster,
    "ct": tomography.ct,
    "photomultiplier": low_counts.photomultiplier,
    "quantised": low_counts.quantised,
}


class Examples(NamedTuple):
    features: Tensor  # (N, 16, cells, cells)
    answers: Tensor  # (N, 12, cells, cells)


def kind_counts(recipe: Recipe) -> dict[str, int]:
    """Split `recipe.fresh` pairs among the kinds by their shares."""
    total = sum(getattr(recipe, kind) for kind in KINDS)
    if not total:
        raise ValueError(f"at least one of {', '.join(KINDS)} must be above 0")
    counts: dict[str, int] = {}
    share = 0.0
    for kind in KINDS:
        share += getattr(recipe, kind) / total
        counts[kind] = round(share * recipe.fresh) - sum(counts.values())
    return counts


def _stretch(rng: RandomSource, pairs: Pairs, chance: float) -> Pairs:
    """Spread values over 0..1, as happens to every type but uint8."""
    darkest, brightest = pairs.noisy.amin((1, 2, 3), True), pairs.noisy.amax((1, 2, 3), True)
    # A crop may hold the picture's extremes, which lie past its quantiles, or fall short of them.
    span = (brightest - darkest) * rng.log_uniform(0.75, 1.6)
    span = span.clamp(min=0.3)  # more gain would show the photos' own noise in the target
    low = darkest + (brightest - darkest - span) * rng.uniform(0, 0.5)
    chosen = rng.bernoulli(chance)
    low, span = low * chosen, span.masked_fill(~chosen, 1)
    return Pairs((pairs.noisy - low) / span, (pairs.clean - low) / span, pairs.sigma / span)


def _is_gray(pictures: Tensor) -> Tensor:
    return (pictures[:, :1] - pictures[:, 2:]).abs().amax((1, 2, 3), keepdim=True) < 1e-6


def _fill(rng: RandomSource, pairs: Pairs, chance: float) -> Pairs:
    """Take the noise out of a region: a border, a flat fill, a highlight or a clean inset."""
    rows, columns = rng.coordinates()
    top, left = (rng.integer(-rng.size // 2, rng.size - 4) for _ in range(2))
    bottom, right = (edge + rng.integer(8, rng.size * 3 // 2) for edge in (top, left))
    box = (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)
    blob = smooth_field(rng, rng.log_uniform(6, 40)) > rng.uniform(0, 1)
    region = rng.either(0.4, blob, box ^ rng.bernoulli(0.2)) & rng.bernoulli(chance)
    colour = rng.either(0.6, rng.bernoulli(0.5).float(), rng.uniform(0, 1, channels=3))
    colour = torch.where(_is_gray(pairs.noisy), colour[:, :1], colour)
    fill = rng.either(0.15, pairs.clean, colour)
    noisy, clean = (torch.where(region, fill, x) for x in (pairs.noisy, pairs.clean))
    return Pairs(noisy, clean, pairs.sigma * ~region)


def _add_outliers(rng: RandomSource, pairs: Pairs) -> Pairs:
    """Lone values far out of range, which must pass through and disturb no neighbour."""
    outlier = rng.speckles(3e-4 * rng.bernoulli(0.03))
    value = rng.either(0.8, rng.uniform(2, 8), rng.uniform(-2, -0.7))
    outlier = outlier & (_is_gray(pairs.noisy) | (rng.uniform(0, 1, channels=3) < 0.7))
    noisy, clean = (torch.where(outlier, value, x).clamp(-1, 4) for x in pairs[:2])
    return Pairs(noisy, clean, pairs.sigma)


def add_controls(
    rng: RandomSource, pairs: Pairs, recipe: Recipe, floor: Tensor | None = None
) -> Examples:
    """Give sigma or a strength to some samples, and move their targets accordingly."""
    noisy, clean, local = pairs
    overall = rms(local) / rms((local > 0).float())  # over the part that has noise
    overall = overall * (local.amax((1, 2, 3), keepdim=True) > 0)
    sigma = rng.either(0.5, local, overall)

    # A network whose sigma is always right learns to ignore it. Given too small a sigma, it is to
    # leave noise in; given too large a one, to smooth. An error of 15% either way changes nothing.
    non_blind = rng.bernoulli(recipe.non_blind)
    wrong_sigma = non_blind & rng.bernoulli(recipe.wrong_sigma)
    ratio = rng.either(0.5, rng.uniform(-0.2, 1).clamp(min=0), rng.log_uniform(1, 3.5))
    ratio = ratio.masked_fill(~wrong_sigma, 1)
    spurious = rng.log_uniform(2, 40) * LEVEL * (non_blind & (overall == 0) & rng.bernoulli(0.5))
    given = (sigma * ratio + spurious).clamp(max=0.5)
    excess = (given.square() - (1.15 * sigma).square()).clamp(min=0).sqrt()
    kept = (1 - (ratio / 0.85).square()).clamp(min=0)

    extra = rng.uniform(0, 1.15).clamp(max=1) * rng.bernoulli(recipe.stronger)
    target = smooth_below(clean, 0.6 * excess + 1.5 * extra * local)
    target = torch.lerp(target, noisy, kept)
    features = encode(noisy, given, non_blind.float(), extra, floor)
    return Examples(features, F.pixel_unshuffle((target - noisy) * VALUE_GAIN, 2))


def cut(examples: Examples, height: Tensor, width: Tensor) -> Examples:
    """Make each example look like a picture of that size, padded as `restore` pads it."""
    features, answers = examples
    rows, columns = (torch.arange(2 * n, device=features.device) for n in features.shape[2:])
    rows = rows[:, None]
    real = (rows[::2] < height) & (columns[::2] < width)

    def replicate(cells: Tensor) -> Tensor:
        pixels = F.pixel_shuffle(cells, 2)
        pixels = torch.where(rows == height, pixels.roll(1, 2), pixels)
        return F.pixel_unshuffle(torch.where(columns == width, pixels.roll(1, 3), pixels), 2)

    features = torch.cat([replicate(features[:, :SAMPLES]), features[:, SAMPLES:]], 1)
    return Examples(features * real, replicate(answers) * real)


def simulate(dataset: Dataset, recipe: Recipe) -> Examples:
    """`recipe.fresh` new examples."""
    device = dataset.images.device
    counts = {kind: count for kind, count in kind_counts(recipe).items() if count}
    parts = [
        KINDS[kind](RandomSource(count, recipe.patch, device), dataset, recipe)
        for kind, count in counts.items()
    ]
    pairs = Pairs(*(torch.cat(field) for field in zip(*parts, strict=True)))
    rng = RandomSource(recipe.fresh, recipe.patch, device)
    pairs = _stretch(rng, pairs, recipe.stretched)
    floor = simulate_floor(rng, pairs, counts, recipe.floor)
    pairs = _add_outliers(rng, _fill(rng, pairs, recipe.filled))
    padded = rng.bernoulli(recipe.padded)
    height, width = (recipe.patch - rng.integer(0, ALIGNMENT - 1) * padded for _ in range(2))
    return cut(add_controls(rng, pairs, recipe, floor), height, width)
