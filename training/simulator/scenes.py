"""Clean scenes: crops of the dataset's images, and points of light."""

import torch
from torch import Tensor

from training.dataset import Dataset
from training.recipe import Recipe
from training.simulator.imaging import blur, resampler, sharpen, smooth_field, soften_colour
from training.simulator.random_source import RandomSource, indices


def _pick(rng: RandomSource, table: Tensor) -> Tensor:
    return table[rng.integer(0, len(table) - 1)]


def crop(rng: RandomSource, dataset: Dataset, index: Tensor, step: Tensor) -> Tensor:
    """Randomly placed, flipped and turned crops, `step` (up to 2) source pixels to a pixel."""
    window = 2 * rng.size
    spare = dataset.images.shape[1] - window
    span = indices(window, rng.device)
    rows, columns = (
        rng.integer(0, spare) + rng.either(0.5, span, window - 1 - span) for _ in range(2)
    )
    pixels = dataset.images[index[:, 0], rows[:, 0].mT, columns[:, 0]].permute(0, 3, 1, 2)
    pixels = pixels.to(torch.float32, memory_format=torch.contiguous_format)
    down, across = (
        resampler((rng.uniform(0, 1) * (window - step * rng.size)).floor(), step, rng.size, window)
        for _ in range(2)
    )
    scene = (down @ pixels @ across.mT / 255).clamp(0, 1)
    return rng.either(0.5, scene.mT, scene).contiguous()


def _recolour(rng: RandomSource, scene: Tensor) -> Tensor:
    scene = rng.either(0.1, scene.flip(1), scene)
    scene = rng.either(0.06, scene.roll(1, 1), scene)
    scene = torch.lerp(scene.mean(1, keepdim=True), scene, rng.factor(0.4, 0.4, 1.6))
    scene = (scene * rng.factor(0.2, 0.7, 1.15, channels=3)).clamp(0, 1)
    return scene ** rng.factor(0.35, 0.65, 1.3)


def _flatten(rng: RandomSource, scene: Tensor, chance: float) -> Tensor:
    """Turn some scenes into walls and skies: one colour, with little or no detail."""
    colour = rng.either(0.3, rng.uniform(-0.2, 1.2), rng.uniform(-0.1, 1.05, channels=3))
    colour = rng.either(0.2, colour.round(), colour)  # pure colours, as in drawings
    detail = rng.log_uniform(0.02, 0.5) * rng.bernoulli(0.6)
    wall = colour + detail * (scene - scene.mean((2, 3), keepdim=True))
    return rng.either(chance, wall.clamp(0, 1), scene)


def _choose(
    rng: RandomSource, dataset: Dataset, graphics: float, textures: float, patterns: float
) -> tuple[Tensor, Tensor, Tensor]:
    """An image for each sample, by these chances, and whether it is a drawing or a pattern."""
    draw = rng.uniform(0, 1)
    drawn, patterned = draw < graphics, draw >= max(graphics, 1 - patterns)
    index = _pick(rng, dataset.photos)
    for table, chosen in (
        (dataset.textures, draw < graphics + textures),
        (dataset.patterns, patterned),
        (dataset.graphics, drawn),
    ):
        if len(table):
            index = torch.where(chosen, _pick(rng, table), index)
    return index, drawn, patterned


def sharp(
    rng: RandomSource,
    dataset: Dataset,
    recipe: Recipe,
    native: float,
    flat: float,
    graphics: float = 1,
    textures: float = 1,
    patterns: float = 1,
) -> Tensor:
    """Scenes with detail down to the pixel. The last three arguments scale the recipe's chances.

    Photos that are not `native` are shrunk, which removes most of their own noise and JPEG error.
    """
    chances = (graphics * recipe.graphics, textures * recipe.textures, patterns * recipe.patterns)
    index, drawn, patterned = _choose(rng, dataset, *chances)
    step = torch.where(drawn, rng.factor(0.4, 0.6, 2), rng.factor(1 - native, 1.15, 1.9))
    # Most patterns keep their own pixels, because resampling would soften the finest of them.
    step = torch.where(patterned, rng.factor(0.3, 0.7, 1.4), step)
    photographed = ~(drawn | patterned)
    scene = crop(rng, dataset, index, step)
    amount = rng.uniform(-1.2, 0.8).clamp(min=0) * photographed
    scene = sharpen(scene, amount, rng.uniform(0.6, 1.5))
    scene = _recolour(rng, scene)
    softened = rng.bernoulli(recipe.soft_colour) & photographed
    scene = soften_colour(scene, rng.uniform(0.55, 1.5) * softened).clamp(0, 1)
    return _flatten(rng, scene * rng.factor(0.2, 0.3, 1), flat)


def through_lens(
    rng: RandomSource,
    dataset: Dataset,
    recipe: Recipe,
    widest_zoom: float,
    flat: float,
    textures: float = 1,
) -> Tensor:
    """Scenes as a camera's own pixels see them: softer and darker than published photos."""
    chances = recipe.graphics * 1.5, textures * recipe.textures, recipe.patterns
    index, _, _ = _choose(rng, dataset, *chances)
    soft = rng.bernoulli(recipe.soft)
    step = torch.where(soft, rng.log_uniform(1 / widest_zoom, 1.1), rng.log_uniform(0.9, 1.7))
    scene = crop(rng, dataset, index, step)
    # A lens blurs light, not encoded values. Blur also hides the enlarged image's JPEG blocks.
    width = torch.where(soft, rng.uniform(0.25, 0.7) / step + 0.3, rng.uniform(0.2, 0.7))
    scene = blur(scene.square(), width).sqrt()
    # A colour filter array samples colour half as finely as brightness.
    colour_width = rng.uniform(0.7, 1.7) * rng.bernoulli(recipe.soft_colour)
    scene = soften_colour(scene, colour_width).clamp(0, 1)
    return _flatten(rng, _recolour(rng, scene), flat) * rng.factor(0.6, 0.25, 1.1)


def outline(rng: RandomSource, cover: Tensor) -> Tensor:
    """1 on an object and 0 beside it. A `cover` of 0 takes half the picture, and 1 five sixths."""
    size = rng.log_uniform(14, 60)
    height = smooth_field(rng, size) + cover
    height = height + smooth_field(rng, rng.uniform(1.5, 5)) * rng.uniform(0, 0.12)
    return (height * size / rng.log_uniform(0.3, 4)).sigmoid()


def points(rng: RandomSource, peaks: Tensor, width: Tensor) -> Tensor:
    """Gaussian spots at random subpixel places. `peaks` is (N, C, 1, spots)."""
    pixels, _ = rng.coordinates()
    places = torch.rand(2, rng.count, 1, 1, peaks.shape[-1], device=rng.device) * rng.size
    widths = width * rng.uniform(0.85, 1.15)
    down, across = (pixels - places[0]) / width, (pixels - places[1]) / widths

    def spots(spread: float) -> Tensor:
        profile_down, profile_across = ((-0.5 * (d / spread) ** 2).exp() for d in (down, across))
        return (profile_down * peaks) @ profile_across.mT

    wings = rng.log_uniform(0.005, 0.15) * rng.bernoulli(0.6)
    return spots(1) + wings * (spots(2) + 0.05 * spots(5))


def fluorescence(rng: RandomSource, dataset: Dataset) -> Tensor:
    """Three channels of stained structures on a dark ground, with peaks of about 1."""
    step = rng.uniform(0.5, 2)
    stains = crop(rng, dataset, _pick(rng, dataset.specimens), step)
    stains = rng.either(0.35, stains.roll(1, 1), rng.either(0.4, stains.roll(2, 1), stains))
    stains = stains + stains.roll(1, 1) * rng.uniform(-0.7, 0.5).clamp(min=0)
    grain = smooth_field(rng, rng.log_uniform(0.7, 3)) * rng.uniform(0.05, 0.5)
    stains = stains * grain.exp()

    photo = crop(rng, dataset, _pick(rng, dataset.photos), rng.uniform(0.5, 2))
    photo = rng.either(0.3, 1 - photo, photo)
    darkest = photo.amin((2, 3), keepdim=True)
    photo = (photo - darkest) / (photo.amax((2, 3), keepdim=True) - darkest + 0.1)
    scene = rng.either(0.4, photo ** rng.uniform(1, 3.5), stains)

    shape = (rng.count, 3, 1, 64)
    present = torch.rand(shape, device=rng.device) < rng.uniform(-1.5, 1)
    peaks = torch.rand(shape, device=rng.device) * present
    scene = scene * rng.factor(0.1, 0.01, 0.3) + points(rng, peaks, rng.log_uniform(0.7, 2.5))

    height = smooth_field(rng, rng.log_uniform(8, 30)) + rng.uniform(-0.8, 1.5)
    cell = (height * rng.log_uniform(1, 25)).sigmoid()
    cytoplasm = rng.log_uniform(0.01, 0.3) * (0.5 * grain).exp()
    scene = rng.either(0.65, (scene + cytoplasm) * cell, scene)
    haze = blur(scene, rng.uniform(3, 10))
    return torch.lerp(blur(scene, rng.log_uniform(0.5, 1.6)), haze, rng.uniform(0, 0.4))


def tissue(rng: RandomSource, dataset: Dataset) -> Tensor:
    """Soft, positive structure up to about 1, on a background. Cheaper than `fluorescence`."""
    index = rng.either(0.5, _pick(rng, dataset.specimens), _pick(rng, dataset.photos))
    scene = crop(rng, dataset, index, rng.uniform(0.6, 2))
    scene = rng.either(0.35, scene.roll(1, 1), rng.either(0.5, scene.roll(2, 1), scene))
    scene = blur(rng.either(0.2, 1 - scene, scene), rng.log_uniform(0.7, 2.5))
    darkest = scene.amin((2, 3), keepdim=True)
    scene = (scene - darkest) / (scene.amax((2, 3), keepdim=True) - darkest + 0.1)
    mottle = smooth_field(rng, rng.log_uniform(1.5, 12)) * rng.uniform(0, 0.3)
    return (scene ** rng.uniform(1, 2) + rng.log_uniform(0.01, 0.6)) * mottle.exp()
