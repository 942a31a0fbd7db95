"""What the shipped render models promise.

To remake the golden images after a change of weights, from the checkout's root:

    PYTHONPATH=. python tests/pictures/test_renders.py
"""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from benchmarks import render_sets
from benchmarks.render_sets import displayed, psnr
from denoise import DenoiseWarning, Pipeline, denoise, filters, read, write

pytest.importorskip("OpenEXR", reason="the sample is an OpenEXR file")

GOLDEN = Path(__file__).with_name("golden")
CROP = np.s_[110:189, 40:135]
TIERS = "fast", "balanced"
SPOTS = np.s_[10::20, 10::20]


@cache
def sample():
    [render] = render_sets.load(Path(__file__).parents[2] / "samples")
    return [each[CROP] for each in render[2:]]


def run(colour, quality="balanced", guides=2, **keys):
    given = dict(zip(("albedo", "normal")[:guides], sample()[1:], strict=False))
    return denoise(colour, quality, device="cpu", content="render", **given, **keys)


@cache
def plain(quality):
    return run(sample()[0], quality)


def as_bytes(light):
    return np.rint(255 * displayed(light, sample()[3])).astype(np.uint8)


@pytest.mark.parametrize("quality", TIERS)
def test_golden(real_backend, quality):
    colour, albedo, normal, clean = sample()
    result = Pipeline([filters.Neural(quality)], real_backend)(colour, albedo=albedo, normal=normal)
    golden = read(GOLDEN / f"room_{quality}.png").pixels
    np.testing.assert_allclose(as_bytes(result).astype(int), golden, 0, 1)
    assert psnr(result, clean) > psnr(colour, clean) + 9


def test_each_guide_helps_and_none_is_needed():
    colour, *_, clean = sample()
    alone, with_albedo = (psnr(run(colour, guides=count), clean) for count in (0, 1))
    assert psnr(colour, clean) + 7 < alone < with_albedo < psnr(plain("balanced"), clean)


@pytest.mark.parametrize("scale", [1e-3, 1e3, 1e20])
def test_scaling_the_input_only_scales_the_result(scale):
    result = run(sample()[0] * np.float32(scale), "fast") / np.float32(scale)
    np.testing.assert_allclose(result, plain("fast"), 1e-3, 1e-6)


@pytest.mark.parametrize("quality", TIERS)
def test_fireflies_go(quality):
    colour = sample()[0].copy()
    colour[SPOTS] = colour.mean() * np.geomspace(1e3, 1e9, 20).reshape(4, 5, 1)
    assert (run(colour, quality)[SPOTS] < 3 * sample()[3][SPOTS] + colour.min() + 0.1).all()


@pytest.mark.parametrize("quality", TIERS)
def test_small_true_highlights_stay(quality):
    colour, *_, clean = sample()
    lights = np.zeros_like(clean)
    for row, column in np.ndindex(3, 3):
        lights[10 + row :: 20, 10 + column :: 20] = 100 * clean.mean()
    result = run(clean + (colour - clean) / 8 + lights, quality)
    assert result[lights > 0].mean() > 0.9 * lights.max()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1e4])
def test_broken_samples_spread_to_no_neighbour(value):
    colour, is_sound = sample()[0].copy(), np.ones(sample()[0].shape, bool)
    colour[SPOTS], is_sound[SPOTS] = value, False
    if np.isfinite(value):
        result = run(colour)
    else:
        with pytest.warns(DenoiseWarning, match="60 samples are NaN or infinite"):
            result = run(colour)
    assert (result[is_sound] >= 0).all()
    result[SPOTS] = plain("balanced")[SPOTS]
    assert psnr(result, sample()[3]) > psnr(plain("balanced"), sample()[3]) - 0.1


@pytest.mark.parametrize("quality", TIERS)
def test_a_black_background_gets_no_glow(quality):
    colour, albedo, normal = (np.pad(each, ((0, 0), (0, 24), (0, 0))) for each in sample()[:3])
    result = denoise(colour, quality, device="cpu", albedo=albedo, normal=normal)
    assert not result[:, -16:].any()


def test_strength_blends_in_linear_light():
    colour = sample()[0]
    np.testing.assert_array_equal(run(colour, "fast", strength=0), colour)
    np.testing.assert_allclose(
        run(colour, "fast", strength=0.5), (colour + plain("fast")) / 2, 1e-5
    )


def test_a_sampled_alpha_agrees_with_the_colour_over_any_background():
    colour, *_, clean = sample()
    matte = np.linspace(-0.5, 1.5, clean.shape[1]).clip(0, 1)[:, None] * np.ones_like(
        clean[..., :1]
    )
    sampled = np.random.default_rng(0).binomial(4, matte) / 4
    noisy, truth = np.dstack([colour * sampled, sampled]), np.dstack([clean * matte, matte])
    result = run(noisy.astype(np.float32), guides=0)
    for background in 0, clean.mean(), 10 * clean.mean():
        before, after, wanted = (
            x[..., :3] + background * (1 - x[..., 3:]) for x in (noisy, result, truth)
        )
        assert psnr(after, wanted) > psnr(before, wanted) + 6
    assert (result[:, :12] == 0).all()
    assert (result[:, -12:, 3] == 1).all()


@pytest.mark.parametrize("samples", [4, 64])
def test_the_mean_light_of_a_real_render_is_kept(shared_data, samples):
    [render] = (
        r for r in render_sets.load(shared_data / "eval/renders") if r[:2] == ("spaceship", samples)
    )
    result = denoise(render.colour, device="cpu", albedo=render.albedo, normal=render.normal)
    assert result.mean() == pytest.approx(render.clean.mean(), 0.01)


if __name__ == "__main__":
    for quality in TIERS:
        write(GOLDEN / f"room_{quality}.png", as_bytes(plain(quality)))
        print(f"{quality}: {psnr(plain(quality), sample()[3]):.2f} dB")
