"""Photos out of an editor: colour noise removed, the grain sharpened, and the contrast pushed."""

import torch
from torch import Tensor

from training.library import Library
from training.recipe import Recipe
from training.simulator import jpeg, scenes
from training.simulator.dice import Dice
from training.simulator.imaging import LEVEL, blur, rms, sharpen, smooth_field, to_bytes
from training.simulator.pairs import Pairs, measured

# Gauss-Hermite nodes and weights for the mean over a unit normal.
_QUADRATURE = (
    (0.0, 0.53333),
    (1.35563, 0.22208),
    (-1.35563, 0.22208),
    (2.85697, 0.01126),
    (-2.85697, 0.01126),
)


def _night_sky(dice: Dice) -> tuple[Tensor, Tensor]:
    """A tinted glow, and stars in units of the noise."""
    clouds = smooth_field(dice, dice.uniform(20, 70)) + 0.25 * smooth_field(
        dice, dice.uniform(4, 14)
    )
    glow = dice.uniform(0.18, 0.65) * (dice.uniform(0.05, 0.35) * clouds).exp()
    tint = (
        dice.uniform(0.35, 1.2, channels=3)
        * (0.12 * smooth_field(dice, dice.uniform(30, 80), 3)).exp()
    )
    shape = (dice.count, 1, 1, 96)
    present = torch.rand(shape, device=dice.device) < dice.log_uniform(0.1, 1)
    peaks = 2.5 * (2.5 * torch.rand(shape, device=dice.device) ** 2).exp() * present
    return glow * tint, scenes.points(dice, peaks, dice.uniform(0.5, 1.2))


def edited(dice: Dice, library: Library, recipe: Recipe) -> Pairs:
    night, (sky, stars) = dice.coin(0.55), _night_sky(dice)
    scene = torch.where(night, sky, scenes.through_lens(dice, library, recipe, 4, flat=0.1))
    grain = blur(dice.normal(), dice.uniform(0.3, 0.75))
    grain = sharpen(grain, dice.uniform(-0.5, 2).clamp(min=0), dice.uniform(0.7, 2))
    grain = grain + grain.roll(1, 3) * dice.uniform(-0.2, 0.3)
    grain = dice.either(0.5, grain.mT, grain)
    colour = blur(dice.normal(3), dice.uniform(0.4, 1.5))
    noise = grain / rms(grain) + colour / rms(colour) * dice.log_uniform(0.04, 0.4)
    # Grain in brightness alone has the colour of what it lies on.
    hue = ((scene + 0.03) / (scene.mean(1, keepdim=True) + 0.03)) ** dice.uniform(0, 1)
    hue = hue * dice.factor(0.6, 0.7, 1.4, channels=3)  # white balance and colour grading
    width, boost = dice.log_uniform(0.05, 0.3), dice.uniform(-0.2, 1).clamp(0, 0.8)
    steepest = 1 + boost * (0.5 / width - 1)
    loudest = torch.where(night, dice.log_uniform(16, 80), dice.log_uniform(5, 32))
    sigma = loudest / steepest * LEVEL * hue
    scene = scene + stars * sigma * night

    pivot = scene.mean((1, 2, 3), keepdim=True) + dice.uniform(-0.05, 0.2)

    def push(x: Tensor) -> Tensor:
        pushed = torch.lerp(x, ((x - pivot) / width).mul(2).sigmoid(), boost)
        return pushed.clamp(0, 1)

    noisy = push(scene + sigma * noise)
    # The picture as it looks from afar, which a steep curve sets apart from the pushed scene.
    clean = torch.stack([weight * push(scene + node * sigma) for node, weight in _QUADRATURE]).sum(
        0
    )
    compressed = jpeg.compress(dice, noisy, dice.log_uniform(0.03, 0.3))
    return measured(dice.either(0.5, compressed, to_bytes(noisy)), clean)
