"""Noisy clips of each kind of the photo simulator's."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from training.dataset import Dataset
from training.frames.movement import layered, neighbours_of, shaken, times
from training.frames.recipe import FrameRecipe
from training.simulator import jpeg, scenes
from training.simulator.examples import KINDS
from training.simulator.imaging import gray_where, to_bytes
from training.simulator.low_counts import pulses
from training.simulator.pairs import Pairs, measured
from training.simulator.random_source import RandomSource
from training.simulator.scientific import scan_lag

COUNTED = ("photon", "photomultiplier")
_STILLER = 2  # a specimen is this many times as likely to be still as a scene


class Clips(NamedTuple):
    """The fields of `Pairs` for the frame to denoise, and more."""

    noisy: Tensor
    clean: Tensor
    sigma: Tensor
    neighbours: Tensor  # (N, frames, 3, size, size), noisy
    knee: Tensor  # of the asinh curve that the engine would apply, or 0


@dataclass(frozen=True)
class _ClipSource(RandomSource):
    """Runs of `frames` samples share their settings, but not their noise."""

    frames: int

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self._shared(super().uniform(low, high, channels))

    def bernoulli(self, chance: float) -> Tensor:
        return self._shared(super().bernoulli(chance))

    def _shared(self, draws: Tensor) -> Tensor:
        return draws[:: self.frames].repeat_interleave(self.frames, 0)


def is_gray(pictures: Tensor) -> Tensor:
    return (pictures[:, :1] == pictures[:, 2:]).flatten(1).all(1).view(-1, 1, 1, 1)


def is_clipped(pictures: Tensor) -> Tensor:
    return (pictures == pictures.clamp(0, 1)).flatten(1).all(1).view(-1, 1, 1, 1)


def simulate_clips(dataset: Dataset, recipe: FrameRecipe, counts: dict[str, int]) -> Clips:
    """So many clips of each kind. "gaussian" must come first, and the `COUNTED` kinds last."""

    def source(count: int) -> RandomSource:
        return RandomSource(count, recipe.clip_side, dataset.images.device)

    drawn = [
        KINDS[kind](source(n), dataset, recipe) for kind, n in counts.items() if kind not in COUNTED
    ]
    parts = [
        _counted(source(counts[kind]), dataset, recipe, kind) for kind in counts if kind in COUNTED
    ]
    if drawn:
        pairs = Pairs(*map(torch.cat, zip(*drawn, strict=True)))
        parts.insert(0, _around(source(len(pairs.noisy)), pairs, recipe, counts.get("gaussian", 0)))
    return Clips(*map(torch.cat, zip(*parts, strict=True)))


def _with_new_noise(rng: RandomSource, pairs: Pairs) -> Tensor:
    """The clean pictures with white noise. They are gray, or clipped, where the noisy ones are."""
    noisy = pairs.clean + pairs.sigma * gray_where(is_gray(pairs.noisy), rng.normal(3))
    return torch.where(is_clipped(pairs.noisy), to_bytes(noisy), noisy)


def _around(rng: RandomSource, pairs: Pairs, recipe: FrameRecipe, white: int) -> Clips:
    """Neighbours borrow the frame's noise from elsewhere in it, scaled to their own level there.

    That keeps any kind's grain and tails. The first pairs have `white` noise, which is drawn anew.
    """
    frames = neighbours_of(rng, torch.cat([pairs.clean, pairs.sigma], 1), recipe)
    for change, chance in (
        (partial(layered, recipe=recipe), recipe.layered),
        (partial(shaken, offsets=(0, *recipe.offsets)), recipe.shaken),
        (_compressed, recipe.compressed),
    ):
        _before_the_noise(change, pairs, frames, (torch.rand(white) < chance).nonzero()[:, 0])
    own = ((pairs.noisy - pairs.clean) / (pairs.sigma + 1e-6)).clamp(-50, 50)
    count = frames.shape[1]
    rows, columns = (random.sample(range(rng.size), count) for _ in "yx")
    noise = torch.stack([own.flip(2).roll(at, (2, 3)) for at in zip(rows, columns, strict=True)], 1)
    fresh = torch.randn_like(noise[:white])
    noise[:white] = torch.where(is_gray(pairs.noisy[:white])[:, None], fresh[:, :, :1], fresh)

    shared = (rng.uniform(0.1, 1.1).clamp(max=1) * rng.bernoulli(recipe.shared_noise))[:, None]
    shared = shared ** (times(rng, recipe).abs() ** rng.uniform(0, 1)[:, None])
    noise = shared * own[:, None] + (1 - shared.square()).sqrt() * noise
    neighbours = frames[:, :, :3] + noise * frames[:, :, 3:]
    return Clips(*pairs, neighbours, torch.zeros_like(pairs.sigma[..., :1, :1]))


def _before_the_noise(
    change: Callable[[RandomSource, Tensor], Tensor], pairs: Pairs, frames: Tensor, chosen: Tensor
) -> None:
    """Changes every clean frame of the `chosen` clips in place, and draws their noise anew."""
    if not len(chosen):
        return
    noisy, clean, sigma = (x[chosen] for x in pairs)
    rng = RandomSource(len(chosen), clean.shape[-1], clean.device)
    changed = change(rng, torch.cat([clean[:, None], frames[chosen, :, :3]], 1))
    changed = gray_where(is_gray(noisy)[:, None], changed)
    pairs.clean[chosen], frames[chosen, :, :3] = changed[:, 0], changed[:, 1:]
    pairs.noisy[chosen] = _with_new_noise(rng, Pairs(noisy, changed[:, 0], sigma))


def _compressed(rng: RandomSource, frames: Tensor) -> Tensor:
    """In real footage the finest detail, and that of colour above all, differs from frame to frame.

    A moved still repeats it exactly, which would teach the network to trust it.
    """
    coarseness = rng.log_uniform(0.25, 0.9)
    # The blocks lie anywhere, so that their place teaches nothing.
    shift = random.sample(range(rng.size), 2)
    moved = frames.roll(shift, (3, 4)).unbind(1)
    coded = torch.stack([jpeg.compress(rng, each, coarseness, subsampled=1) for each in moved], 1)
    return coded.roll([-each for each in shift], (3, 4))


def _counted(rng: RandomSource, dataset: Dataset, recipe: FrameRecipe, kind: str) -> Clips:
    """Gray specimens, with photons counted anew in each frame."""
    specimen = scenes.fluorescence(rng, dataset) + rng.log_uniform(0.002, 0.1)
    light = rng.either(0.5, specimen, scenes.tissue(rng, dataset))[:, 1:2]
    light = light / light.mean((1, 2, 3), keepdim=True)
    on_a_stage = replace(recipe, still=_STILLER * recipe.still)
    moved = neighbours_of(rng, light.expand(-1, 3, -1, -1), on_a_stage)[:, :, :1]
    frames = torch.cat([light[:, None], moved.clamp(min=0)], 1)
    count = frames.shape[1]

    each = _ClipSource(rng.count * count, rng.size, rng.device, count)
    photons = frames.flatten(0, 1) * each.log_uniform(0.05, 60 if kind == "photon" else 12)
    signal, mean = (torch.poisson(photons), photons) if kind == "photon" else pulses(each, photons)
    lag, turned = each.uniform(-0.3, 0.35).clamp(min=0), each.bernoulli(0.3)
    read = each.log_uniform(0.005, 3 if kind == "photon" else 0.15) * each.bernoulli(0.8)
    noisy = scan_lag(signal[:, :1], lag) + read * each.normal()
    noisy, clean = (
        (torch.where(turned, x.mT, x) + 3 * read)
        .unflatten(0, (-1, count))
        .expand(-1, -1, 3, -1, -1)
        for x in (noisy, scan_lag(mean, lag))
    )
    span = noisy[:, 0].amax((1, 2, 3), keepdim=True).clamp(min=1) * rng.log_uniform(0.55, 1.3)
    # Rare pulses far above a quiet pedestal look like a high dynamic range, and get its curve.
    knee = 7.5 * read[::count] / span
    knee = knee * ((knee < 0.08) & (photons[::count].mean((1, 2, 3), keepdim=True) < 0.5))
    noisy = noisy / span[:, None]
    return Clips(*measured(noisy[:, 0], clean[:, 0] / span), noisy[:, 1:], knee)
