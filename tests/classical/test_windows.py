"""`median` and `wiener` against SciPy."""

import numpy as np
import pytest
from classical_support import (
    CONTAINERS,
    assert_equals,
    containers,
    each_channel,
    on_each_backend,
    photo,
    random_bytes,
    run,
    with_noise,
)
from scipy import ndimage, signal

from denoise import DenoiseWarning, estimate_noise, filters

pytestmark = on_each_backend


def scipy_median(image, size):
    return ndimage.median_filter(image, size, axes=(0, 1))


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("container", CONTAINERS)
def test_median_is_exact_in_any_range(backend, container, size):
    image = containers(19, 47, 3)[container]
    found = run(backend, filters.Median(size), image)
    assert found.dtype == image.dtype
    assert np.array_equal(found, scipy_median(image, size))


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("shape", [(1, 1), (2, 1, 3), (1, 7), (70, 300)])
def test_median_of_any_shape(backend, shape, size):
    image = random_bytes(*shape)
    assert np.array_equal(run(backend, filters.Median(size), image), scipy_median(image, size))


@pytest.mark.parametrize(("dtype", "unit"), [(np.uint8, 1), (np.float32, 1e-9), (np.float64, 1e40)])
def test_a_threshold_replaces_only_outliers(backend, dtype, unit):
    levels = random_bytes(20, 20, 3) // 16 + 100
    levels[5, 5, 0], levels[12, 0, 2] = 255, 0
    image = (levels * float(unit)).astype(dtype)
    found = run(backend, filters.Median(threshold=30 * unit), image)
    assert np.argwhere(found != image).tolist() == [[5, 5, 0], [12, 0, 2]]
    assert np.array_equal(found[found != image], scipy_median(image, 3)[found != image])


def test_median_leaves_nan_where_it_is(backend):
    image = containers(12, 12)["float64 on a pedestal"]
    expected = scipy_median(image, 3)
    image[2, 2] = np.nan
    with pytest.warns(DenoiseWarning):
        found = run(backend, filters.Median(), image)
    assert np.argwhere(np.isnan(found)).tolist() == [[2, 2]]
    assert np.array_equal(found[4:], expected[4:])


def scipy_wiener(image, size, sigma):
    """With a reflected border, and in units where SciPy's mean of squares keeps its digits."""
    middle = np.median(image.astype(np.float64))

    def plane_wiener(plane):
        padded = np.pad((plane - middle) / sigma, size, "symmetric")
        return signal.wiener(padded, size, noise=1)[size:-size, size:-size] * sigma + middle

    return each_channel(plane_wiener, image)


@pytest.mark.parametrize("container", CONTAINERS)
def test_wiener_in_any_range(backend, container):
    image = containers(19, 47, 3)[container]
    sigma = float(np.subtract(*np.quantile(image.astype(float), [0.6, 0.35])))
    found = run(backend, filters.Wiener(3, sigma=sigma), image)
    assert_equals(found, scipy_wiener(image, 3, sigma), image)


@pytest.mark.parametrize("size", [3, 31])
def test_wiener_with_faint_noise_beside_a_strong_edge(backend, size):
    image = with_noise(np.repeat([[0.0, 1.0]] * 40, 40, axis=1), 3e-4).astype(np.float32)
    found = run(backend, filters.Wiener(size, sigma=3e-4), image)
    assert_equals(found, scipy_wiener(image, size, 3e-4), image)


def test_wiener_estimates_the_noise(backend):
    image = with_noise(photo(48, 48), 20)
    found = run(backend, filters.Wiener(), image)
    assert_equals(found, scipy_wiener(image, 3, estimate_noise(image)), image)
