import weakref

import numpy as np
import pytest
from cli_support import noisy

from denoise import InputError, Pipeline, denoise

da = pytest.importorskip("dask.array", reason="needs the dask extra")

BLUR = ["median:size=3", "gaussian:sigma=1.5"]


def assert_within_a_level(lazy, whole):
    assert isinstance(lazy, da.Array)
    assert lazy.dtype == whole.dtype
    level = 1 if whole.dtype.kind == "u" else 1e-4 * np.nanmax(whole)
    np.testing.assert_allclose(lazy.compute().astype(float), whole, atol=level, rtol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_the_network_gives_the_whole_picture_s_result(dtype):
    # A ramp gives every block another range, and the chunks suit no alignment.
    pixels = noisy((1203, 21, 3), dtype)
    lazy = denoise(da.from_array(pixels, chunks=(101, 8, 1)), "fast", device="cpu")
    assert lazy.chunksize == (101, 8, 1)
    assert_within_a_level(lazy, denoise(pixels, "fast", device="cpu"))


@pytest.mark.parametrize(
    ("shape", "chunks", "axis"),
    [
        ((131, 197), (50, 49), "auto"),
        ((131, 197, 4), ((1, 100, 30), (196, 1), (2, 2)), "auto"),
        ((3, 90, 101), (1, 45, 50), 0),
        ((5, 90, 101), (2, 45, 50), None),
        ((1, 1), 1, "auto"),
    ],
)
def test_any_chunks_and_axes(shape, chunks, axis):
    pixels, pipeline = noisy(shape, np.uint16), Pipeline(BLUR, "cpu")
    image = da.from_array(pixels, chunks=chunks)
    assert pipeline(image, axis).chunks == image.chunks
    assert_within_a_level(pipeline(image, axis), pipeline(pixels, axis))


def test_each_block_gets_its_own_part_of_a_sigma_map():
    pixels = noisy((16, 1100), np.uint16)
    sigma = np.broadcast_to(np.linspace(0, 9000, 1100), pixels.shape)
    image = da.from_array(pixels, chunks=300)
    lazy = denoise(image, "fast", sigma=sigma, device="cpu")
    assert_within_a_level(lazy, denoise(pixels, "fast", sigma=sigma, device="cpu"))
    with pytest.raises(InputError, match="sigma map"):
        denoise(image, "fast", sigma=sigma[:, 1:], device="cpu")


def test_content_that_the_sample_misses_still_sets_the_range():
    pixels = np.zeros((3000, 16), np.uint16)
    pixels[1570:1620] = noisy((50, 16), np.uint16)
    lazy = denoise(da.from_array(pixels, chunks=700), "fast", device="cpu")
    assert_within_a_level(lazy, denoise(pixels, "fast", device="cpu"))


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_nothing_is_read_early_and_the_image_is_never_held_whole(scheduler):
    alive, most = [], [0]

    def load(block_id):
        block = noisy((64, 64), np.uint16, seed=block_id[0])
        alive.append(weakref.ref(block))
        most[0] = max(most[0], sum(each() is not None for each in alive))
        return block

    image = da.map_blocks(load, chunks=((64,) * 48, (64,)), meta=np.empty((0, 0), np.uint16))
    lazy = Pipeline(BLUR, "cpu")(image)
    assert not alive
    mean = lazy.mean().compute(scheduler=scheduler, num_workers=2)
    assert mean == pytest.approx(32768, rel=0.01)
    assert most[0] <= 16


def test_a_zarr_image_is_never_held_whole():
    zarr = pytest.importorskip("zarr")
    from dask.callbacks import Callback

    stored = zarr.create_array({}, data=noisy((768, 192), np.uint16), chunks=(32, 32))
    held = []

    def count(key, result, graph, state, worker):
        held.append(
            sum(getattr(each, "shape", ())[:2] == (32, 32) for each in state["cache"].values())
        )

    with Callback(posttask=count):
        Pipeline(["median"], "cpu")(da.from_zarr(stored)).mean().compute(num_workers=2)
    assert 0 < max(held) < stored.nchunks / 2


def test_zarr_to_zarr(tmp_path):
    zarr = pytest.importorskip("zarr")
    pixels, pipeline = noisy((131, 197), np.uint16), Pipeline(BLUR, "cpu")
    da.from_array(pixels, chunks=50).to_zarr(tmp_path / "noisy.zarr")
    pipeline(da.from_zarr(tmp_path / "noisy.zarr")).to_zarr(tmp_path / "clean.zarr")
    written = zarr.open_array(tmp_path / "clean.zarr")[:]
    np.testing.assert_allclose(written.astype(float), pipeline(pixels), atol=1, rtol=0)


def test_a_border_that_no_block_could_see_is_refused():
    with pytest.raises(InputError, match="wrap"):
        Pipeline(["gaussian:sigma=1,mode=wrap"], "cpu")(da.ones((80, 80), chunks=40))


@pytest.mark.parametrize("name", ["dct", "nlm", "wiener"])
def test_blocks_share_one_estimate_of_the_noise(name):
    pixels, pipeline = noisy((20, 300)), Pipeline([name], "cpu")
    pixels[:, :120] = 100  # blocks here would find none
    assert_within_a_level(pipeline(da.from_array(pixels, chunks=60)), pipeline(pixels))


def test_unknown_chunk_sizes_are_refused():
    image = da.ones((8, 8), chunks=4)
    with pytest.raises(InputError, match="compute_chunk_sizes"):
        denoise(image[image[:, 0] > 0], device="cpu")
