"""The filters in a pipeline: keys, chains, tiles and plans."""

import subprocess
import sys

import numpy as np
import pytest
from classical_support import (
    as_bytes,
    assert_equals,
    containers,
    on_each_backend,
    photo,
    random_bytes,
    run,
    with_noise,
)
from scipy import ndimage

from denoise import InputError, Pipeline, filters
from denoise.metrics import psnr

KERNEL = np.random.default_rng(0).random((5, 7)) / 9
STEPS = {
    "convolve": filters.Convolve(KERNEL / 2, "constant"),
    "dct": filters.DCT(),
    "gaussian": filters.Gaussian(2, "wrap"),
    "median": filters.Median(5, threshold=10),
    "nlm": filters.NLM(search=5),
    "wiener": filters.Wiener(),
}
each_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


def in_tiles(steps, backend, image, budget, **options):
    reports = []
    pipeline = Pipeline(steps, backend, memory_budget=budget)
    result = pipeline(image, progress=lambda *report: reports.append(report), **options)
    assert len(reports) >= 4
    return result


@each_step
def test_tiles_give_the_whole_images_result(real_backend, step):
    image = as_bytes(with_noise(photo(150, 200), 20))
    tiled = in_tiles([step], real_backend, image, 300_000, dtype=np.float32)
    assert np.abs(tiled - run(real_backend, step, image, dtype=np.float32)).max() < 0.3


@each_step
def test_the_same_input_gives_the_same_bits(real_backend, step):
    image = with_noise(photo(150, 200), 20).astype(np.float32)
    assert np.array_equal(run(real_backend, step, image), run(real_backend, step, image))


@pytest.mark.gpu
@each_step
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_large_image_stays_on_the_gpu_and_agrees_with_the_cpu(gpu, step, dtype):
    image = as_bytes(with_noise(np.tile(photo(201, 333), (3, 3, 1)), 20)).astype(dtype)
    found = run(gpu, step, gpu.xp.asarray(image)).get()
    assert np.abs(found.astype(float) - run("cpu", step, image)).max() <= 1


def test_a_chain_of_different_borders_in_tiles(real_backend):
    image = containers(150, 170)["float64 on a pedestal"]
    steps = [filters.Convolve(KERNEL, "mirror"), filters.Gaussian(1.5, "wrap"), filters.Median()]
    expected = ndimage.convolve(image, KERNEL, mode="mirror")
    expected = ndimage.median_filter(ndimage.gaussian_filter(expected, 1.5, mode="wrap"), 3)
    assert_equals(in_tiles(steps, real_backend, image, 600_000), expected, image)


@on_each_backend
def test_nothing_is_rounded_between_steps(backend):
    image = random_bytes(20, 20, 3)
    steps = [filters.Convolve([[1e-6]]), "median", filters.Convolve([[1e6]])]
    expected = ndimage.median_filter(image, 3, axes=(0, 1))
    assert np.array_equal(Pipeline(steps, backend)(image), expected)


def test_wrap_refuses_blocks_that_cannot_see_the_other_edge():
    dask_array = pytest.importorskip("dask.array")
    image, step = random_bytes(80, 80), filters.Gaussian(1, "wrap")
    with pytest.raises(InputError, match="opposite edges"):
        run("cpu", step, dask_array.from_array(image, chunks=40)).compute()


@pytest.mark.parametrize("name", ["dct", "nlm", "wiener:size=5"])
def test_sigma_and_strength(name):
    clean = photo(96, 96)
    noisy = as_bytes(with_noise(clean, 20))

    def result(**keys):
        return run("cpu", filters.parse(name, **keys), noisy)

    assert np.array_equal(result(strength=0), noisy)
    assert np.array_equal(result(sigma=0), noisy)
    assert psnr(clean, result()) > psnr(clean, result(sigma=20)) - 0.3
    changes = [psnr(noisy, result(strength=strength)) for strength in (0.5, 1, 2)]
    assert changes[0] > changes[1] > changes[2]


@each_step
def test_planning_gives_each_filter_its_halo(step):
    assert Pipeline([step], "cpu").halo > Pipeline([], "cpu").halo


@on_each_backend
@pytest.mark.parametrize("name", STEPS)
def test_explain_says_what_runs_on_tensor_cores(backend, name):
    last_line = Pipeline([STEPS[name]], backend).explain((99, 99, 3), np.uint8).splitlines()[-1]
    is_gemm = name not in ("median", "wiener")
    assert (" x " in last_line) == is_gemm
    assert last_line.endswith("yes" if is_gemm and backend.name != "cpu" else "no")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("median:size=4", "3, 5"),
        ("median:threshold=-1", "0 or more"),
        ("gaussian", "needs a value for sigma"),
        ("gaussian:sigma=101", "0 to 100"),
        ("gaussian:sigma=1,mode=edge", "reflect, mirror"),
        ("wiener:size=33", "29, 31"),
        ("dct:sigma=nan", "sigma must be"),
        ("dct:strength=3", "0 to 2"),
        ("nlm:patch=9", "3, 5, 7"),
        ("nlm:h=1", "patch, search"),
        ("convolve:kernel=3", "2-D"),
    ],
)
def test_bad_keys(text, message):
    with pytest.raises(InputError, match=message):
        filters.parse(text)


def test_listing_the_filters_imports_no_numpy(pytestconfig):
    code = "import sys, denoise.filters as f; print(len(f.summary()) > 6, 'numpy' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath)
    assert output.split() == [b"True", b"False"]
