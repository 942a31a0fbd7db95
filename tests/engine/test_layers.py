"""Each kind of layer alone, on every back end, against float64 by its worst element."""

import numpy as np
import pytest
import reference
from cpu_layers import convolve_on_cpu

from denoise.backends.cpu import convolution as cpu
from denoise.backends.cpu.jit import Processor
from denoise.backends.cpu.layer_kernel import LayerKernel
from denoise.backends.cuda.convolution import ConvolutionKernel
from denoise.backends.cuda.network_kernel import NO_ENCODING, Addresses
from denoise.backends.cuda.residual_block import ResidualBlockKernel
from denoise.backends.cuda.residual_block_mma import MmaBlockKernel
from denoise.graph.network import Convolution, Resampling

SAME, SPACE_TO_DEPTH, DEPTH_TO_SPACE = Resampling
GUARD = 4096
POISON = 0x7E01  # a NaN

# inputs, outputs, side, relu, residual, resampling: every kind that a U-Net of these widths has.
LAYERS = [
    (32, 32, 3, True, False, SAME),
    (32, 32, 3, False, True, SPACE_TO_DEPTH),
    (64, 64, 3, True, False, SAME),
    (64, 64, 3, False, True, SAME),
    (96, 96, 3, False, True, SAME),
    (128, 128, 3, False, True, SPACE_TO_DEPTH),
    (32, 256, 3, True, False, SAME),
    (128, 64, 1, False, False, SAME),
    (256, 128, 1, False, False, SAME),
    (128, 256, 1, False, True, DEPTH_TO_SPACE),
]


def run_on_cpu(layer, features, residual):
    cells = convolve_on_cpu(layer, features, residual).cells.transpose(2, 0, 1)
    return cells[: layer.out_channels] if layer.resampling == SAME else cells


def run_on_card(device, step, features, residual, shape, backwards=False):
    def upload(array):
        return device.constant(array.reshape(-1, 8, *array.shape[1:]).transpose(0, 2, 3, 1))

    held = [
        upload(features),
        device.constant(step.pack_weights()),
        None if residual is None else upload(residual),
    ]
    output = device.constant(np.full(np.prod(shape) + 2 * GUARD, POISON, np.uint16))
    inputs = [0 if array is None else device.address(array) for array in held]
    addresses = Addresses(*inputs, device.address(output) + 2 * GUARD)
    step.bind(device, addresses, features.shape[1:], backwards)(NO_ENCODING, None)

    written = device.to_host(output).view(np.uint16)
    assert (written[:GUARD] == POISON).all()
    assert (written[-GUARD:] == POISON).all()
    slices = written[GUARD:-GUARD].view(np.float16).reshape(-1, *shape[1:], 8)
    return slices.transpose(0, 3, 1, 2).reshape(shape)


def check_layer(backend, kind, size):
    inputs, outputs, side, relu, has_residual, resampling = kind
    if resampling == SPACE_TO_DEPTH:
        size = tuple(length + length % 2 for length in size)
    rng = np.random.default_rng([inputs, outputs, *size])
    weights = reference.random_weights(rng, outputs, inputs, side, side)
    features = rng.standard_normal((inputs, *size)).astype(np.float16)
    residual = rng.standard_normal((outputs, *size)).astype(np.float16) if has_residual else None

    expected = reference.convolve(features, weights) + (0 if residual is None else residual)
    expected = np.maximum(expected, 0) if relu else expected
    expected = {
        SAME: np.asarray,
        SPACE_TO_DEPTH: reference.space_to_depth,
        DEPTH_TO_SPACE: reference.depth_to_space,
    }[resampling](expected)

    layer = Convolution("layer", weights, relu, None, resampling)
    if backend.name == "cpu":
        np.testing.assert_allclose(run_on_cpu(layer, features, residual), expected, 0, 1e-4)
    else:
        with backend.active():
            step = ConvolutionKernel(layer, backend.device.card)
            found = run_on_card(backend.device, step, features, residual, expected.shape, relu)
        # One rounding to fp16, after sums in fp32.
        np.testing.assert_allclose(found.astype(np.float64), expected, 2**-11, 1e-4)


def name(value):
    return "-".join(str(getattr(part, "name", part)) for part in value)


@pytest.mark.parametrize("size", [(1, 1), (17, 35)], ids=name)
@pytest.mark.parametrize("kind", LAYERS, ids=name)
def test_layer_on_odd_sizes(backend, kind, size):
    check_layer(backend, kind, size)


def test_1x1_layer_whose_rows_are_cut_anew(backend):
    check_layer(backend, (128, 128, 1, False, True, SAME), (12, 40))


@pytest.mark.parametrize("size", [(3, 131), (67, 2)], ids=name)
def test_layer_on_thin_sizes(backend, size):
    check_layer(backend, LAYERS[1], size)


class WideKernel(LayerKernel):
    """AVX-512's tile, in whatever instructions its processor has."""

    tile = LayerKernel(3, Processor("", "+avx512f")).tile


@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
@pytest.mark.parametrize("kernel", [LayerKernel, WideKernel])
@pytest.mark.parametrize("kind", [(32, 12, 3, False, False, SAME), LAYERS[1], LAYERS[9]], ids=name)
def test_cpu_layer_in_each_tile_with_the_oldest_instructions(backend, monkeypatch, kernel, kind):
    monkeypatch.setattr(cpu, "kernel_for", lambda side: kernel(side, Processor("", "")))
    check_layer(backend, kind, (27, 35))


@pytest.mark.parametrize("kind", [LAYERS[3], LAYERS[5], LAYERS[9]], ids=name)
def test_layer_with_more_tiles_than_a_card_has_multiprocessors(real_backend, kind):
    check_layer(real_backend, kind, (203, 331))


@pytest.mark.parametrize(
    ("backend", "fuse", "channels"),
    [
        pytest.param(f"{kind}-{path}", fuse, channels, marks=marks)
        for kind, marks in (("emulated", ()), ("gpu", pytest.mark.gpu))
        for path, fuse, channels in [
            ("wgmma", ResidualBlockKernel, 32),
            ("wgmma", ResidualBlockKernel, 64),
            ("mma", MmaBlockKernel, 32),
        ]
    ],
    indirect=["backend"],
)
@pytest.mark.parametrize(
    ("size", "resampling"),
    [
        ((1, 1), SAME),
        ((29, 7), SAME),
        ((5, 120), SAME),
        ((3, 121), SAME),
        ((2, 362), SPACE_TO_DEPTH),
        ((10, 122), SPACE_TO_DEPTH),
    ],
    ids=str,
)
def test_fused_block_equals_its_two_layers(backend, fuse, channels, size, resampling):
    rng = np.random.default_rng([channels, *size])
    weights = [reference.random_weights(rng, channels, channels, 3, 3) for _ in range(2)]
    first = Convolution("first", weights[0], relu=True)
    second = Convolution("second", weights[1], resampling=resampling)
    features = rng.standard_normal((channels, *size)).astype(np.float16)
    expected = features + reference.convolve(
        np.maximum(reference.convolve(features, weights[0]), 0), weights[1]
    )
    expected = reference.space_to_depth(expected) if resampling == SPACE_TO_DEPTH else expected

    device = backend.device
    with backend.active():
        fused = run_on_card(device, fuse(first, second), features, None, expected.shape)
        inner = run_on_card(
            device, ConvolutionKernel(first, device.card), features, None, features.shape
        )
        apart = run_on_card(
            device, ConvolutionKernel(second, device.card), inner, features, expected.shape
        )
    # The inner activation's rounding to fp16 adds about 1.5e-4 RMS.
    np.testing.assert_allclose(fused.astype(np.float64), expected, 2**-11, 1e-3)
    # Sums in another order may round to the next half.
    np.testing.assert_allclose(fused.astype(np.float64), apart, 2**-10, 5e-4)
