"""Remake the pictures in `samples/`. Needs scikit-image and SciPy, from the `test` extra."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
Pair = tuple[np.ndarray, np.ndarray]


def rounded(values: np.ndarray, dtype: type[np.integer]) -> np.ndarray:
    return np.clip(np.rint(values), 0, np.iinfo(dtype).max).astype(dtype)


def counts(points: np.ndarray, size: int) -> np.ndarray:
    """How many of the (row, column) points fall in each pixel."""
    return np.histogramdd(points, bins=size, range=[(0, size)] * 2)[0]


def coffee(rng: np.random.Generator) -> Pair:
    """A photo with shot and read noise from a Bayer sensor, spread by demosaicing."""
    clean = data.coffee()[8:344, 72:520]
    light = (clean / 255) ** 2.2
    full_well, read_noise = 150, 0.7  # electrons
    electrons = rng.poisson(light * full_well) + rng.normal(0, read_noise, light.shape)
    noise = electrons / full_well - light
    mosaic = np.zeros(light.shape)
    mosaic[::2, ::2, 0] = mosaic[::2, 1::2, 1] = mosaic[1::2, ::2, 1] = mosaic[1::2, 1::2, 2] = 1
    sparse = np.outer([1, 2, 1], [1, 2, 1]) / 4
    dense = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    for channel, weights in enumerate((sparse, dense, sparse)):
        sensed = noise[..., channel] * mosaic[..., channel]
        light[..., channel] += ndimage.convolve(sensed, weights, mode="mirror")
    return clean, rounded(255 * np.clip(light, 0, 1) ** (1 / 2.2), np.uint8)


def cells(rng: np.random.Generator, size: int = 384) -> Pair:
    """Fluorescent nuclei, filaments and vesicles, at 40 photons in the brightest pixel."""
    y, x = np.mgrid[:size, :size]
    chromatin = 1 + 3 * ndimage.gaussian_filter(rng.normal(size=(size, size)), 3)
    dye = np.zeros((size, size))
    for centre in np.array([(90, 100), (130, 290), (290, 180)]):
        radius = np.hypot((y - centre[0]) / rng.uniform(24, 30), (x - centre[1]) / 36)
        dye += 0.5 * chromatin * (radius < 1) + 0.12 * np.exp(-((radius / 2.6) ** 4))
        for heading in rng.uniform(0, 2 * np.pi, 26):
            angles = heading + np.cumsum(rng.normal(0, 0.025, rng.integers(280, 520)))
            steps = 0.25 * np.stack([np.sin(angles), np.cos(angles)], axis=1)
            path = (centre + np.cumsum(steps, axis=0))[130:]  # starts outside the nucleus
            dye += 0.2 * counts(path, size)
        vesicles = rng.normal(centre, 45, (35, 2))
        dye += 6 * counts(vesicles, size)
    glow = ndimage.gaussian_filter(dye, 1.3)
    photons = 1 + 39 * glow / glow.max()
    counted = rng.poisson(photons) + rng.normal(0, 0.7, photons.shape)
    gain, offset = 5, 8
    return rounded(offset + gain * photons, np.uint8), rounded(offset + gain * counted, np.uint8)


def stars(rng: np.random.Generator, size: int = 384) -> Pair:
    """An unstretched 16-bit exposure: a faint nebula and stars far brighter than the sky."""
    y, x = np.mgrid[:size, :size]
    wisps = sum(
        scale**1.7 * ndimage.gaussian_filter(rng.normal(size=(size, size)), scale)
        for scale in (3, 8, 24)
    )
    cloud = np.exp(-(np.hypot(y - 200, 0.7 * (x - 180)) ** 2) / 80**2)
    electrons = 400 + 110 * cloud * np.exp(0.6 * wisps / np.std(wisps))
    for peak in np.minimum(40 * (1 + rng.pareto(0.75, 160)), 50_000):
        row, column = rng.uniform(0, size, 2)
        electrons += peak * (1 + ((y - row) ** 2 + (x - column) ** 2) / 2.8**2) ** -3  # Moffat
    counted = rng.poisson(electrons) + rng.normal(0, 8, electrons.shape)
    bias = 1000
    return rounded(bias + electrons, np.uint16), rounded(bias + counted, np.uint16)


def main() -> None:
    for scene in (coffee, cells, stars):
        for kind, pixels in zip(("clean", "noisy"), scene(np.random.default_rng(1)), strict=True):
            Image.fromarray(pixels).save(SAMPLES / f"{scene.__name__}_{kind}.png", optimize=True)


if __name__ == "__main__":
    main()
