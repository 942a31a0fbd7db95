import math

import numpy as np
import pytest

from denoise.errors import InputError
from denoise.metrics import default_range, psnr, ssim


def noisy_pair(shape, dtype, peak):
    rng = np.random.default_rng(0)
    clean = rng.uniform(0.2, 0.8, shape)
    noisy = np.clip(clean + rng.normal(0, 0.05, shape), 0, 1)
    return (clean * peak).astype(dtype), (noisy * peak).astype(dtype)


@pytest.mark.parametrize("shape", [(7, 7), (37, 53), (37, 53, 3), (150, 2100, 3)])
@pytest.mark.parametrize(("dtype", "peak"), [(np.uint8, 255), (np.uint16, 65535), (np.float64, 1)])
def test_metrics_equal_scikit_image(shape, dtype, peak):
    peer = pytest.importorskip("skimage.metrics")
    clean, noisy = noisy_pair(shape, dtype, peak)
    channel_axis = 2 if len(shape) == 3 else None
    expected = peer.structural_similarity(clean, noisy, data_range=peak, channel_axis=channel_axis)
    assert ssim(clean, noisy) == pytest.approx(expected, abs=1e-9)
    assert psnr(clean, noisy) == pytest.approx(peer.peak_signal_noise_ratio(clean, noisy), abs=1e-6)


def test_equal_pictures_score_perfectly():
    clean, _ = noisy_pair((9, 9), np.uint8, 255)
    assert psnr(clean, clean) == math.inf
    assert ssim(clean, clean) == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hole", [np.nan, np.inf])
def test_non_finite_samples_are_left_out(hole):
    clean, noisy = noisy_pair((20, 20), np.float32, 1)
    clean[0], noisy[0] = hole, hole
    assert psnr(clean, noisy) == pytest.approx(psnr(clean[1:], noisy[1:]))
    assert ssim(clean, noisy) == pytest.approx(ssim(clean[1:], noisy[1:]))


def test_floats_beyond_the_unit_range_are_scored_by_their_span():
    assert default_range(np.array([[-5.0, 20.0, np.inf]])) == 25
    assert default_range(np.array([[0.2, 0.3]])) == 1


def test_a_picture_smaller_than_the_window_has_no_ssim():
    assert math.isnan(ssim(np.zeros((6, 40)), np.zeros((6, 40))))


def test_different_shapes_are_refused():
    with pytest.raises(InputError, match=r"\(8, 8\).*\(8, 8, 1\)"):
        psnr(np.zeros((8, 8)), np.zeros((8, 8, 1)))
