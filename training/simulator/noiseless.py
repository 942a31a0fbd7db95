"""Pictures with no noise, among them those that look most like it. The answer is the input."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from training.dataset import Dataset
from training.recipe import Recipe
from training.simulator import jpeg, scenes
from training.simulator.imaging import (
    LEVEL,
    blur,
    gray_where,
    mirror_tiled,
    rms,
    sharpen,
    smooth_below,
    smooth_field,
    soften_colour,
    to_bytes,
)
from training.simulator.pairs import Pairs
from training.simulator.random_source import RandomSource

_OWN_NOISE = 4 * LEVEL  # the photos', which sharpening or contrast would raise to a camera's
_PANELS = 6
_CANDIDATES = 8


def _from_afar(rng: RandomSource, scene: Tensor) -> Tensor:
    """Halved, with aliasing and more contrast: foliage and gravel then look much like noise."""
    half = torch.lerp(F.avg_pool2d(scene, 2), scene[..., ::2, ::2], rng.uniform(0, 1))
    mean = half.mean((2, 3), keepdim=True)
    half = torch.lerp(mean, half, rng.uniform(1, 1.8))
    half = torch.lerp(half.mean(1, keepdim=True), half, rng.factor(0.3, 1, 2.5))
    half = (half * rng.factor(0.3, 1, 2.5)).clamp(0, 1)  # blown out, as blossom and stained glass
    return soften_colour(mirror_tiled(half), rng.uniform(0.6, 1.5))


def _save(rng: RandomSource, scene: Tensor, gray: float, compressed: float = 0.45) -> Pairs:
    as_jpeg = jpeg.compress_cropped(rng, scene, rng.log_uniform(0.08, 0.8))
    scene = rng.either(compressed, as_jpeg, rng.either(0.75, to_bytes(scene), scene.clamp(0, 1)))
    scene = gray_where(rng.bernoulli(gray), scene)
    return Pairs(scene, scene, torch.zeros_like(scene[:, :1]))


def clean(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """Photos, textures and patterns, compressed or not, drawings and flat colours."""
    scene = scenes.sharp(
        rng, dataset, recipe, native=0.4, flat=0.22, graphics=2.5, textures=3, patterns=2
    )
    afar, sharpened = rng.bernoulli(0.4), rng.bernoulli(0.4)
    scene = smooth_below(scene, _OWN_NOISE * (afar | sharpened | rng.bernoulli(0.4)))
    scene = torch.where(afar, _from_afar(rng, scene), scene)
    scene = sharpen(scene, rng.uniform(0, 1.6) * sharpened, rng.uniform(0.6, 1.2))
    # Pure colours make the greatest step against the padding's zeros.
    scene = rng.either(0.07, rng.uniform(0, 1, channels=3).round(), scene)
    return _save(rng, scene, gray=0.15)


def _most_detailed(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Tensor:
    many = replace(rng, count=_CANDIDATES * rng.count)
    crops = scenes.sharp(
        many, dataset, recipe, native=0.4, flat=0, graphics=0, textures=0, patterns=0
    )
    detail = (crops - blur(crops, 1.0)).abs().sqrt().mean((1, 2, 3))
    return crops[detail.topk(rng.count).indices]


def dense(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """The most detailed of many crops of photos, such as blossom, grass and crowds."""
    scene = _most_detailed(rng, dataset, recipe)
    scene = sharpen(scene, rng.uniform(-0.5, 1.2).clamp(min=0), rng.uniform(0.6, 1.2))
    return _save(rng, (scene * rng.factor(0.4, 1, 1.8)).clamp(0, 1), gray=0.05)


def defocused(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """Busy scenes out of focus, with the trace of grain that any print or scan has.

    The noisy kinds are often soft, so without these a network takes softness for a sign of noise.
    """
    scene = (_most_detailed(rng, dataset, recipe) * rng.factor(0.5, 1, 1.6)).clamp(0, 1)
    soft = blur(scene.square(), rng.log_uniform(0.9, 3.5)).sqrt()
    region = scenes.outline(rng, rng.uniform(0, 1.5)).masked_fill(rng.bernoulli(0.5), 1)
    grain = sharpen(
        blur(rng.normal(), rng.uniform(0.2, 0.6)), rng.uniform(0, 2), rng.uniform(0.6, 1.2)
    )
    scene = torch.lerp(scene, soft, region) + grain / rms(grain) * rng.uniform(0, 2.6) * LEVEL
    return _save(rng, scene, gray=0, compressed=0.75)


def _relief(rng: RandomSource, leafy: Tensor, unbounded: Tensor) -> Tensor:
    """Of unit size. With no outline in view, only clumps or dark specks tell it from noise."""
    relief, specks = (smooth_field(rng, rng.uniform(0.35, 0.8)) for _ in range(2))
    darkness = torch.where(unbounded, rng.log_uniform(0.3, 1), rng.uniform(-0.6, 0.6))
    darkness = torch.where(leafy, rng.uniform(-0.7, 0.2), darkness)
    relief = relief - darkness * ((0.9 * specks).exp() - 1.5)
    along = relief.roll(1, 3) + relief.roll(-1, 3)  # ripples, and ground seen at a slant
    relief = relief + along * rng.uniform(-0.6, 0.7).clamp(min=0)
    relief = sharpen(relief, rng.uniform(-1, 1.6).clamp(min=0), rng.uniform(0.6, 1.2))
    relief = rng.either(0.5, relief.mT, relief)
    clumps = smooth_field(rng, rng.uniform(0.9, 1.6)) + smooth_field(rng, rng.uniform(2, 5))
    clumps = clumps * rng.uniform(0.2, 0.55) * leafy
    relief = relief / rms(relief) * (0.25 * clumps).exp() + clumps
    return relief / rms(relief)


def rough(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """Sand, gravel, water and distant leaves. Unlike noise, they end where their object does."""
    scene = scenes.sharp(rng, dataset, recipe, native=0.2, flat=0, graphics=0)
    scene = smooth_below(scene, _OWN_NOISE * rng.bernoulli(0.7))
    # Relief that ran on across a picture's edges would be noise.
    ground = blur(scene.roll(1, 0), rng.log_uniform(1.5, 8))
    ground = torch.lerp(ground, ground.mean((2, 3), keepdim=True), rng.uniform(0.4, 1))
    ground = torch.lerp(ground, rng.uniform(0.3, 0.7), rng.uniform(0.1, 0.6))
    leafy = rng.bernoulli(0.4)
    red, blue = rng.uniform(0.6, 1.2), rng.uniform(0.35, 0.85)
    green = torch.cat([red, torch.ones_like(red), blue], 1)
    ground = torch.where(leafy, ground.mean(1, keepdim=True) * green, ground)

    region = scenes.outline(rng, rng.uniform(0, 1.2))
    whole = rng.bernoulli(0.15) | (region.mean((2, 3), keepdim=True) > 0.93)
    place = smooth_field(rng, rng.log_uniform(8, 50)) * rng.uniform(0.05, 0.35)
    depth = torch.where(whole, rng.log_uniform(0.06, 0.2), rng.log_uniform(0.05, 0.4))
    depth = torch.where(leafy, rng.log_uniform(0.15, 0.5), depth)
    relief = _relief(rng, leafy, whole) * depth * place.exp() * ground.mean(1, keepdim=True)
    tint = smooth_field(rng, rng.uniform(1, 3), 3) * (
        rng.uniform(-0.2, 0.18).clamp(min=0) + rng.uniform(0, 0.12) * leafy
    )
    surface = ground + relief + tint * rms(relief)
    # In gray, a noisy cell on a quiet ground would look the same.
    return _save(rng, torch.lerp(scene, surface, region.masked_fill(whole, 1)), gray=0)


def blocky(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """Panels and pixel art whose edges lie on a grid, as a coarse JPEG's blocks do."""
    scene = scenes.sharp(rng, dataset, recipe, native=0.5, flat=0.15, graphics=3)
    wash = rng.uniform(0.2, 0.8, channels=3) + 0.12 * smooth_field(rng, rng.uniform(8, 60), 3)
    scene = rng.either(0.5, wash, scene)
    rows, columns = rng.coordinates()
    pitch = 2 ** rng.integer(2, 4)
    down, across = ((x // pitch * pitch).expand_as(scene) for x in (rows, columns))
    scene = rng.either(0.2, scene.gather(2, down).gather(3, across), scene)
    for _ in range(_PANELS):
        top, left = (8 * rng.integer(-1, rng.size // 8) for _ in range(2))
        bottom, right = (edge + 8 * rng.integer(1, 8) for edge in (top, left))
        inside = (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)
        scene = torch.where(inside & rng.bernoulli(0.6), rng.uniform(0, 1, channels=3), scene)
    scene = gray_where(rng.bernoulli(0.1), to_bytes(scene))
    return Pairs(scene, scene, torch.zeros_like(scene[:, :1]))
