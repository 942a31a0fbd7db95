"""The CLI and the API give the stored pictures, within 1 level on every back end.

To remake them after a change of weights, from the checkout's root:

    PYTHONPATH=. python tests/pictures/test_goldens.py
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from denoise import Pipeline, denoise, filters, read, write
from denoise.filters.neural import QUALITIES
from denoise.metrics import psnr

ROOT = Path(__file__).parents[2]
GOLDEN = Path(__file__).with_name("golden")
# Each sample's crop, and the PSNR against the clean crop that a golden must reach.
CASES = {
    "coffee": (np.s_[90:151, 170:247], 34.0),
    "cells": (np.s_[100:161, 100:177], 37.5),
    "stars": (np.s_[100:161, 100:177], 81.0),
}


def crop(name, kind):
    return read(ROOT / "samples" / f"{name}_{kind}.png").pixels[CASES[name][0]]


def assert_golden(result, name, quality):
    golden = read(GOLDEN / f"{name}_{quality}.png").pixels
    assert result.dtype == golden.dtype
    # For 16 bits, a level is 1/255 of the picture's own range.
    level = 1 if golden.dtype == np.uint8 else np.ptp(golden) / 255
    np.testing.assert_allclose(result.astype(int), golden, 0, level)


@pytest.mark.parametrize("quality", QUALITIES)
@pytest.mark.parametrize("name", CASES)
def test_golden_is_close_to_the_clean_picture(name, quality):
    clean, floor = crop(name, "clean"), CASES[name][1]
    assert psnr(clean, crop(name, "noisy")) < floor - 4
    assert psnr(clean, read(GOLDEN / f"{name}_{quality}.png").pixels) >= floor


@pytest.mark.parametrize("quality", QUALITIES)
@pytest.mark.parametrize("name", CASES)
def test_api(real_backend, name, quality):
    result = Pipeline([filters.Neural(quality)], real_backend)(crop(name, "noisy"))
    assert_golden(result, name, quality)


@pytest.mark.parametrize("backend", ["emulated-wgmma", "emulated-mma"], indirect=True)
def test_kernels_with_no_gpu(backend):
    assert_golden(
        Pipeline([filters.Neural("fast")], backend)(crop("coffee", "noisy")), "coffee", "fast"
    )


@pytest.mark.parametrize("name", CASES)
def test_cli(device, name, tmp_path):
    write(tmp_path / "in.png", crop(name, "noisy"))
    command = [sys.executable, ROOT / "cli.py", "in.png", "out.png", "--device", device]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_golden(read(tmp_path / "out.png").pixels, name, "balanced")


if __name__ == "__main__":
    GOLDEN.mkdir(exist_ok=True)
    for name in CASES:
        for quality in QUALITIES:
            result = denoise(crop(name, "noisy"), quality, device="cpu")
            write(GOLDEN / f"{name}_{quality}.png", result)
            print(f"{name}, {quality}: {psnr(crop(name, 'clean'), result):.2f} dB")
