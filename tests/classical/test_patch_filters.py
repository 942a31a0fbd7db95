"""`dct` and `nlm` against their definitions, written out plainly in float64."""

from itertools import product

import numpy as np
import pytest
from classical_support import as_bytes, on_each_backend, photo, run, with_noise
from scipy import fft, ndimage
from skimage.restoration import denoise_nl_means

from denoise import filters
from denoise.graph.patches import DCT_NOISE_POWERS, DCT_THRESHOLDS, NonLocalMeans
from denoise.metrics import psnr

SIGMA = 20
both_filters = pytest.mark.parametrize(
    "step", [filters.DCT(sigma=SIGMA), filters.NLM(search=5, sigma=SIGMA)], ids=["dct", "nlm"]
)


def in_opponents(function, image):
    planes = fft.dct(np.atleast_3d(image).astype(float), norm="ortho", axis=2)
    return fft.idct(function(planes), norm="ortho", axis=2).reshape(image.shape)


def plain_dct(planes):
    thresholds, powers = (
        np.moveaxis(table, 0, 2)[..., : planes.shape[2]]
        for table in (DCT_THRESHOLDS, DCT_NOISE_POWERS)
    )

    def one_pass(pilot, gains_of):
        noisy, pilot = (
            np.pad(x / SIGMA, [(7, 7), (7, 7), (0, 0)], "symmetric") for x in (planes, pilot)
        )
        total = np.zeros_like(noisy)
        for y, x in product(range(len(noisy) - 7), range(noisy.shape[1] - 7)):
            patch = np.s_[y : y + 8, x : x + 8]
            own, guide = (
                fft.dctn(each[patch], norm="ortho", axes=(0, 1)) for each in (noisy, pilot)
            )
            total[patch] += fft.idctn(own * gains_of(guide), norm="ortho", axes=(0, 1))
        return total[7:-7, 7:-7] * SIGMA / 64

    pilot = one_pass(planes, lambda guide: np.abs(guide) >= thresholds)
    return one_pass(pilot, lambda guide: 1 - powers / (guide**2 + powers + 1e-30))


def unclipped(values):
    values = values.clip(0, 255)
    push = np.exp(-2.33 * values / SIGMA) - np.exp(-2.33 * (255 - values) / SIGMA)
    return (values - SIGMA * push).clip(0, 255)


def plain_nlm(planes, operation):
    likeness, halo = operation.likeness(planes.shape[2]), operation.halo
    padded = np.pad(planes, [(halo, halo), (halo, halo), (0, 0)], "symmetric")
    sums = total = 0
    for shift in product(range(-(operation.search // 2), operation.search // 2 + 1), repeat=2):
        other = np.roll(padded, shift, (0, 1))
        squares = np.square((other - padded) * likeness.gains).sum(axis=2)
        distances = ndimage.correlate(squares, np.outer(operation.taper, operation.taper))
        weights = np.minimum(2 ** (likeness.allowance - distances), 1)
        weights = ndimage.correlate(weights, np.ones((3, 3)))[..., None]
        sums, total = sums + weights * other, total + weights
    return (sums / total)[halo:-halo, halo:-halo]


def noisy_photo(shape, dtype):
    clean = photo(*shape[:2])
    return as_bytes(with_noise(clean if len(shape) == 3 else clean[..., 1], SIGMA)).astype(dtype)


@on_each_backend
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((67, 13, 3), np.uint8),
        ((9, 70, 3), np.float32),
        ((5, 200), np.uint8),
        ((1, 1, 3), np.uint8),
        ((2, 3), np.float32),
    ],
)
def test_dct_follows_its_definition(backend, shape, dtype):
    image = noisy_photo(shape, dtype)
    found = run(backend, filters.DCT(sigma=SIGMA), image, dtype=np.float32)
    expected = in_opponents(plain_dct, image)
    finish = unclipped if dtype == np.uint8 else np.asarray
    # Rounding can tip a coefficient over its threshold, which shows in a few pixels.
    assert (finish(expected - 0.5) <= found).all()
    assert (found <= finish(expected + 0.5)).all()
    assert np.abs(found - finish(expected)).mean() < 0.03


@on_each_backend
@pytest.mark.parametrize(
    ("shape", "dtype", "patch", "search"),
    [
        ((23, 43, 3), np.uint8, 5, 13),
        ((23, 43), np.float32, 5, 5),
        ((1, 2, 3), np.float32, 5, 5),
        ((18, 35, 3), np.float32, 7, 3),
        ((13, 6, 3), np.uint8, 3, 31),
    ],
)
def test_nlm_follows_its_definition(backend, shape, dtype, patch, search):
    image, operation = noisy_photo(shape, dtype), NonLocalMeans(SIGMA, patch, search)
    found = run(backend, filters.NLM(patch, search, sigma=SIGMA), image, dtype=np.float32)
    expected = in_opponents(lambda planes: plain_nlm(planes, operation), image)
    assert np.abs(found - expected).max() < 0.2


@pytest.mark.parametrize("shape", [(128, 128, 3), (128, 128)])
@pytest.mark.parametrize("sigma", [10, 25, 50])
def test_nlm_is_no_worse_than_scikit_images_at_its_best(real_backend, sigma, shape):
    clean = photo(128, 128) if len(shape) == 3 else photo(128, 128)[..., 1]
    noisy = with_noise(clean, sigma)
    axis = 2 if len(shape) == 3 else None
    peer = max(
        psnr(
            clean,
            as_bytes(denoise_nl_means(noisy, 5, 6, h * sigma, sigma=sigma, channel_axis=axis)),
        )
        for h in (0.4, 0.5, 0.6, 0.7, 0.8, 1.0)
    )
    assert psnr(clean, as_bytes(run(real_backend, filters.NLM(sigma=sigma), noisy))) >= peer


@on_each_backend
@both_filters
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_gray_stored_as_rgb_gives_the_gray_result(backend, step, dtype):
    gray = noisy_photo((16, 70), dtype)
    found = run(backend, step, np.dstack([gray] * 3))
    assert np.array_equal(found, np.dstack([run(backend, step, gray)] * 3))


@on_each_backend
@both_filters
def test_flat_stays_flat(backend, step):
    image = np.full((12, 12, 3), (3, 250, 90), np.uint8)
    assert np.array_equal(run(backend, type(step)(), image), image)
    assert np.array_equal(run(backend, step, image.astype(np.uint16)), image)
    # Told of such noise in 8 bits, dct takes a mean of 3 for clipped black.
    image[..., :2] = (0, 255) if isinstance(step, filters.DCT) else (3, 250)
    assert np.array_equal(run(backend, step, image), image)


@on_each_backend
@both_filters
@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (1e12, -1e15), (1, 1e9)])
def test_the_container_does_not_matter(backend, step, gain, offset):
    image = noisy_photo((16, 16, 3), np.float64)
    scaled = type(step)(**vars(step) | {"sigma": SIGMA * gain})
    found = (run(backend, scaled, image * gain + offset) - offset) / gain
    assert np.abs(found - run(backend, step, image)).max() < 0.5


@on_each_backend
@both_filters
def test_faint_noise_goes_from_both_sides_of_a_huge_edge(backend, step):
    clean = np.repeat([[0.0, 1e6]] * 16, 32, axis=1)
    errors = run(backend, step, with_noise(clean, SIGMA).astype(np.float32)) - clean
    assert max(errors[:, :16].std(), errors[:, -16:].std()) < SIGMA / 3
    assert np.abs(errors).max() < 5 * SIGMA


@on_each_backend
@both_filters
def test_extreme_values_stay_finite_and_local(backend, step):
    image = noisy_photo((48, 32, 3), np.float32)
    expected = run(backend, step, image)
    image[:2, :2], image[2, :2] = 1e30, -1e30
    found = run(backend, step, image)
    assert np.isfinite(found).all()
    assert np.abs(found - expected)[20:].max() < 0.5


@on_each_backend
def test_dct_undoes_the_push_of_clipped_noise(backend):
    clean = np.repeat([8.0, 247.0], 32) * np.ones((32, 1))
    found = run(backend, filters.DCT(sigma=20), as_bytes(with_noise(clean, 20)))
    # Clipping has moved both means by 4.6 levels.
    np.testing.assert_allclose([found[:, :24].mean(), found[:, 40:].mean()], [8, 247], 0, 1.5)
