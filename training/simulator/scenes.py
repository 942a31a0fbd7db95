"""Clean scenes: crops of the library's pages, and points of light."""

import torch
from torch import Tensor

from training.library import Library
from training.recipe import Recipe
from training.simulator.dice import Dice
from training.simulator.imaging import blur, resampler, sharpen, smooth_field, soften_colour


def _pick(dice: Dice, table: Tensor) -> Tensor:
    return table[dice.integer(0, len(table) - 1)]


def crop(dice: Dice, library: Library, page: Tensor, step: Tensor) -> Tensor:
    """Randomly placed, flipped and turned crops, `step` (up to 2) page pixels to a pixel."""
    window = 2 * dice.side
    spare = library.pages.shape[1] - window
    span = torch.arange(window, device=dice.device)
    rows, columns = (
        dice.integer(0, spare) + dice.either(0.5, span, window - 1 - span) for _ in range(2)
    )
    pixels = library.pages[page[:, 0], rows[:, 0].mT, columns[:, 0]].permute(0, 3, 1, 2)
    pixels = pixels.to(torch.float32, memory_format=torch.contiguous_format)
    down, across = (
        resampler(
            (dice.uniform(0, 1) * (window - step * dice.side)).floor(), step, dice.side, window
        )
        for _ in range(2)
    )
    scene = (down @ pixels @ across.mT / 255).clamp(0, 1)
    return dice.either(0.5, scene.mT, scene).contiguous()


def _recolour(dice: Dice, scene: Tensor) -> Tensor:
    scene = dice.either(0.1, scene.flip(1), scene)
    scene = dice.either(0.06, scene.roll(1, 1), scene)
    scene = torch.lerp(scene.mean(1, keepdim=True), scene, dice.factor(0.4, 0.4, 1.6))
    scene = (scene * dice.factor(0.2, 0.7, 1.15, channels=3)).clamp(0, 1)
    return scene ** dice.factor(0.35, 0.65, 1.3)


def _flatten(dice: Dice, scene: Tensor, chance: float) -> Tensor:
    """Turn some scenes into walls and skies: one colour, with little or no detail."""
    colour = dice.either(0.3, dice.uniform(-0.2, 1.2), dice.uniform(-0.1, 1.05, channels=3))
    colour = dice.either(0.2, colour.round(), colour)  # pure colours, as in drawings
    detail = dice.log_uniform(0.02, 0.5) * dice.coin(0.6)
    wall = colour + detail * (scene - scene.mean((2, 3), keepdim=True))
    return dice.either(chance, wall.clamp(0, 1), scene)


def sharp(
    dice: Dice, library: Library, recipe: Recipe, native: float, flat: float, graphics: float = 1
) -> Tensor:
    """Scenes with detail down to the pixel. `graphics` scales the recipe's chance of a drawing.

    Photos that are not `native` are shrunk, which removes most of their own noise and JPEG error.
    """
    drawn = dice.coin(graphics * recipe.graphics)
    page = torch.where(drawn, _pick(dice, library.graphics), _pick(dice, library.photos))
    step = torch.where(drawn, dice.factor(0.4, 0.6, 2), dice.factor(1 - native, 1.15, 1.9))
    scene = crop(dice, library, page, step)
    scene = sharpen(scene, dice.uniform(-1.2, 0.8).clamp(min=0) * ~drawn, dice.uniform(0.6, 1.5))
    scene = _recolour(dice, scene)
    softened = dice.coin(recipe.soft_colour) & ~drawn
    scene = soften_colour(scene, dice.uniform(0.55, 1.5) * softened).clamp(0, 1)
    return _flatten(dice, scene * dice.factor(0.2, 0.3, 1), flat)


def through_lens(
    dice: Dice, library: Library, recipe: Recipe, widest_zoom: float, flat: float
) -> Tensor:
    """Scenes as a camera's own pixels see them: softer and darker than published photos."""
    drawn, soft = dice.coin(recipe.graphics * 1.5), dice.coin(recipe.soft)
    page = torch.where(drawn, _pick(dice, library.graphics), _pick(dice, library.photos))
    step = torch.where(soft, dice.log_uniform(1 / widest_zoom, 1.1), dice.log_uniform(0.9, 1.7))
    scene = crop(dice, library, page, step)
    # A lens blurs light, not encoded values. Blur also hides the enlarged page's JPEG blocks.
    width = torch.where(soft, dice.uniform(0.25, 0.7) / step + 0.3, dice.uniform(0.2, 0.7))
    scene = blur(scene.square(), width).sqrt()
    return _flatten(dice, _recolour(dice, scene), flat) * dice.factor(0.6, 0.25, 1.1)


def outline(dice: Dice, cover: Tensor) -> Tensor:
    """1 on an object and 0 beside it. A `cover` of 0 takes half the picture, and 1 five sixths."""
    size = dice.log_uniform(14, 60)
    height = smooth_field(dice, size) + cover
    height = height + smooth_field(dice, dice.uniform(1.5, 5)) * dice.uniform(0, 0.12)
    return (height * size / dice.log_uniform(0.3, 4)).sigmoid()


def points(dice: Dice, peaks: Tensor, width: Tensor) -> Tensor:
    """Gaussian spots at random subpixel places. `peaks` is (N, C, 1, spots)."""
    pixels, _ = dice.coordinates()
    places = torch.rand(2, dice.count, 1, 1, peaks.shape[-1], device=dice.device) * dice.side
    widths = width * dice.uniform(0.85, 1.15)
    down, across = (pixels - places[0]) / width, (pixels - places[1]) / widths

    def spots(spread: float) -> Tensor:
        profile_down, profile_across = ((-0.5 * (d / spread) ** 2).exp() for d in (down, across))
        return (profile_down * peaks) @ profile_across.mT

    wings = dice.log_uniform(0.005, 0.15) * dice.coin(0.6)
    return spots(1) + wings * (spots(2) + 0.05 * spots(5))


def fluorescence(dice: Dice, library: Library) -> Tensor:
    """Three channels of stained structures on a dark ground, with peaks of about 1."""
    step = dice.uniform(0.5, 2)
    stains = crop(dice, library, _pick(dice, library.specimens), step)
    stains = dice.either(0.35, stains.roll(1, 1), dice.either(0.4, stains.roll(2, 1), stains))
    stains = stains + stains.roll(1, 1) * dice.uniform(-0.7, 0.5).clamp(min=0)
    grain = smooth_field(dice, dice.log_uniform(0.7, 3)) * dice.uniform(0.05, 0.5)
    stains = stains * grain.exp()

    photo = crop(dice, library, _pick(dice, library.photos), dice.uniform(0.5, 2))
    photo = dice.either(0.3, 1 - photo, photo)
    darkest = photo.amin((2, 3), keepdim=True)
    photo = (photo - darkest) / (photo.amax((2, 3), keepdim=True) - darkest + 0.1)
    scene = dice.either(0.4, photo ** dice.uniform(1, 3.5), stains)

    shape = (dice.count, 3, 1, 64)
    present = torch.rand(shape, device=dice.device) < dice.uniform(-1.5, 1)
    peaks = torch.rand(shape, device=dice.device) * present
    scene = scene * dice.factor(0.1, 0.01, 0.3) + points(dice, peaks, dice.log_uniform(0.7, 2.5))

    height = smooth_field(dice, dice.log_uniform(8, 30)) + dice.uniform(-0.8, 1.5)
    cell = (height * dice.log_uniform(1, 25)).sigmoid()
    cytoplasm = dice.log_uniform(0.01, 0.3) * (0.5 * grain).exp()
    scene = dice.either(0.65, (scene + cytoplasm) * cell, scene)
    haze = blur(scene, dice.uniform(3, 10))
    return torch.lerp(blur(scene, dice.log_uniform(0.5, 1.6)), haze, dice.uniform(0, 0.4))
