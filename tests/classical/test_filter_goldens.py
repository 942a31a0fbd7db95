"""Each filter's result on one small picture. To remake the pictures after a deliberate change:

PYTHONPATH=. python tests/classical/test_filter_goldens.py
"""

from pathlib import Path

import numpy as np
import pytest
from classical_support import as_bytes, on_each_backend, photo, run, with_noise
from PIL import Image

from denoise import filters
from denoise.metrics import psnr

GOLDEN = Path(__file__).parent / "golden"
CLEAN = photo(32, 40)
# Each filter, and the least PSNR of its result. The noisy picture has 22.4 dB.
CASES = {
    "convolve": (filters.Convolve(np.array([[0, 1, 0], [1, 2, 1], [0, 1, 0]]) / 6), 28.0),
    "dct": (filters.DCT(sigma=20), 34.1),
    "gaussian": (filters.Gaussian(0.8), 29.7),
    "median": (filters.Median(), 28.3),
    "nlm": (filters.NLM(search=5, sigma=20), 32.0),
    "wiener": (filters.Wiener(sigma=20), 29.0),
}


def load(name):
    with Image.open(GOLDEN / f"{name}.png") as image:
        return np.asarray(image)


@on_each_backend
@pytest.mark.parametrize("name", CASES)
def test_golden(backend, name):
    step, floor = CASES[name]
    found = run(backend, step, load("noisy"))
    errors = np.abs(found.astype(int) - load(name))
    assert errors.max() <= 1
    assert errors.mean() < 0.1
    assert psnr(CLEAN, found) >= floor


if __name__ == "__main__":
    noisy = as_bytes(with_noise(CLEAN, 20))
    results = {name: run("cpu", step, noisy) for name, (step, _) in CASES.items()}
    for name, pixels in (results | {"noisy": noisy}).items():
        Image.fromarray(pixels).save(GOLDEN / f"{name}.png", optimize=True)
        print(f"{name}: {psnr(CLEAN, pixels):.1f} dB")
