"""Real grain goes and real texture stays. A mean PSNR would hide either failing in patches."""

import numpy as np
import pytest
from scenes import gain, grainy, to_bytes
from scipy.ndimage import convolve, gaussian_filter

from benchmarks import hard_cases
from denoise import denoise, read
from denoise.metrics import psnr

BLOCK = 16


def grain(picture):
    """Each block's fine detail, in levels. As a median, it leaves stars out."""
    gray = picture[..., :3].mean(2)
    detail = np.abs(gray - gaussian_filter(gray, 1.5))
    return np.median(detail.reshape(len(detail) // BLOCK, BLOCK, -1, BLOCK), axis=(1, 3))


def grain_before_and_after(path, plain_part):
    photo = read(path).pixels
    return grain(photo[plain_part]), grain(denoise(photo, device="cpu")[plain_part])


def test_a_night_sky_keeps_no_patch_of_heavy_grain(shared_data):
    path = shared_data / "photos" / "noisy_nightsky_iso3200.png"
    before, after = grain_before_and_after(path, np.s_[:208])
    assert after.max() < np.median(before) / 4


def test_nearly_all_of_a_wall_loses_its_faint_grain(shared_data):
    path = shared_data / "photos" / "noisy_building_iso4032.png"
    before, after = grain_before_and_after(path, np.s_[:256, 624:])
    assert np.quantile(after, 0.9) < np.median(before) / 4


@pytest.mark.parametrize("quality", ["balanced", "best"])
def test_dark_trees_keep_no_patch_of_sharpened_grain(shared_data, quality):
    photo = read(shared_data / "eval" / "hard" / "sharpened_grain.png").pixels

    def blocks(gray):
        return gray.reshape(len(gray) // 8, 8, -1, 8)

    def finest_detail(picture):
        """Twigs and leaves have little of it, so what stays is grain."""
        return blocks(convolve(picture.mean(2), np.outer([1, -2, 1], [1, -2, 1]))).std((1, 3))

    kept = finest_detail(denoise(photo, quality, device="cpu")) / finest_detail(photo)
    is_dark = blocks(photo.mean(2)).mean((1, 3)) < 70
    assert np.mean(kept[is_dark] > 0.7) < 0.003


@pytest.mark.parametrize("name", ["167083", "196073", "145086"], ids=["water", "sand", "gravel"])
def test_a_rough_surface_is_not_taken_for_noise(shared_data, name):
    photo = read(next((shared_data / "eval" / "cbsd68").glob(f"{name}.*"))).pixels
    assert psnr(photo, denoise(photo, device="cpu")) >= 45


def test_coarse_grain_with_no_colour_leaves_detailed_scenes(shared_data):
    gains = []
    for path in sorted((shared_data / "eval" / "kodak24").iterdir())[::2]:
        clean = read(path).pixels[160:352, 128:384]
        image = to_bytes(grainy(clean / 255, 0.55))
        gains.append(gain(clean, image, denoise(image, device="cpu")))
    assert np.mean(gains) > 5


def test_no_hard_picture_is_harmed_or_left_noisy(shared_data):
    pytest.importorskip("astropy")
    trials = hard_cases.run(hard_cases.restorer("cpu"), hard_cases.load(shared_data))
    assert {trial.name: trial.figures for trial in trials if not trial.is_good} == {}
