"""Noise that no particular instrument made."""

import torch
from torch import Tensor

from training.library import Library
from training.recipe import Recipe
from training.simulator import jpeg, scenes
from training.simulator.dice import Dice
from training.simulator.imaging import LEVEL, blur, gray_where, rms, sharpen, smooth_field, to_bytes
from training.simulator.pairs import Pairs, measured


def _level(dice: Dice) -> Tensor:
    light_or_heavy = dice.either(0.85, dice.log_uniform(1.5, 15), dice.uniform(50, 80))
    return dice.either(0.3, light_or_heavy, dice.uniform(10, 52)) * LEVEL


def gaussian(dice: Dice, library: Library, recipe: Recipe) -> Pairs:
    """White noise of one level, on 8-bit or unclipped pictures."""
    gray = dice.coin(0.16)
    scene = gray_where(gray, scenes.sharp(dice, library, recipe, native=0.2, flat=0.03))
    sigma = _level(dice)
    noisy = scene + sigma * gray_where(gray, dice.normal(3))
    eight_bit = dice.coin(0.55)
    # Unclipped pictures arrive scaled to their own range, which the noise has widened.
    low = (dice.uniform(0, 0.12) - sigma * dice.uniform(1, 3)) * ~eight_bit
    high = (dice.uniform(0.75, 1) + sigma * dice.uniform(1, 3)).masked_fill(eight_bit, 1)
    noisy = torch.where(eight_bit, to_bytes(noisy), (noisy - low) / (high - low))
    return Pairs(
        noisy, (scene - low) / (high - low), (sigma / (high - low)).expand_as(scene[:, :1])
    )


def assorted(dice: Dice, library: Library, recipe: Recipe) -> Pairs:
    """Grain, speckle, banding, hot pixels, and levels that vary by place and by channel."""
    gray = dice.coin(0.3)
    scene = scenes.sharp(dice, library, recipe, native=0.1, flat=0.06)
    scene = gray_where(gray, blur(scene, dice.uniform(-1, 1.5).clamp(min=0)))

    noise = dice.normal(3)
    noise = noise * (0.35 * dice.normal() * dice.coin(0.15)).exp()  # heavy tails
    noise = noise + dice.normal() * dice.log_uniform(0.3, 5) * dice.coin(0.3)  # shared, like film
    noise = blur(noise, dice.uniform(0.3, 1.1) * dice.coin(0.4))
    noise = noise / rms(noise) + dice.stripes() * dice.uniform(0.1, 0.6) * dice.coin(0.2)
    noise = gray_where(gray, noise * dice.factor(0.3, 0.6, 1.6, channels=3))

    place = smooth_field(dice, dice.log_uniform(12, 60)) * dice.uniform(0, 0.6) * dice.coin(0.4)
    brightness = (scene + 0.03) / 0.5
    envelope = place.exp() * brightness ** (dice.uniform(0.3, 1) * dice.coin(0.35))
    sigma = dice.log_uniform(2, 40) * LEVEL * envelope / rms(noise)
    noisy = scene + sigma * noise
    hot = dice.speckles(dice.log_uniform(1e-4, 5e-3) * dice.coin(0.12))
    noisy = torch.where(hot, gray_where(gray, dice.normal(3) + 0.8).clamp(0, 1), noisy)

    compressed = gray_where(gray, jpeg.compress(dice, noisy, dice.log_uniform(0.05, 0.8)))
    noisy = dice.either(0.3, compressed, dice.either(0.6, to_bytes(noisy), noisy))
    return Pairs(noisy, scene, sigma.mean(1, keepdim=True) * rms(noise))


def film(dice: Dice, library: Library, recipe: Recipe) -> Pairs:
    """Grain with no colour, or hardly any. Unlike a rough surface, it runs across every edge."""
    scene = scenes.sharp(dice, library, recipe, native=0.2, flat=0.06, graphics=0.5)
    grain = blur(dice.normal(), dice.uniform(0.2, 0.75))
    grain = sharpen(grain, dice.uniform(-1, 1.5).clamp(min=0), dice.uniform(0.7, 1.6))
    grain = grain / rms(grain) + dice.normal(3) * dice.uniform(-0.2, 0.12).clamp(min=0)
    brightness = scene.mean(1, keepdim=True)
    midtones = (4 * brightness * (1 - brightness) + 0.1) ** dice.uniform(-0.8, 0.6).clamp(min=0)
    noisy = scene + dice.log_uniform(4, 45) * LEVEL * midtones * grain
    compressed = jpeg.compress(dice, noisy, dice.log_uniform(0.04, 0.4))
    return measured(dice.either(0.3, compressed, to_bytes(noisy)), scene)
