"""The result must not depend on the numbers' type, offset or scale."""

from functools import partial

import numpy as np
import pytest
from scenes import gain, noisy, photo, rms, shapes, to_bytes

import denoise as package
from denoise import DenoiseWarning, statistics
from denoise.arrays import parse_channels

CLEAN = shapes()
COUNTS = np.rint(noisy(CLEAN) * 4095)  # 12 bits


@pytest.fixture
def denoise(device):
    return partial(package.denoise, device=device)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        (np.uint16, 1, 0),
        (np.uint16, 16, 0),
        (np.uint16, 1, 30_000),
        (">u2", 1, 0),
        (np.int16, 1, -2048),
        (np.int32, 1, -2e9),
        (np.uint32, 1000, 4e9),
        (np.int64, 1, 1e15),
        (np.float32, 1e-9 / 4095, 0),
        (np.float32, 1e9, 0),
        (np.float32, 1e34, 0),
        (">f4", 1, -5000),
        (np.float64, 1e-300, 0),
        (np.float64, 1e300, 0),
        (np.float64, 1e-6, 1e3),
    ],
)
def test_container_does_not_matter(denoise, dtype, scale, offset):
    image = (COUNTS * scale + offset).astype(dtype)
    result = denoise(image)
    assert result.dtype == image.dtype
    # An integer's rounding, and fp16's on a GPU: together a quarter of an 8-bit level.
    np.testing.assert_allclose((result.astype(np.float64) - offset) / scale, denoise(COUNTS), 0, 4)


@pytest.mark.parametrize("dtype", [np.uint16, np.float16, np.float32])
def test_wider_types_do_as_well_as_bytes(denoise, dtype):
    clean, image = photo() * 255, to_bytes(noisy(photo(), 0.06))
    as_bytes = gain(clean, image, denoise(image, dtype=np.float32))
    assert as_bytes > 6
    assert gain(clean, image, denoise(image.astype(dtype), dtype=np.float32)) > as_bytes - 0.3


def test_results_stay_within_a_clipped_range(denoise):
    image = noisy(photo() * 1.4 - 0.1, 0.1).clip(0, 1).astype(np.float32)
    result = denoise(image)
    assert 0 <= result.min() < result.max() <= 1


def test_faint_noise_on_a_pedestal_leaves_no_bands(denoise):
    clean = 30_000 + 40 * CLEAN[..., 0]
    image = np.rint(noisy(clean, 4)).astype(np.uint16)
    assert gain(clean, image, denoise(image)) > 12


@pytest.mark.parametrize(
    ("dtype", "fill"), [(np.uint16, 0), (np.uint16, 65535), (np.float32, -9999)]
)
def test_fill_value_around_the_data_stays_and_does_not_set_the_range(denoise, dtype, fill):
    clean = 30_000 + 40 * CLEAN[..., 0]
    image = np.rint(noisy(clean, 4)).astype(dtype)
    image[:, :20] = fill
    result = denoise(image)
    assert (result[:, :20] == fill).all()
    assert gain(clean[:, 20:], image[:, 20:], result[:, 20:]) > 12


def test_background_subtracted_data_keeps_its_negatives_and_mean(denoise):
    clean = CLEAN[..., 1] - CLEAN[..., 1].mean()
    image = noisy(clean, 0.1).astype(np.float32)
    result = denoise(image)
    assert gain(clean, image, result) > 12
    assert abs(result.mean() - image.mean()) < 0.05 * 0.1


def test_few_photons_keep_their_mean(denoise):
    rate = 8 * (shapes(128, 192)[..., 0] - 0.15)
    counts = np.random.default_rng(0).poisson(rate).astype(np.uint16)
    result = denoise(counts, dtype=np.float32)
    assert gain(rate, counts, result) > 12
    assert result.mean() == pytest.approx(counts.mean(), rel=0.01)
    whole = denoise(counts)
    assert whole.mean() == pytest.approx(counts.mean(), rel=0.01)
    assert np.abs(whole - result).max() < 1


@pytest.mark.parametrize("quality", ["fast", "balanced"])
@pytest.mark.parametrize("rate", [0.15, 0.4, 1])
@pytest.mark.parametrize(("dtype", "scale"), [(np.int32, 1), (np.float32, 1e-3)])
def test_sparse_photons_are_neither_removed_nor_rounded_away(denoise, quality, rate, dtype, scale):
    counts = (np.random.default_rng(0).poisson(rate, (128, 128)) * scale).astype(dtype)
    assert denoise(counts, quality).mean() == pytest.approx(counts.mean(), rel=0.01)
    assert gain(rate * scale, counts, denoise(counts, quality, dtype=np.float32)) > 15


def test_nan_and_infinity_stay_put_and_are_counted(denoise):
    image = noisy(CLEAN).astype(np.float32)
    image[:5] = np.nan
    image[30, 40, 1], image[40, 50], image[50, 60, 0] = np.nan, np.inf, -np.inf
    bad = ~np.isfinite(image)
    with pytest.warns(DenoiseWarning, match=f"{bad.sum():,} samples"):
        result = denoise(image)
    np.testing.assert_array_equal(result[bad], image[bad])
    assert gain(CLEAN[~bad], image[~bad], result[~bad]) > 12


def test_nothing_but_nan(denoise):
    with pytest.warns(DenoiseWarning, match="20 samples"):
        assert np.isnan(denoise(np.full((4, 5), np.nan))).all()


@pytest.mark.parametrize("extreme", [1e3, 1e9, -3e38])
def test_one_extreme_pixel_changes_nothing_else(denoise, extreme):
    image = noisy(CLEAN).astype(np.float32)
    expected = denoise(image)
    image[20, 50] = expected[20, 50] = extreme
    change = np.abs(denoise(image) - expected)
    # Its neighbours lose the vote of the value that was there: a small share of the noise.
    assert change.max() < 0.04 / 4
    change[18:23, 48:53] = 0
    assert change.max() < 1 / 255


def test_dim_part_of_an_hdr_picture_is_denoised_with_no_halo(denoise):
    clean = 2 * CLEAN
    bright = np.zeros(clean.shape, bool)
    bright[40:56, 60:80] = True
    clean[bright] = 5e5
    image = noisy(clean, 0.08).astype(np.float32)
    result = denoise(image)
    beside = np.s_[36:60, 56:84]
    assert gain(clean[~bright], image[~bright], result[~bright]) > 10
    assert rms((result - clean)[beside][~bright[beside]]) < 0.08
    np.testing.assert_allclose(result[bright], 5e5, 0.01)


def test_stars_keep_their_flux_and_none_is_invented(denoise):
    sky, sigma = 0.002, 1e-4
    y, x = np.mgrid[:96, :96]
    distances = [np.hypot(y - top, x - left) for top in (16, 48, 80) for left in (16, 48, 80)]
    peaks = np.geomspace(5e-4, 0.9, 9)
    clean = sky + sum(p * np.exp(-(d**2) / 4.5) for p, d in zip(peaks, distances, strict=True))
    image = noisy(clean, sigma).astype(np.float32)
    result = denoise(image)

    empty = np.min(distances, axis=0) > 9
    assert rms(result[empty] - sky) < sigma / 5
    assert result[empty].max() < sky + sigma
    for peak, distance in zip(peaks, distances, strict=True):
        assert result[distance == 0] - sky > peak / 2
    for distance in distances[3:]:
        near = distance <= 5
        assert (result[near] - sky).sum() == pytest.approx((image[near] - sky).sum(), rel=0.01)


def test_sparse_data_that_the_sample_misses_is_still_measured(denoise):
    image = np.zeros((16, 2000), np.float32)
    image[:, 20:60] = noisy(np.full((16, 40), 5e-6), 5e-7)
    inside = np.s_[:, 22:58]
    assert gain(5e-6, image[inside], denoise(image)[inside]) > 6


def test_sparse_data_gives_the_noise_floor_that_it_would_alone():
    image = np.zeros((16, 2000, 1), np.float32)
    image[:, 20:60, 0] = noisy(np.full((16, 40), 5e-6), 5e-7)
    gray = parse_channels("L", 1)
    [found] = statistics.of_image(image, gray, None, needs_sample=False)
    [for_blocks] = statistics.for_blocks(statistics.take_sample(image), image, gray, None)
    alone = found.measure().of_array(image[:, 20:60], None)
    assert found.measurements.fine_noise == alone.fine_noise > 1
    assert for_blocks.measurements == found.measurements


@pytest.mark.parametrize("convert", [to_bytes, np.float32])
def test_gray_as_rgb_is_gray(denoise, convert):
    gray = convert(noisy(CLEAN[..., 0]))
    result = denoise(np.dstack([gray] * 3))
    assert (result == result[..., :1]).all()
    np.testing.assert_allclose(result[..., 0], denoise(gray), 0, 0 if convert is to_bytes else 2e-3)


def test_channels_that_are_not_colour_are_denoised_apart(denoise):
    stack = np.dstack([noisy(CLEAN[..., c % 3], seed=c) * 50**c for c in range(5)])
    result = denoise(stack)
    for channel in range(5):
        np.testing.assert_array_equal(result[..., channel], denoise(stack[..., channel]))
    np.testing.assert_array_equal(denoise(stack[..., :3], channels="LLL"), result[..., :3])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("colours", [1, 3])
def test_colour_under_alpha_zero_has_no_influence(denoise, dtype, colours):
    rng = np.random.default_rng(0)
    alpha = rng.integers(1, 256, CLEAN.shape[:2])
    alpha[10:40, 30:70] = 0
    hidden = alpha == 0
    black = np.dstack([to_bytes(noisy(CLEAN))[..., :colours], alpha]).astype(dtype)
    black[hidden] = 0
    garbage = black.copy()
    garbage[hidden, :-1] = rng.integers(0, np.iinfo(dtype).max, (hidden.sum(), colours))

    result = denoise(garbage)
    np.testing.assert_array_equal(result[~hidden], denoise(black)[~hidden])
    np.testing.assert_array_equal(result[hidden], garbage[hidden])
    np.testing.assert_array_equal(result[..., -1], alpha)
    assert gain(255 * CLEAN[~hidden, :colours], black[~hidden, :-1], result[~hidden, :-1]) > 10
