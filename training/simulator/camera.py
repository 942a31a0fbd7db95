"""Photos from a camera: developed plainly from raw data, or processed by the camera itself."""

import torch
from torch import Tensor

from training.dataset import Dataset
from training.recipe import Recipe
from training.simulator import jpeg, scenes
from training.simulator.imaging import (
    LEVEL,
    blur,
    enlarge,
    gray_where,
    rms,
    sharpen,
    smooth_field,
    to_bytes,
    to_rgb,
    to_ycc,
)
from training.simulator.pairs import Pairs, measured
from training.simulator.random_source import RandomSource
from training.simulator.sensor import clipping_lift, sensor_noise


class ToneCurve:
    """A power law with a straight foot, as sRGB has, and then an S-curve for contrast."""

    def __init__(self, rng: RandomSource) -> None:
        self.power = rng.either(0.15, rng.uniform(1.2, 2), rng.uniform(2, 2.6))
        self.foot = rng.log_uniform(0.001, 0.015)
        self.black = self.foot ** (1 / self.power)
        self.span = (1 + self.foot) ** (1 / self.power) - self.black
        self.contrast = rng.uniform(-0.4, 1.3).clamp(0, 1)

    def light(self, scene: Tensor) -> Tensor:
        """Undo the power law."""
        return ((scene * self.span + self.black) ** self.power - self.foot).clamp(min=0)

    def encode(self, light: Tensor) -> Tensor:
        return ((light.clamp(min=0) + self.foot) ** (1 / self.power) - self.black) / self.span

    def slope(self, light: Tensor) -> Tensor:
        return (light + self.foot) ** (1 / self.power - 1) / (self.power * self.span)

    def finish(self, encoded: Tensor) -> Tensor:
        x = encoded.clamp(0, 1)
        return torch.lerp(x, x.square() * (3 - 2 * x), self.contrast)


def _expose(rng: RandomSource, scene: Tensor) -> Tensor:
    """Lift some scenes until their highlights blow out."""
    return scene * rng.factor(0.2, 1, 1.8)


def _save(rng: RandomSource, noisy: Tensor, clean: Tensor, compressed: float) -> Pairs:
    gray = rng.bernoulli(0.05)
    noisy, clean = (torch.where(gray, x.mean(1, keepdim=True), x) for x in (noisy, clean))
    as_jpeg = gray_where(gray, jpeg.compress_cropped(rng, noisy, rng.log_uniform(0.03, 0.6)))
    noisy = rng.either(compressed, as_jpeg, rng.either(0.88, to_bytes(noisy), noisy))
    return measured(noisy, clean)


def raw(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """No noise reduction: the sensor's noise through the tone curve, sometimes sharpened."""
    curve = ToneCurve(rng)
    # Noise on fabric must go, although the network has learnt to spare the fabric itself.
    scene = scenes.through_lens(rng, dataset, recipe, widest_zoom=5, flat=0.12, textures=2.5)
    light = curve.light(_expose(rng, scene))
    photon = rng.either(0.8, rng.log_uniform(8e-4, 3.5e-2), rng.log_uniform(3e-5, 1e-3))
    # Dark frames are dark because they were not amplified, and their noise was not either.
    photon = photon * (light.mean((1, 2, 3), keepdim=True) * 15).clamp(0.25, 1)
    noise, lift = sensor_noise(rng, light, photon, clipped=0.55)
    light, noise = light + lift, noise - lift
    noise = sharpen(noise, rng.uniform(-0.6, 0.8) * rng.bernoulli(0.2), rng.uniform(0.6, 1.3))
    noise = enlarge(noise, rng.factor(0.08, 1, 1.8))
    noisy = curve.finish(curve.encode(light + noise))
    return _save(rng, noisy, curve.finish(curve.encode(light)), compressed=0.15)


def _luma_noise(rng: RandomSource, noise: Tensor) -> Tensor:
    noise = blur(noise, rng.either(0.8, rng.uniform(0.35, 0.85), rng.uniform(0.7, 1.4)))
    noise = sharpen(noise, rng.uniform(-0.6, 1.2).clamp(min=0), rng.uniform(0.7, 2))
    # Noise reduction removes small excursions and spares large ones.
    size = noise.abs() / (blur(noise.abs(), 5.0) + 1e-9)
    cored = noise * size.square() / (size.square() + rng.uniform(0.1, 3))
    return rng.either(0.15, cored, noise)


def _spared(rng: RandomSource, scene: Tensor) -> Tensor:
    """Noise reduction holds back near detail: how much more of (brightness, colour) stays there."""
    brightness = scene.mean(1, keepdim=True)
    detail = blur((brightness - blur(brightness, 1.5)).abs(), rng.uniform(1, 3)).square()
    busy = detail / (detail + rng.log_uniform(0.005, 0.025).square())
    most = rng.uniform(-1, 2.2).clamp(min=0) * rng.uniform(0.4, 1.3, channels=2)
    patchy = smooth_field(rng, rng.uniform(2, 8)) * rng.uniform(-0.25, 0.25).clamp(min=0)
    return (1 + most * busy) * patchy.exp()


def _chroma_noise(rng: RandomSource, noise: Tensor) -> Tensor:
    blotches = blur(noise, rng.either(0.7, rng.uniform(1, 2.8), rng.log_uniform(0.4, 6)))
    fine = blur(noise, rng.uniform(0.3, 1.2))
    return blotches / rms(blotches) + fine / rms(fine) * rng.uniform(-0.2, 0.7).clamp(min=0)


def processed(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """What is left after a camera has smoothed, sharpened, resized and compressed its noise."""
    curve = ToneCurve(rng)
    scene = _expose(rng, scenes.through_lens(rng, dataset, recipe, widest_zoom=3, flat=0.04))
    light = curve.light(scene)
    noise, _ = sensor_noise(rng, light, rng.log_uniform(1e-4, 3e-3), clipped=0.0)
    noise = to_ycc(noise * curve.slope(light + rng.log_uniform(0.002, 0.04)))

    spared = _spared(rng, scene)
    luma = _luma_noise(rng, noise[:, :1]) * spared[:, :1]
    chroma = _chroma_noise(rng, noise[:, 1:]) * spared[:, 1:]
    colourful = rng.either(0.8, rng.uniform(0.2, 0.95), rng.log_uniform(0.05, 1.5))
    noise = to_rgb(torch.cat([luma / rms(luma), chroma / rms(chroma) * colourful], 1))
    mottle = smooth_field(rng, rng.uniform(2, 6), channels=3) * rng.uniform(0, 0.25)
    noise = enlarge(noise + mottle * rng.bernoulli(0.3), rng.factor(0.12, 1, 2.2))
    level = rng.either(0.65, rng.log_uniform(2.2, 8), rng.log_uniform(1, 18)) * LEVEL

    scene = sharpen(scene, rng.uniform(-0.5, 1.2).clamp(min=0), rng.uniform(0.7, 2))
    # Cameras clip after their tone curve too, where its foot has not squeezed the noise away.
    clean = curve.finish(scene)
    late = (clean - rng.uniform(0, 0.06) * rng.bernoulli(0.3)).clamp(min=0)
    after = rng.bernoulli(0.35) & (scene.amax((1, 2, 3), keepdim=True) < 1)
    noisy = torch.where(
        after, (late + noise * level).clamp(0, 1), curve.finish(scene + noise * level)
    )
    return _save(rng, noisy, torch.where(after, late, clean), compressed=0.55)


def _against_the_sky(rng: RandomSource, dark: Tensor) -> Tensor:
    """With gaps among leaves and twigs, through which a bright sky shows."""
    leaves = smooth_field(rng, rng.uniform(1, 3)) + 0.7 * smooth_field(rng, rng.uniform(3, 7))
    height = leaves + 1.3 * smooth_field(rng, rng.uniform(12, 40)) - rng.uniform(0, 2.5)
    twigs = (smooth_field(rng, rng.uniform(3, 9)).abs() * rng.uniform(3, 12)).tanh()
    sky = rng.uniform(0.45, 1) * rng.uniform(0.9, 1, channels=3)
    return torch.lerp(dark, sky, (height * rng.uniform(2, 6)).sigmoid() * twigs)


def sharpened(rng: RandomSource, dataset: Dataset, recipe: Recipe) -> Pairs:
    """An old phone's or compact's: strong grain that is sharpened, not smoothed, and compressed."""
    scene = scenes.through_lens(rng, dataset, recipe, widest_zoom=2.5, flat=0.12)
    amount, radius = rng.uniform(0.4, 3), rng.uniform(0.7, 1.8)
    scene = sharpen(scene, amount * rng.uniform(0.2, 0.7), radius).clamp(0, 1)
    at_dusk = rng.uniform(0.05, 0.14) + rng.uniform(0.2, 0.85) * scene ** rng.uniform(1.2, 3)
    scene = rng.either(0.45, _against_the_sky(rng, at_dusk), rng.either(0.4, at_dusk, scene))
    # Any coarser, and it could not be told from a carpet.
    grain = sharpen(blur(rng.normal(), rng.uniform(0.4, 0.72)), amount, radius)
    # Line buffers make a camera treat rows and columns differently.
    grain = grain + (grain.roll(1, 2) + grain.roll(-1, 2)) * rng.uniform(-0.1, 0.15)
    grain = rng.either(0.5, grain.mT, grain)
    grain = grain * (rng.normal() * rng.uniform(-0.3, 0.3).clamp(min=0)).exp()
    # Many cameras limit what their sharpening may add, which cuts the grain's tails off.
    grain = rng.either(0.5, (grain / rms(grain) * rng.uniform(0.2, 1.4)).tanh(), grain)
    chroma = _chroma_noise(rng, rng.normal(2))
    chroma = chroma / rms(chroma) * rng.log_uniform(0.008, 0.3)
    noise = to_rgb(torch.cat([grain / rms(grain), chroma], 1))
    # The tone curve is steepest in the shadows, so they are the noisiest.
    envelope = (blur(scene.mean(1, keepdim=True), 1.5) + 0.12) ** rng.uniform(-1.6, 0.2)
    # Some cameras hold their sharpening back near edges, so that the grain ends at an outline.
    envelope = envelope * _spared(rng, scene)[:, :1] ** rng.uniform(-1, 0.5)
    envelope = envelope * (smooth_field(rng, rng.uniform(4, 30)) * rng.uniform(0, 0.15)).exp()
    level = rng.either(0.5, rng.log_uniform(5, 34), rng.uniform(14, 30)) * LEVEL
    sigma = level * envelope / rms(envelope)
    gray = rng.bernoulli(0.05)
    noisy = jpeg.compress_cropped(rng, scene + sigma * noise, rng.log_uniform(0.05, 0.6))
    clean = scene + clipping_lift(scene, sigma) - clipping_lift(1 - scene, sigma)
    return measured(gray_where(gray, noisy), gray_where(gray, clean))
