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


def test_new_sizes_compile_nothing_and_keep_no_memory(gpu, monkeypatch):
    pipeline, rng = Pipeline(FAST, "cuda"), np.random.default_rng(0)
    image = picture(256, 256, 3)
    pipeline(image)
    monkeypatch.setattr("denoise.backends.cuda.device.cubin", None)
    held = gpu.xp.get_default_memory_pool().used_bytes()
    for height, width in rng.integers(1, 256, (200, 2)):
        assert pipeline(image[:height, :width]).shape == (height, width, 3)
    assert gpu.xp.get_default_memory_pool().used_bytes() <= held


def test_tiles_shrink_when_the_card_is_full(gpu, monkeypatch):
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
    np.testing.assert_array_equal(pipeline(image), expected)
    assert refused
