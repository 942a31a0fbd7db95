"""FP8: the rounding, each kind of layer against float64, and whole pictures beside fp16."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import reference
from test_layers import GUARD, POISON

from benchmarks.pictures import with_noise
from benchmarks.precision import as_bayer
from benchmarks.simulated_fp8 import SimulatedFp8
from denoise import Pipeline, denoise, filters, models, read
from denoise.backends.cpu import CpuBackend
from denoise.backends.cuda.convolution import ConvolutionKernel
from denoise.backends.cuda.network_kernel import NO_ENCODING, Addresses
from denoise.errors import DenoiseWarning, InputError
from denoise.graph import fp8
from denoise.graph.network import Convolution, Resampling
from denoise.metrics import psnr

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


def test_rounding_equals_pytorchs_for_every_half():
    torch = pytest.importorskip("torch")
    halves = EVERY_HALF[np.isfinite(EVERY_HALF)]
    expected = torch.tensor(halves).clamp(-448, 448).to(torch.float8_e4m3fn)
    rounded = fp8.nearest_fp8(halves)
    np.testing.assert_array_equal(rounded, expected.float())
    np.testing.assert_array_equal(fp8.fp8_bits(rounded), expected.view(torch.uint8))


@pytest.mark.parametrize("gain", [1e-2, 1, 1e3])
def test_rounded_weights_keep_each_windows_sum(gain):
    weights = reference.random_weights(np.random.default_rng(0), 32, 32, 3, 3, gain=gain)
    scaled = weights.astype(np.float32) / fp8.weight_scale(weights)
    carried, alone = (
        each - scaled for each in (fp8.round_weights(weights), fp8.nearest_fp8(scaled))
    )
    assert carried.std() < 0.04 * scaled.std()
    assert carried.sum((2, 3)).std() < alone.sum((2, 3)).std() / 10


def test_only_wide_3x3_layers_before_the_last_block_are_rounded():
    names = {tier: models.shipped(tier).description.fp8_layers for tier in ("fast", "best")}
    assert names["fast"] == {"encoder.2.0.first", "encoder.2.0.second"}
    layers = models.shipped("best").description.layers
    left = [each.name for each in layers if each.kind == "3x3" and each.name not in names["best"]]
    assert left == ["head", "decoder.0.2.first", "decoder.0.2.second", "tail"]


def in_slices(array, channels):
    return array.reshape(-1, channels, *array.shape[1:]).transpose(0, 2, 3, 1)


def run_layer(device, layer, features, residual, shape):
    """Its result as halves, and as the bytes of FP8."""
    step = ConvolutionKernel(layer, device.card, writes_fp8=True)
    source = in_slices(fp8.fp8_bits(features), 16) if layer.fp8 else in_slices(features, 8)
    held = [device.constant(each) for each in (source, step.pack_weights(), in_slices(residual, 8))]
    count = np.prod(shape)
    outputs = [device.constant(np.full(n + GUARD, POISON, np.uint16)) for n in (count, count // 2)]
    *inputs, halves, rounded = map(device.address, held + outputs)
    addresses = Addresses(*inputs, halves, fp8_output=rounded)
    step.bind(device, addresses, features.shape[1:], False)(NO_ENCODING, None)
    for output, dtype in zip(outputs, (np.float16, np.uint8), strict=True):
        written = device.to_host(output).view(np.uint16)
        assert (written[-GUARD:] == POISON).all()
        slices = (
            written[:-GUARD].view(dtype).reshape(-1, *shape[1:], 16 // np.dtype(dtype).itemsize)
        )
        yield slices.transpose(0, 3, 1, 2).reshape(shape)


@pytest.mark.parametrize(
    ("inputs", "outputs", "side", "resampling"),
    [
        (128, 128, 3, Resampling.SAME),
        (256, 128, 3, Resampling.SAME),
        (128, 256, 1, Resampling.SAME),
        (64, 512, 1, Resampling.DEPTH_TO_SPACE),
    ],
)
def test_layer_reads_and_writes_fp8(fp8_backend, inputs, outputs, side, resampling):
    size = (9, 35) if fp8_backend.xp is np else (203, 331)
    rng = np.random.default_rng([inputs, outputs])
    weights = reference.random_weights(rng, outputs, inputs, side, side)
    layer = Convolution("layer", weights, resampling=resampling, fp8=side == 3)
    features, residual = (
        rng.standard_normal((n, *size)).astype(np.float16) for n in (inputs, outputs)
    )
    residual[0, 0, 0] = 3000  # beyond FP8
    if layer.fp8:
        features = fp8.nearest_fp8(features)
        weights = fp8.round_weights(weights) * fp8.weight_scale(weights)
    expected = reference.convolve(features, weights) + residual
    expected = reference.depth_to_space(expected) if resampling else expected

    with fp8_backend.active():
        halves, rounded = run_layer(fp8_backend.device, layer, features, residual, expected.shape)
    # Hopper keeps only about 14 bits of a sum of FP8 products, at each of up to 72 steps.
    loose_sums = layer.fp8 and fp8_backend.xp is not np
    error = 72 * 2**-14 * np.abs(expected - residual).max() if loose_sums else 1e-4
    np.testing.assert_allclose(halves.astype(np.float64), expected, 2**-11, error)
    np.testing.assert_array_equal(rounded, fp8.fp8_bits(fp8.nearest_fp8(halves)))


@pytest.mark.parametrize(
    ("widths", "depths", "gain"),
    [
        ([64, 128], [1, 2], 1),
        ([128, 128], [1, 0], 1),
        ([32, 128, 128], [0, 1, 0], 1),
        ([32, 128], [0, 1], 4096),
    ],
    ids=str,
)
def test_network_is_within_fp8s_precision(fp8_backend, tmp_path, widths, depths, gain):
    """The gain makes the features far larger than FP8 can hold."""
    tensors = reference.random_unet(widths, depths)
    tensors["head.weight"] *= gain
    tensors["tail.weight"] /= gain
    weights = reference.save_unet(tmp_path / "w.safetensors", tensors, widths, depths)
    image = np.random.default_rng(0).integers(100, 150, (21, 38, 3), np.uint8)
    exact, mixed = (
        Pipeline([filters.Neural(weights=weights, precision=each)], fp8_backend)(
            image, dtype=np.float32
        )
        for each in ("fp16", "mixed")
    )
    assert 0 < np.std(mixed - exact) < 0.04 * np.std(exact - image)


@pytest.mark.parametrize("fp8_backend", ["emulated-sm89"], indirect=True)
def test_the_benchmarks_simulation_rounds_as_the_kernels_do(fp8_backend, tmp_path):
    """Its features are not rounded to halves first, so a few fall on the other side of a step."""
    widths, depths = [32, 128], [0, 1]
    tensors = reference.random_unet(widths, depths)
    weights = reference.save_unet(tmp_path / "w.safetensors", tensors, widths, depths)
    image = np.random.default_rng(0).integers(100, 150, (21, 38, 3), np.uint8)

    def result(backend, precision):
        step = filters.Neural(weights=weights, precision=precision)
        return Pipeline([step], backend)(image, dtype=np.float32)

    exact, kernels = result("cpu", "fp16"), result(fp8_backend, "mixed")
    np.testing.assert_allclose(result(SimulatedFp8(), "fp16"), exact, atol=1e-3)
    simulated = result(SimulatedFp8(), "mixed")
    assert np.std(simulated - exact) == pytest.approx(np.std(kernels - exact), rel=0.05)
    assert np.std(simulated - kernels) < 0.5 * np.std(kernels - exact)


def test_a_device_without_fp8_says_so_once_and_gives_the_usual_result():
    image = np.random.default_rng(0).integers(100, 150, (21, 38, 3), np.uint8)
    step, backend = filters.Neural("fast", precision="Mixed"), CpuBackend()
    with pytest.warns(DenoiseWarning, match="mixed precision is not used"):
        result = Pipeline([step], backend)(image)
    with warnings.catch_warnings(action="error"):
        Pipeline([step], backend)(image[1:])
        np.testing.assert_array_equal(
            result, Pipeline([replace(step, precision="fp16")], backend)(image)
        )


def test_an_unknown_precision_is_refused():
    with pytest.raises(InputError, match=r"fp16.*mixed"):
        denoise(np.zeros((8, 8), np.uint8), precision="int8")


@pytest.fixture
def coffee(gpu, pytestconfig):
    if not gpu.networks.has_fp8:
        pytest.skip("the card has no FP8")
    return [
        read(pytestconfig.rootpath / "samples" / f"coffee_{n}.png").pixels
        for n in ("noisy", "clean")
    ]


@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
def test_a_photo_loses_little_whole_or_tiled(gpu, coffee, quality):
    noisy, clean = coffee
    step = filters.Neural(quality, precision="mixed")
    whole = Pipeline([step], gpu)(noisy)
    assert psnr(clean, whole) > psnr(clean, denoise(noisy, quality, device="cuda")) - 0.2
    large = np.tile(noisy, (4, 3, 1))
    tiled = Pipeline([step], gpu, memory_budget=160 << 20)(large)
    assert np.abs(tiled.astype(int) - Pipeline([step], gpu)(large)).max() <= 1


@pytest.mark.parametrize(
    ("arrange", "options"),
    [
        (lambda image: (image / np.float32(255)) ** 2.2, {"content": "render"}),
        (lambda image: np.stack([image, np.roll(image, 1, 0)]), {"time_axis": 0}),
        (lambda image: with_noise(as_bayer(image), 10), {"cfa": "RGGB"}),
    ],
    ids=["render", "frames", "mosaic"],
)
def test_every_kind_of_model_takes_it(coffee, arrange, options):
    image = arrange(coffee[0])
    exact, mixed = (
        denoise(image, device="cuda", dtype=np.float32, precision=each, **options)
        for each in ("fp16", "mixed")
    )
    assert 0 < np.std(mixed - exact) < 0.15 * np.std(exact - image)
