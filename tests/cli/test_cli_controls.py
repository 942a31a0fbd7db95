"""--luma, --chroma, --precision and --wrap."""

from pathlib import Path

import numpy as np
import pytest
from cli_support import noisy, run, save
from PIL import Image, ImageOps
from scipy import ndimage

from denoise import backends, denoise, read
from denoise.graph.corrections import LUMA_WEIGHTS

FAST = "--quality", "fast"


@pytest.mark.parametrize(
    ("flags", "luma", "chroma"),
    [
        ("--luma 0.25", 0.25, 1),
        ("--chroma 0", 1, 0),
        ("--strength 0.5 --chroma 1.5", 0.5, 1.5),
        ("--strength 0 --luma 1", 1, 0),
        ("--luma 2 --filter neural:luma=0.5", 0.5, 1),
    ],
)
def test_luma_and_chroma_default_to_the_strength(flags, luma, chroma):
    result = run(save("a.png"), "b.png", *FAST, *flags.split())
    assert (result.status, "warning" in result.err) == (0, False)
    expected = denoise(noisy(), "fast", device="cpu", luma=luma, chroma=chroma)
    np.testing.assert_array_equal(read("b.png").pixels, expected)


def test_a_folder_hears_once_that_mixed_precision_is_not_used(monkeypatch):
    monkeypatch.setattr(backends.get("cpu"), "_has_denied_fp8", False)
    result = run(save("a.png"), save("b.png"), "out/", *FAST, "--precision", "MIXED")
    assert (result.status, result.err.count("mixed precision is not used")) == (0, 1)
    np.testing.assert_array_equal(read("out/b.png").pixels, denoise(noisy(), "fast", device="cpu"))


def test_colour_noise_goes_while_the_grain_stays():
    pixels = noisy((96, 96, 3))
    assert "warning" not in run(save("a.png", pixels), "b.png", *FAST, "--luma", 0).err
    result = read("b.png").pixels.astype(float)
    assert (result[..., 0] - result[..., 2]).std() < 2
    assert np.abs((result - pixels) @ LUMA_WEIGHTS).max() <= 0.5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--luma 0.5 --filter dct", "--luma has no effect on dct; only the neural filter takes it"),
        ("--chroma 0 --filter median --filter nlm", "--chroma has no effect on median, nlm; only"),
        ("--luma 2.5", "luma must be a number from 0 to 2, not 2.5"),
        ("--chroma nan", "chroma must be a number from 0 to 2, not nan"),
        ("--precision mixed --filter dct", "--precision has no effect on dct; only the neural"),
        ("--precision fp8", "precision must be"),
        ("--wrap z", "--wrap must be x, y or xy, not 'z'"),
        ("--wrap=", "--wrap must be x, y or xy, not ''"),
    ],
)
def test_a_control_that_cannot_work_is_refused_before_any_work(flags, message):
    result = run(save("a.png"), "b.png", *flags.split())
    assert message in result.only_error()
    assert (result.status, Path("b.png").exists()) == (2, False)


@pytest.mark.parametrize(("wrap", "shift"), [("X", (0, 32)), ("y", (32, 0)), ("xY", (32, 64))])
def test_a_wrapped_result_is_that_of_the_picture_rolled_and_rolled_back(wrap, shift):
    pixels = noisy((64, 96, 3))
    save("in/a.png", pixels), save("in/b.png", np.roll(pixels, shift, (0, 1)))

    def largest_difference(*flags):
        assert run("in", "out", "--overwrite", *FAST, *flags).status == 0
        plain, rolled = (read(f"out/{name}.png").pixels.astype(int) for name in "ab")
        return np.abs(np.roll(plain, shift, (0, 1)) - rolled).max()

    assert largest_difference("--wrap", wrap) <= 1 < largest_difference()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_wrap_takes_the_axes_that_a_viewer_shows(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noisy((24, 32))).save("a.png", exif=exif)
    assert run("a.png", "b.png", "--filter", "median", "--wrap", "x").status == 0
    shown, result = (np.asarray(ImageOps.exif_transpose(Image.open(f"{n}.png"))) for n in "ab")
    expected = ndimage.median_filter(np.pad(shown, ((0, 0), (1, 1)), "wrap"), 3)[:, 1:-1]
    np.testing.assert_array_equal(result, expected)
