"""The shipped frame models: a golden clip, and what neighbours must not spoil.

To remake the golden clips after a change of weights, from the checkout's root:

    PYTHONPATH=. python tests/frames/test_clip_quality.py
"""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import frame_cases as cases
from benchmarks.pictures import SAMPLES, with_noise
from denoise import Pipeline, denoise, filters, read, statistics, write
from denoise.arrays import parse_channels
from denoise.metrics import psnr

GOLDEN = Path(__file__).with_name("golden")
TIERS = ("fast", "balanced")
COFFEE = read(SAMPLES / "coffee_clean.png").pixels
CLEAN = np.stack([COFFEE[40 + t : 101 + t, 220 - 2 * t : 297 - 2 * t] for t in range(5)])
NOISY = with_noise(CLEAN, 30)
alone = partial(denoise, device="cpu")
together = partial(alone, time_axis=0)


def golden(tier):
    return read(GOLDEN / f"pan_{tier}.png").pixels.reshape(CLEAN.shape)


@pytest.mark.parametrize("tier", TIERS)
def test_the_golden_clip(real_backend, tier):
    result = Pipeline([filters.Neural(tier)], real_backend)(NOISY, time_axis=0)
    np.testing.assert_allclose(result.astype(int), golden(tier), 0, 1)


@pytest.mark.parametrize("tier", TIERS)
def test_every_golden_frame_beats_the_frame_alone(tier):
    frames = zip(NOISY, CLEAN, golden(tier), strict=True)
    gains = [psnr(clean, made) - psnr(clean, alone(noisy, tier)) for noisy, clean, made in frames]
    assert min(gains) > 0
    assert np.mean(gains) > 1


def test_nothing_leaks_across_a_cut():
    assert abs(cases.leak_across_cut(together, CLEAN[:3, ::-1] // 2, CLEAN[3:])) < 0.01


def test_a_fast_object_stays_and_leaves_no_ghost():
    kept, ghost = cases.fast_object(together, COFFEE[90:138, :208], 100)
    assert kept > 0.9
    assert ghost < 0.05


def test_a_flash_keeps_its_height():
    assert cases.flash_height(together, COFFEE[60:156, 100:196], 2) > 0.9


def test_a_wide_flash_is_not_brightened():
    assert cases.flash_height(together, COFFEE[60:188, 100:228], 4) == pytest.approx(1, abs=0.025)


def test_a_still_scene_flickers_half_as_much():
    clip = with_noise(cases.still(CLEAN[0]), 30)
    assert cases.flicker(together(clip)) < cases.flicker(np.stack([*map(alone, clip)])) / 2


def test_faint_noise_in_a_wide_range_gains_too():
    """Such a stack is seen through a tone curve, which its neighbours must share."""
    clean = cases.still(1000 + 0.5 * COFFEE[60:156, 100:196, 1])[:5]
    clean[:, :12] = np.linspace(-3000, 5000, 96)
    noisy = (clean + np.random.default_rng(0).normal(0, 15, clean.shape)).astype(np.float32)
    [found] = statistics.of_image(noisy[2, ..., None], parse_channels("L", 1), None, False)
    assert found.tone_curve
    errors = [(result - clean[2])[24:].std() for result in (together(noisy)[2], alone(noisy[2]))]
    assert errors[0] < 0.85 * errors[1]


def test_a_clean_clip_is_left_alone():
    assert min(map(psnr, CLEAN, together(CLEAN))) > 45


if __name__ == "__main__":
    GOLDEN.mkdir(exist_ok=True)
    for tier in TIERS:
        result = np.concatenate(together(NOISY, tier))
        write(GOLDEN / f"pan_{tier}.png", result)
        print(f"{tier}: {psnr(np.concatenate(CLEAN), result):.2f} dB")
