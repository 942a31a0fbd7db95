"""Photos out of an editor: colour noise lessened, the grain sharpened, and the contrast pushed."""

import math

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


class Grade:
    """An S-curve for each channel, near the scene's own level, and then lifted blacks."""

    def __init__(self, dice: Dice, scene: Tensor) -> None:
        means = scene.mean((2, 3), keepdim=True)
        self.pivot = torch.lerp(means.mean(1, keepdim=True), means, dice.uniform(0, 1))
        self.pivot += dice.uniform(-0.05, 0.15) + dice.uniform(-0.06, 0.06, channels=3)
        self.width = dice.log_uniform(0.05, 0.3)
        self.boost = dice.uniform(-0.2, 1.1).clamp(0, 0.9)
        self.black = dice.uniform(-0.15, 0.25).clamp(min=0) * dice.uniform(0.5, 1, channels=3)
        self.white = dice.factor(0.3, 0.45, 1, channels=3) * dice.uniform(1, 1.25)
        self.steepest = 1 + self.boost * (0.5 / self.width - 1)

    def __call__(self, x: Tensor) -> Tensor:
        pushed = torch.lerp(x, ((x - self.pivot) / self.width).mul(2).sigmoid(), self.boost)
        return torch.lerp(self.black, self.white, pushed).clamp(0, 1)


def _night_sky(dice: Dice) -> tuple[Tensor, Tensor]:
    """A tinted glow, and stars in units of the noise."""
    clouds = smooth_field(dice, dice.uniform(20, 70))
    clouds = clouds + 0.25 * smooth_field(dice, dice.uniform(4, 14))
    clouds = clouds + smooth_field(dice, dice.uniform(1.5, 4)) * dice.uniform(0, 0.12)
    glow = dice.uniform(0.18, 0.65) * (dice.uniform(0.05, 0.35) * clouds).exp()
    drift = 0.12 * smooth_field(dice, dice.uniform(30, 80), 3)
    tint = dice.uniform(0.35, 1.2, channels=3) * drift.exp()
    shape = (dice.count, 1, 1, 96)
    present = torch.rand(shape, device=dice.device) < dice.log_uniform(0.1, 1)
    peaks = 2.5 * (2.5 * torch.rand(shape, device=dice.device) ** 2).exp() * present
    return glow * tint, scenes.points(dice, peaks, dice.uniform(0.5, 1.2))


def _grain(dice: Dice, night: Tensor) -> Tensor:
    """Of unit size: mostly in brightness, often longer one way, with some colour noise left."""
    grain = blur(dice.normal(), dice.uniform(0.25, 0.75))
    # Long exposures add warm pixels, and stars too faint to tell apart.
    specks = blur((0.8 * dice.normal()).exp() - math.exp(0.32), dice.uniform(0.4, 0.9))
    amount = dice.uniform(-0.5, 1.2).clamp(min=0) * night
    grain = grain / rms(grain) + specks / rms(specks) * amount
    grain = sharpen(grain, dice.uniform(-0.8, 2).clamp(min=0), dice.uniform(0.7, 2))
    grain = grain + grain.roll(1, 3) * dice.uniform(-0.1, 0.6).clamp(min=0)
    for shift in ((1, 0), (1, 1), (1, -1), (0, 2), (2, 0)):  # no two editors shape it alike
        grain = grain + grain.roll(shift, (2, 3)) * dice.uniform(-0.1, 0.1)
    grain = dice.either(0.5, grain.mT, grain)
    mottle = smooth_field(dice, dice.uniform(0.8, 3)) * dice.uniform(-0.3, 0.35).clamp(min=0)
    colour = blur(dice.normal(3), dice.uniform(-0.6, 1.5).clamp(min=0))
    colour = colour * dice.factor(0.6, 0.5, 2, channels=3)
    noise = grain / rms(grain) + mottle + colour / rms(colour) * dice.log_uniform(0.06, 0.5)
    return noise / rms(noise)


def edited(dice: Dice, library: Library, recipe: Recipe) -> Pairs:
    night, (sky, stars) = dice.coin(0.55), _night_sky(dice)
    photo = scenes.through_lens(dice, library, recipe, 4, flat=0.1)
    scene = torch.where(night, sky, photo)
    grade = Grade(dice, scene)
    # The curve crushes the grain of dark land, which must not make the sky's pass for texture.
    land = scenes.outline(dice, dice.uniform(-1.2, 0.3)) * (night & dice.coin(0.35))
    scene = torch.lerp(scene, photo * scene * dice.log_uniform(0.1, 1), land)
    # Grain in brightness alone has the colour of what it lies on.
    hue = ((scene + 0.03) / (scene.mean(1, keepdim=True) + 0.03)) ** dice.uniform(0, 1)
    hue = hue * dice.factor(0.6, 0.7, 1.4, channels=3)  # white balance
    loudest = torch.where(night, dice.log_uniform(20, 90), dice.log_uniform(5, 32))
    sigma = loudest / grade.steepest * LEVEL * hue
    scene = scene + stars * sigma * night * (1 - land)

    noisy = grade(scene + sigma * _grain(dice, night))
    # The picture as it looks from afar, which a steep curve sets apart from the graded scene.
    clean = torch.stack([weight * grade(scene + node * sigma) for node, weight in _QUADRATURE])
    compressed = jpeg.compress(dice, noisy, dice.log_uniform(0.03, 0.3))
    return measured(dice.either(0.5, compressed, to_bytes(noisy)), clean.sum(0))
