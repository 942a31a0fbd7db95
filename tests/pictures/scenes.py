"""Pictures for the tests to denoise, and how to score the results."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

SAMPLES = Path(__file__).parents[2] / "samples"


def photo(height=96, width=128):
    """A clean RGB crop, as floats in 0..1."""
    with Image.open(SAMPLES / "coffee_clean.png") as picture:
        return np.asarray(picture)[60 : 60 + height, 120 : 120 + width] / 255


def shapes(height=64, width=96):
    """Smooth RGB shading with a disc and a bar, well inside 0..1."""
    y, x = np.mgrid[:height, :width]
    scene = np.dstack([0.3 + 0.3 * x / width, 0.35 + 0.25 * y / height, 0.5 + 0.1 * np.sin(x / 9)])
    scene[np.hypot(y - height / 2, x - width / 3) < height / 4] = (0.75, 0.3, 0.25)
    scene[height // 4 : height // 2, width * 2 // 3 : width - 8] = (0.2, 0.25, 0.7)
    return scene


def noisy(clean, sigma=0.04, seed=0):
    return clean + np.random.default_rng(seed).normal(0, sigma, np.shape(clean))


def grainy(clean, width):
    """With grain that all channels share, blurred by `width` pixels."""
    grain = gaussian_filter(np.random.default_rng(0).normal(size=clean.shape[:2]), width)
    return clean + 0.08 * grain[..., None] / grain.std()


def to_bytes(values):
    return np.rint(255 * np.clip(values, 0, 1)).astype(np.uint8)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=np.float64)))


def gain(clean, before, after):
    """In dB, how much closer to `clean` the result is than the input."""
    clean = np.asarray(clean, np.float64)
    return 20 * np.log10(rms(before - clean) / rms(after - clean))
