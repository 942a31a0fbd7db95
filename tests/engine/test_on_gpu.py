"""What only a real card shows: GPU arrays, streams, threads and scarce memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from denoise import Pipeline, denoise, filters

FAST = [filters.Neural("fast")]


def picture(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).normal(100, 20, shape).clip(0, 255).astype(dtype)


@pytest.mark.parametrize(
    "dtype", [np.uint8, np.uint16, np.int32, np.float16, np.float32, np.float64]
)
@pytest.mark.parametrize("shape", [(45, 67), (45, 67, 3), (45, 600, 4)], ids=str)
def test_cupy_array_stays_on_the_gpu_and_matches_the_cpu(gpu, dtype, shape):
    image = picture(*shape, dtype=dtype)
    resident = gpu.xp.asarray(image)
    result = denoise(resident, "fast")
    assert isinstance(result, gpu.xp.ndarray)
    assert result.dtype == dtype
    np.testing.assert_array_equal(resident.get(), image)
    np.testing.assert_array_equal(result.get(), denoise(image, "fast", device="cuda"))
    np.testing.assert_allclose(
        result.get().astype(float), denoise(image, "fast", device="cpu"), 0, 1
    )


def test_torch_tensor_comes_back_as_one(gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    image = picture(40, 50, 3)
    result = denoise(torch.from_numpy(image).cuda().permute(2, 0, 1), "fast", channel_axis=0)
    assert result.is_cuda
    np.testing.assert_array_equal(result.permute(1, 2, 0).cpu(), denoise(image, "fast"))


def test_gpu_array_can_be_sent_to_the_cpu(gpu):
    image = picture(20, 30, 3)
    result = denoise(gpu.xp.asarray(image), "fast", device="cpu")
    np.testing.assert_array_equal(result.get(), denoise(image, "fast", device="cpu"))


def test_threads_on_their_own_streams_get_their_own_results(gpu):
    pipeline = Pipeline(FAST, "cuda")
    images = [picture(300 + 40 * index, 500, 3) for index in range(4)]
    expected = [pipeline(image) for image in images]

    def work(image):
        with gpu.xp.cuda.Stream(non_blocking=True):
            resident = gpu.xp.asarray(image)
            results = [pipeline(resident) for _ in range(10)]
            return [pipeline(image), *(result.get() for result in results)]

    with ThreadPoolExecutor(4) as pool:
        for results, wanted in zip(pool.map(work, images), expected, strict=True):
            assert all(np.array_equal(result, wanted) for result in results)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("step", [*FAST, filters.DCT()], ids=["neural", "dct"])
def test_work_waits_for_the_callers_stream(gpu, step, dtype):
    cupy, pipeline = gpu.xp, Pipeline([step], "cuda")
    image = picture(600, 700, 3, dtype=dtype)
    expected = pipeline(image)
    with cupy.cuda.Stream(non_blocking=True):
        source, late = cupy.asarray(image), cupy.zeros(image.shape, dtype)
        ballast = cupy.empty(1 << 28, np.uint8)
        # Far longer on the card than on the host, so that `late` is still empty at the call.
        for _ in range(100):
            ballast.fill(1)
        late[...] = source
        np.testing.assert_array_equal(pipeline(late).get(), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("budget", [None, 64 << 20], ids=["whole", "tiled"])
def test_large_frames_give_the_same_bits_from_the_host_and_every_time(gpu, dtype, budget):
    pipeline = Pipeline(FAST, "cuda", memory_budget=budget)
    images = [picture(1500, 2000, 3, dtype=dtype)]
    images += [images[0][::-1], images[0][:, ::-1]]
    expected = [pipeline(gpu.xp.asarray(image)).get() for image in images]
    with ThreadPoolExecutor(3) as pool:
        for result, wanted in zip(pool.map(pipeline, images * 3), expected * 3, strict=True):
            np.testing.assert_array_equal(result, wanted)


def test_a_thousand_sizes_compile_nothing_and_keep_no_memory(gpu, monkeypatch):
    pipeline, rng = Pipeline(FAST, "cuda"), np.random.default_rng(0)
    images = [picture(256, 256, 3, dtype=dtype) for dtype in (np.uint8, np.uint16, np.float32)]
    pipeline(images[1])
    monkeypatch.setattr("denoise.backends.cuda.device.cubin", None)
    pool = gpu.xp.get_default_memory_pool()
    used, total = pool.used_bytes(), pool.total_bytes()
    for index, (height, width) in enumerate(rng.integers(1, 256, (1000, 2))):
        assert pipeline(images[index % 3][:height, :width]).shape == (height, width, 3)
    assert pool.used_bytes() <= used
    assert pool.total_bytes() <= total + (32 << 20)


def test_ever_larger_images_do_not_fill_the_card(gpu):
    pipeline, pool = Pipeline([filters.Median(3)], "cuda"), gpu.xp.get_default_memory_pool()
    image = gpu.xp.zeros((4400, 8000), np.uint8)
    Pipeline(FAST, "cuda")(image)  # a larger tile before them must not hide their growth
    pool.free_all_blocks()  # or its result's block would serve them all
    before = pool.total_bytes()
    # 6 GB in all, and no result fits the memory of an earlier one.
    for height in range(4200, 4400):
        pipeline(image[:height])
    assert pool.total_bytes() - before < 2 * gpu.memory_budget


@pytest.mark.parametrize("resident", [False, True])
def test_tiles_shrink_when_the_card_is_full(gpu, monkeypatch, resident):
    pipeline, image = Pipeline(FAST, "cuda"), picture(900, 1100, 3)
    expected = pipeline(image)
    gpu.release()
    reserve, refused = gpu.device.reserve, []

    def scarce(size):
        if size > 16 << 20:
            refused.append(size)
            size = 1 << 50  # so that the driver itself refuses
        return reserve(size)

    monkeypatch.setattr(gpu.device, "reserve", scarce)
    result = pipeline(gpu.xp.asarray(image)).get() if resident else pipeline(image)
    np.testing.assert_array_equal(result, expected)
    assert refused
