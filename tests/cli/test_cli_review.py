"""--reference and --compare."""

from pathlib import Path

import numpy as np
import pytest
from cli_support import noisy, run, save, tree
from PIL import Image, ImageOps

from denoise import compare, read
from denoise.metrics import psnr, ssim


def holds(sheet, patch):
    """Whether the patch is somewhere on the sheet, pixel for pixel."""
    height, width = patch.shape[:2]
    corners = np.argwhere((sheet == patch[0, 0]).all(axis=-1))
    return any(np.array_equal(sheet[y : y + height, x : x + width], patch) for y, x in corners)


def test_scores_are_of_the_colours_and_not_of_alpha():
    clean, source = noisy((24, 32, 4), seed=1), noisy((24, 32, 4))
    result = run(save("a.png", source), "b.png", "--reference", save("clean.png", clean))
    after, before = ((clean[..., :3], each[..., :3]) for each in (read("b.png").pixels, source))
    assert result.out.splitlines() == [
        f"PSNR {psnr(*after):.2f} dB (input {psnr(*before):.2f} dB)",
        f"SSIM {ssim(*after):.4f} (input {ssim(*before):.4f})",
    ]


def test_an_infinite_psnr_is_still_json():
    record = run(save("a.png"), "b.png", "--reference", "a.png", "--json").records["a.png"]
    assert (record["input_psnr"], record["input_ssim"]) == (None, 1)
    assert record["psnr"] == pytest.approx(psnr(noisy(), read("b.png").pixels), abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("b.png --reference small.png", "small.png is 9x8x3 uint8, but the picture is 32x24x3"),
        ("b.png --reference deep.png", "deep.png is 32x24x3 uint16"),
        ("b.png --reference gone.png", "gone.png"),
        ("deep.png --reference deep.png --overwrite", "deep.png: it is an input"),
        ("b.png --compare a.png --overwrite", "a.png: it is an input"),
        ("b.png --compare b.png", "would both be written"),
        ("b.png --compare sheet.xyz", "cannot write .xyz"),
        ("b.png --compare nowhere/sheet.png", "does not exist"),
    ],
)
def test_a_review_that_cannot_work_is_refused_before_the_work(arguments, cause):
    save("a.png"), save("small.png", noisy((8, 9, 3))), save("deep.png", noisy(dtype=np.uint16))
    before = tree(".")
    assert cause in run("a.png", *arguments.split()).only_error()
    assert tree(".") == before


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_sheet_shows_before_and_after_upright(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noisy()).save("a.png", exif=exif)
    assert run("a.png", "b.png", "--compare", "sheet.png").status == 0
    for name in "a.png", "b.png":
        with Image.open(name) as picture:
            assert holds(read("sheet.png").pixels, np.asarray(ImageOps.exif_transpose(picture)))


def test_a_large_picture_gets_a_crop_of_its_detail_at_full_size():
    after = np.full((768, 1536, 3), 100, np.uint8)
    after[300:340, 1100:1140] = detail = np.random.default_rng(0).integers(0, 250, (40, 40, 3))
    sheet = compare.sheet(after + 1, after)
    assert holds(sheet, detail)
    assert holds(sheet, detail + 1)


def test_the_third_panel_is_what_was_removed():
    after = np.full((8, 8, 1), 100, np.uint8)
    before = after.copy()
    before[2, 3] += 2
    removed = np.full((8, 8, 3), 128, np.uint8)
    removed[2, 3] = 192  # at the largest gain, 32
    assert holds(compare.sheet(before, after), removed)


def test_faint_data_is_stretched_to_be_seen():
    sky = 0.002 + np.random.default_rng(0).normal(0, 1e-4, (200, 200, 1))
    sky[100, 100], sky[0, 0] = 0.9, np.nan
    assert compare.sheet(sky, sky)[50:200, 20:180].std() > 25


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 3000, 1), (3000, 2, 3)])
@pytest.mark.parametrize("value", [0, np.inf])
def test_any_picture_gets_a_sheet(shape, value):
    sheet = compare.sheet(np.full(shape, value, np.float32), np.full(shape, value, np.float32))
    assert (sheet.dtype, sheet.shape[2]) == (np.uint8, 3)


def test_a_stack_is_scored_whole_and_shown_by_its_middle_plane():
    stack = noisy((3, 24, 32))
    np.save("a.npy", stack), np.save("clean.npy", stack + 1)
    result = run("a.npy", "b.npy", "--reference", "clean.npy", "--compare", "sheet.png")
    assert "(input 48.13 dB)" in result.out
    assert holds(read(Path("sheet.png")).pixels, stack[1, ..., None].repeat(3, axis=-1))
