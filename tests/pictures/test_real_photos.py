"""High-ISO photos come out clean with no flags. A mean PSNR would hide grain left in patches."""

import numpy as np
from scipy.ndimage import gaussian_filter

from denoise import denoise, read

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


def test_most_of_a_wall_loses_its_faint_grain(shared_data):
    path = shared_data / "photos" / "noisy_building_iso4032.png"
    before, after = grain_before_and_after(path, np.s_[:256, 624:])
    assert np.median(after) < np.median(before) / 4
