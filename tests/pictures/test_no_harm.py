"""What is not noise comes back as it went in, and the controls do what they say."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scenes import gain, grainy, noisy, photo, rms, shapes, to_bytes

import denoise as package
from denoise.filters.neural import QUALITIES
from denoise.metrics import psnr


@pytest.fixture(params=QUALITIES)
def denoise(request, device):
    return partial(package.denoise, quality=request.param, device=device)


def screenshot():
    page = Image.new("RGB", (128, 80), "white")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 127, 14), fill=(40, 60, 110))
    draw.text((4, 2), "File  Edit  View", fill="white")
    draw.multiline_text((4, 20), "The quick brown fox\njumps over 13 lazy dogs.", fill="black")
    for left in range(4, 124, 6):
        draw.line((left, 54, left, 76), fill=(200, 30, 30))
    return np.asarray(page)


@pytest.mark.parametrize(
    "make",
    [lambda: to_bytes(photo()), lambda: to_bytes(shapes()), screenshot],
    ids=["photo", "drawing", "screenshot"],
)
def test_clean_picture_comes_back(denoise, make):
    clean = make()
    assert psnr(clean, denoise(clean)) >= 45


@pytest.mark.parametrize(
    "colour", [(0, 0, 0), (255, 255, 255), (9, 6, 14), (255, 0, 0), (60, 140, 220)], ids=str
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_flat_stays_flat(denoise, colour, dtype):
    flat = np.full((37, 53, 3), colour, dtype)
    np.testing.assert_array_equal(denoise(flat), flat)


def test_one_pixel_is_unchanged(denoise):
    assert denoise(np.uint8([[[9, 200, 77]]])).tolist() == [[[9, 200, 77]]]


@pytest.mark.parametrize("sigma", [0.02, 0.06])
def test_means_hold(denoise, sigma):
    image = to_bytes(noisy(shapes(96, 128), sigma))
    np.testing.assert_allclose(denoise(image).mean((0, 1)), image.mean((0, 1)), 0, 0.5)


@pytest.mark.parametrize("sigma", [0.02, 0.06])
def test_no_grid_appears(denoise, sigma):
    clean = shapes(192, 256)  # on fewer pixels, leftover noise alone sets the phases apart
    result = denoise(to_bytes(noisy(clean, sigma)), dtype=np.float32)
    by_phase = (result - 255 * clean).reshape(-1, 2, 128, 2, 3).mean((0, 2))
    assert np.ptp(by_phase, axis=(0, 1)).max() < 0.25


def test_clipped_shadows_get_no_cast(denoise):
    result = denoise(to_bytes(noisy(np.full((64, 64, 3), 0.03), 0.05)), dtype=np.float32)
    assert np.ptp(result.mean((0, 1))) < 1


@pytest.mark.parametrize("size", [(64, 96), (61, 93)], ids=str)
def test_borders_are_nearly_as_good_as_the_middle(denoise, size):
    # One draw of the noise moves a short edge's figure by a decibel.
    image = np.stack([to_bytes(noisy(shapes(*size), 0.06, seed)) for seed in range(4)])
    clean = np.broadcast_to(shapes(*size) * 255, image.shape)
    result = np.stack([denoise(draw) for draw in image])
    middle = gain(clean, image, result)
    for edge in np.s_[:, 0], np.s_[:, -1], np.s_[:, :, 0], np.s_[:, :, -1]:
        # A border pixel has half the neighbours, which alone costs 3 dB.
        assert gain(clean[edge], image[edge], result[edge]) > middle - 3


@pytest.mark.parametrize("width", [0, 0.6])
def test_grain_with_no_colour_is_not_kept_as_texture(denoise, width):
    image = to_bytes(grainy(photo(), width))
    assert gain(255 * photo(), image, denoise(image)) > 4


@pytest.mark.parametrize("size", [(1, 200), (200, 1), (3, 64)], ids=str)
def test_thin_pictures_are_denoised(denoise, size):
    clean = np.full((*size, 3), (0.3, 0.5, 0.6))
    image = to_bytes(noisy(clean))
    assert gain(255 * clean, image, denoise(image)) > 4


def test_strength_runs_from_the_input_to_smoother_without_overshoot(denoise):
    image = to_bytes(noisy(photo(), 0.06))
    results = {s: denoise(image, strength=s, dtype=np.float32) for s in (0, 0.5, 1, 1.02, 1.5, 2)}
    np.testing.assert_array_equal(results[0], image)
    np.testing.assert_allclose(results[0.5], (results[0] + results[1]) / 2, 0, 0.01)
    assert rms(results[1.02] - results[1]) < 0.3
    roughness = [rms(np.diff(results[s], axis=1)) for s in (0, 0.5, 1, 1.5, 2)]
    assert all(after < before for before, after in pairwise(roughness))


def test_strength_two_does_not_ring_at_an_edge(denoise):
    clean = np.full((48, 64), 80.0)
    clean[:, 32:] = 170
    profile = denoise(to_bytes(noisy(clean / 255, 0.06)), strength=2, dtype=np.float32).mean(0)
    assert 80 - 2 < profile.min() < profile.max() < 170 + 2


def test_sigma_is_a_control_and_the_truth_is_as_good_as_blind(denoise):
    clean, image = photo() * 255, to_bytes(noisy(photo(), 15 / 255))
    results = [denoise(image, sigma=sigma, dtype=np.float32) for sigma in (0, 6, 15, 40)]
    removed = [rms(result - image) for result in results]
    assert removed[0] == 0
    assert all(after > before for before, after in pairwise(removed))
    blind = denoise(image, dtype=np.float32)
    assert gain(clean, image, results[2]) > gain(clean, image, blind) - 0.05


def test_sigma_is_in_the_image_units(denoise):
    image = noisy(shapes())
    np.testing.assert_allclose(
        denoise(image * 1e4, sigma=200) / 1e4, denoise(image, sigma=0.02), 0, 1e-3
    )


def test_sigma_map_acts_where_it_says(denoise):
    clean, image = shapes() * 255, to_bytes(noisy(shapes(), 15 / 255))
    sigma = np.zeros(image.shape[:2])
    sigma[:, 48:] = 15
    result, left, right = denoise(image, sigma=sigma), np.s_[:, :40], np.s_[:, 56:]
    assert gain(clean[left], image[left], result[left]) < 2
    assert gain(clean[right], image[right], result[right]) > 10
