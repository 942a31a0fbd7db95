"""Pictures and comparisons that the tests of the classical filters share."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from denoise import Pipeline

SAMPLES = Path(__file__).parents[2] / "samples"


def run(backend, step, image, **options):
    return Pipeline([step], backend)(image, 2 if image.ndim == 3 else None, **options)


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@cache
def sample(name):
    with Image.open(SAMPLES / f"{name}.png") as image:
        return np.asarray(image)


def photo(height, width):
    """A crop with edges, texture and smooth areas."""
    return sample("coffee_clean")[120 : 120 + height, 240 - width // 2 :][:, :width]


def with_noise(clean, sigma):
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def each_channel(function, image):
    """A 2-D reference filter, in float64."""
    values = np.atleast_3d(image).astype(np.float64)
    planes = [function(values[..., channel]) for channel in range(values.shape[2])]
    return np.stack(planes, axis=2).reshape(image.shape)


def assert_equals(found, expected, image):
    """Within a level for integers, and within 1e-4 of the image's range for 16 bits and floats."""
    tolerance = 1e-4 * np.ptp(image.astype(np.float64))
    if found.dtype.kind != "f":
        limits = np.iinfo(found.dtype)
        expected, tolerance = expected.clip(limits.min, limits.max), max(tolerance, 1)
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance


def containers(*shape):
    """The same noise in every kind of range, by name."""
    unit = np.random.default_rng(shape).random(shape)
    hot = unit.copy()
    hot[shape[0] // 2, shape[1] // 2] = 1e7
    return {
        "uint8": random_bytes(*shape),
        "uint16": (unit * 65535).astype(np.uint16),
        "signed": (unit * 4000 - 3000).astype(np.int16),
        "int32 on a pedestal": (unit * 1e5 + 2e9).astype(np.int32),
        "float32 on a pedestal": (unit + 60).astype(np.float32),
        "float64 on a pedestal": unit + 1e9,
        "tiny": (unit * 1e-20).astype(np.float32),
        "huge": unit * -1e200,
        "hdr": np.exp(20 * unit).astype(np.float32),
        "hot pixel": hot.astype(np.float32),
    }


CONTAINERS = list(containers(2, 2))

# These kernels have one source for every card, so one emulated card is enough.
on_each_backend = pytest.mark.parametrize(
    "backend",
    [
        "cpu",
        "emulated-mma",
        "software-vulkan",
        *(
            pytest.param(f"gpu-{path}", marks=pytest.mark.gpu)
            for path in ("wgmma", "mma", "mma-sm75", "vulkan")
        ),
    ],
    indirect=True,
)
