"""The operations around a render's network: from linear light at any scale to levels, and back.

The exposure comes from the whole image's *key*, the geometric mean of its brightness. So a render
that is scaled gives the same levels, and its result is only scaled.
"""

from dataclasses import dataclass
from functools import reduce
from math import sinh
from operator import and_
from types import ModuleType
from typing import Any

import numpy as np

from denoise.graph import FLOAT32, IMAGE, TILE, Array, ArrayOperation, Layout
from denoise.graph.normalisation import MEASUREMENTS, NON_FINITE, limits_of
from denoise.graph.values import Guide, guide_key, to_library

ALBEDO, NORMAL = "albedo", "normal"
UNEXPOSED = "the render before its exposure"
MIDDLE_GRAY = 0.18  # the light that the key becomes
# level = asinh(TOE * light) / STEEPNESS, which is linear in the shadows and logarithmic above.
TOE, STEEPNESS = 25.0, 4.0
LEAST_LEVEL, MOST_LEVEL = -1.0, 4.0
LEAST_LIGHT, MOST_LIGHT = (sinh(STEEPNESS * level) / TOE for level in (LEAST_LEVEL, MOST_LEVEL))
MOST_ALBEDO = 1.0  # renderers give lights and highlights far more
NO_ALBEDO = -0.5  # what the network gets without that guide; for the normal it gets 0
FILL_RADIUS = 3  # NaN and infinities are replaced by the mean of the other samples this near
FAINT_SHARE = 1 / 128  # of the key's light
HALF = np.dtype(np.float16)


@dataclass(frozen=True)
class RenderGuide(Guide):
    """An albedo or a normal as half or single floats. Integers are as PNG files hold them."""

    channels: int = 3

    def apply(self, xp: ModuleType, *inputs: Array) -> tuple[Array]:
        guide = to_library(xp, inputs[0])
        if guide.dtype in (HALF, FLOAT32):
            return (guide,)
        [values] = super().apply(xp, guide)
        if guide.dtype.kind != "u":
            return (values,)
        return (values**2.2 if self.name == ALBEDO else 2 * values - 1,)


@dataclass(frozen=True)
class Expose(ArrayOperation):
    """Makes the three images that the network takes. A guide that is not given is None.

    One that `converts` reads the caller's own half or single floats, in place of `Normalise`.
    """

    gamma: float = 1.0  # the power that makes the samples linear
    converts: bool = False

    inputs = (IMAGE, MEASUREMENTS, TILE, guide_key(ALBEDO), guide_key(NORMAL))
    halo = FILL_RADIUS
    scratch_bytes = 24

    @property
    def outputs(self) -> tuple[str, ...]:
        return IMAGE, guide_key(ALBEDO), guide_key(NORMAL), *[NON_FINITE] * self.converts

    def layouts(self, *inputs: Any) -> tuple[Layout | None, ...]:
        guide = Layout(3, FLOAT32)
        return Layout(inputs[0].channels, FLOAT32), guide, guide, *[None] * self.converts

    def apply(self, xp: ModuleType, *inputs: Any) -> tuple[Any, ...]:
        image, measured, tile, albedo, normal = inputs
        values, shape = image.astype(FLOAT32, order="C"), (*image.shape[:2], 3)
        broken = ~xp.isfinite(values)
        non_finite = int(broken[tile.keep].sum())
        if broken.any():
            values = _filled(xp, values, broken, measured.key)
        light = _light(xp, values, measured.key, self.gamma).clip(LEAST_LIGHT, MOST_LIGHT)

        def clipped(guide: Array, least: float, most: float) -> Array:
            return xp.nan_to_num(guide.astype(FLOAT32, order="C"), copy=False).clip(least, most)

        results = (
            xp.arcsinh(TOE * light) / STEEPNESS,
            xp.full(shape, NO_ALBEDO, FLOAT32)
            if albedo is None
            else xp.sqrt(clipped(albedo, 0, MOST_ALBEDO)),
            xp.zeros(shape, FLOAT32) if normal is None else clipped(normal, -1, 1),
        )
        return *results, *[lambda: non_finite] * self.converts


@dataclass(frozen=True)
class UndoExposure(ArrayOperation):
    """Turns levels back into the samples of `UNEXPOSED`, and blends the two in linear light.

    One that `converts` writes the caller's own type, in place of `Denormalise`.

    Beside an object the network leaves a faint glow on a black background. So a black pixel among
    eight black ones stays black, unless the network gives it more than `FAINT_SHARE`.
    """

    blend: float = 1.0
    gamma: float = 1.0
    converts: bool = False
    dtype: np.dtype = FLOAT32

    inputs = (IMAGE, UNEXPOSED, MEASUREMENTS)
    halo = 1
    scratch_bytes = 24

    def layouts(self, *inputs: Any) -> tuple[Layout, ...]:
        return (Layout(inputs[0].channels, self.dtype),)

    def apply(self, xp: ModuleType, *inputs: Any) -> tuple[Array]:
        levels, original, measured = inputs
        before = original.astype(FLOAT32, copy=False)
        with np.errstate(over="ignore", invalid="ignore"):
            light = xp.sinh(STEEPNESS * levels) / TOE
            ratio = _power(xp, light / MIDDLE_GRAY, 1 / self.gamma)
            # A light beyond the top level that the network has kept is true, such as the sun.
            is_sun = (light > MOST_LIGHT / 2) & (before > ratio * measured.key)
            is_black = reduce(and_, xp.moveaxis(before == 0, 2, 0))[..., None]
            is_glow = (light < FAINT_SHARE * MIDDLE_GRAY) & all_around(is_black, self.halo)
            after = xp.where(is_sun | is_glow | (not measured.varied), before, ratio * measured.key)
            after = ((1 - self.blend) * before + self.blend * after).clip(*limits_of(self.dtype))
        return (xp.where(xp.isfinite(before), after, before).astype(self.dtype, order="C"),)


def all_around(holds: Array, radius: int) -> Array:
    """Whether an (H, W, C) mask holds all over the square around each pixel."""
    for _ in range(2):
        padded = np.pad(holds, ((radius, radius), (0, 0), (0, 0)), "edge")
        rows = (padded[top : top + len(holds)] for top in range(2 * radius + 1))
        holds = reduce(and_, rows).swapaxes(0, 1)
    return holds


def _power(xp: ModuleType, values: Array, exponent: float) -> Array:
    return values if exponent == 1 else xp.copysign(xp.abs(values) ** exponent, values)


def _light(xp: ModuleType, values: Array, key: float, gamma: float) -> Array:
    with np.errstate(over="ignore"):
        return MIDDLE_GRAY * _power(xp, values / np.float32(key), gamma)


def _filled(xp: ModuleType, values: Array, broken: Array, key: float) -> Array:
    def window_sums(image: Array) -> Array:
        for _ in range(2):
            padded = xp.pad(image, ((FILL_RADIUS, FILL_RADIUS), (0, 0), (0, 0)))
            rows = (padded[top : top + len(image)] for top in range(2 * FILL_RADIUS + 1))
            image = reduce(xp.add, rows).swapaxes(0, 1)
        return image

    with np.errstate(over="ignore"):
        sums = window_sums(xp.where(broken, np.float32(0), values))
    counts = window_sums((~broken).astype(np.uint8))
    means = xp.where(counts > 0, sums / xp.maximum(counts, 1), np.float32(key))
    return xp.where(broken, means, values)
