"""`convolve` and `gaussian` against SciPy."""

import numpy as np
import pytest
from classical_support import (
    CONTAINERS,
    assert_equals,
    containers,
    each_channel,
    on_each_backend,
    random_bytes,
    run,
)
from scipy import ndimage

from denoise import InputError, filters
from denoise.filters.convolve import MODES


def make_kernel(rows, columns, separable=False, total=1.0):
    rng = np.random.default_rng([rows, columns])
    kernel = rng.random((rows, columns)) - 0.2
    if separable:
        kernel = np.outer(kernel[:, 0], kernel[0])
    return kernel * (total / kernel.sum())


def check(backend, image, kernel, mode="reflect", **options):
    expected = each_channel(lambda plane: ndimage.convolve(plane, kernel, mode=mode), image)
    assert_equals(run(backend, filters.Convolve(kernel, mode), image, **options), expected, image)


both_kinds = pytest.mark.parametrize("separable", [False, True], ids=["general", "separable"])


@on_each_backend
@both_kinds
@pytest.mark.parametrize(
    "size", [(1, 1), (3, 3), (2, 4), (1, 9), (18, 1), (15, 15), (35, 6), (4, 63)]
)
def test_kernel_sizes(backend, size, separable):
    check(backend, random_bytes(67, 45, 3), make_kernel(*size, separable))


@on_each_backend
@both_kinds
@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 3), (np.float32, 1)])
def test_the_largest_kernel(backend, dtype, channels, separable):
    check(backend, random_bytes(33, 40, channels).astype(dtype), make_kernel(63, 63, separable))


def test_the_largest_kernel_on_a_bright_plateau(real_backend):
    image = np.zeros((200, 200), np.float32)
    image[40:160, 40:160] = 0.999
    check(real_backend, image, np.abs(make_kernel(63, 63, total=0.99)))


@on_each_backend
@both_kinds
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(20, 131), (1, 1), (3, 2, 3)])
def test_border_modes(backend, shape, mode, separable):
    check(backend, random_bytes(*shape), make_kernel(7, 6, separable), mode)


@on_each_backend
@both_kinds
@pytest.mark.parametrize("container", CONTAINERS)
def test_any_range(backend, container, separable):
    check(backend, containers(24, 30, 3)[container], make_kernel(5, 3, separable))


@on_each_backend
@pytest.mark.parametrize("container", ["uint8", "float64 on a pedestal", "signed"])
@pytest.mark.parametrize(
    "kernel",
    [
        [[1, 0, -1], [2, 0, -2], [1, 0, -1]],
        [[0, -3, 0], [-3, 13, -3], [0, -3, 0]],
        [[0.5, 2], [1, 0]],
        [[0]],
    ],
    ids=["sobel", "sharpen", "brighten", "zero"],
)
def test_kernels_that_do_not_average(backend, kernel, container):
    image = containers(20, 20)[container]
    check(backend, image, np.array(kernel))
    check(backend, image, np.array(kernel), dtype=np.float64)


@on_each_backend
def test_constant_mode_means_zero_in_the_images_units(backend):
    image, kernel = containers(20, 20)["float64 on a pedestal"], make_kernel(3, 3)
    expected = ndimage.convolve(image, kernel, mode="constant")
    found = run(backend, filters.Convolve(kernel, "constant"), image)
    assert_equals(found[1:-1, 1:-1], expected[1:-1, 1:-1], image)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@on_each_backend
@both_kinds
def test_an_extreme_pixel_spoils_nothing_beyond_the_kernel(backend, separable):
    image, kernel = containers(30, 30)["float32 on a pedestal"], make_kernel(3, 3, separable)
    expected = ndimage.convolve(image.astype(float), kernel)
    spoilt = image.copy()
    spoilt[1, 1] = 1e25
    assert_equals(run(backend, filters.Convolve(kernel), spoilt)[3:], expected[3:], image)


@on_each_backend
@pytest.mark.parametrize("container", ["uint8", "uint16"])
@pytest.mark.parametrize(
    ("sigma", "mode"),
    [(0, "reflect"), (0.13, "wrap"), (0.8, "mirror"), (3, "reflect"), (13, "nearest")],
)
def test_gaussian(backend, sigma, mode, container):
    image = containers(40, 50, 3)[container]
    expected = each_channel(lambda plane: ndimage.gaussian_filter(plane, sigma, mode=mode), image)
    assert_equals(run(backend, filters.Gaussian(sigma, mode), image), expected, image)


def test_the_widest_gaussian(real_backend):
    image = np.cumsum(random_bytes(300, 500), axis=1, dtype=np.float32)
    expected = ndimage.gaussian_filter(image.astype(float), 100)
    assert_equals(run(real_backend, filters.Gaussian(100), image), expected, image)


def test_a_kernel_from_a_file(tmp_path):
    kernel, image = make_kernel(3, 5), random_bytes(9, 9)
    np.save(tmp_path / "kernel.npy", np.asfortranarray(kernel.astype(">f8")))
    step = filters.parse(f"convolve:kernel={tmp_path / 'kernel.npy'}")
    assert np.array_equal(run("cpu", step, image), run("cpu", filters.Convolve(kernel), image))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (np.ones(3), "2-D"),
        (np.ones((64, 3)), "63x63"),
        (np.ones((0, 3)), "1x1"),
        ([[np.nan]], "finite"),
        ([[1j]], "real"),
        ([[1], [1, 2]], "array"),
        ("missing.npy", "missing.npy"),
        (__file__, ".npy file"),
    ],
)
def test_bad_kernels(kernel, message):
    with pytest.raises(InputError, match=message):
        filters.Convolve(kernel)
