"""Each kind of layer alone, on every back end, against float64 by its worst element."""

import numpy as np
import pytest
import reference

from denoise.backends.cpu import convolution as cpu
from denoise.backends.cuda import convolution as cuda
from denoise.graph.network import Convolution, Resampling

SAME, FOLD, UNFOLD = Resampling
GUARD = 4096
POISON = 0x7E01  # a NaN

# inputs, outputs, side, relu, residual, resampling: every kind that a U-Net of these widths has.
LAYERS = [
    (32, 32, 3, True, False, SAME),
    (32, 32, 3, False, True, FOLD),
    (64, 64, 3, True, False, SAME),
    (64, 64, 3, False, True, SAME),
    (96, 96, 3, False, True, SAME),
    (128, 128, 3, False, True, FOLD),
    (32, 256, 3, True, False, SAME),
    (128, 64, 1, False, False, SAME),
    (256, 128, 1, False, False, SAME),
    (128, 256, 1, False, True, UNFOLD),
]


def run_on_cpu(layer, features, residual):
    def padded(array):
        result = cpu.Features(*array.shape[1:], len(array))
        result.cells[...] = array.transpose(1, 2, 0)
        return result

    residual = None if residual is None else padded(residual)
    result = cpu.convolve(layer, cpu.prepare_weights(layer), padded(features), residual)
    return result.cells.transpose(2, 0, 1)


def run_on_card(device, layer, features, residual, shape, backwards):
    def upload(array):
        return device.constant(array.reshape(-1, 8, *array.shape[1:]).transpose(0, 2, 3, 1))

    weights = cuda.pack_weights(layer, cuda.choose_kernel(layer, device.card))
    held = [
        upload(features),
        device.constant(weights),
        None if residual is None else upload(residual),
    ]
    output = device.constant(np.full(np.prod(shape) + 2 * GUARD, POISON, np.uint16))
    inputs = [0 if array is None else device.address(array) for array in held]
    addresses = cuda.Addresses(*inputs, device.address(output) + 2 * GUARD)
    cuda.BoundLayer(device, layer, addresses, features.shape[1:], backwards).launch()

    written = device.to_host(output).view(np.uint16)
    assert (written[:GUARD] == POISON).all()
    assert (written[-GUARD:] == POISON).all()
    planes = written[GUARD:-GUARD].view(np.float16).reshape(-1, *shape[1:], 8)
    return planes.transpose(0, 3, 1, 2).reshape(shape)


def check_layer(backend, kind, size):
    inputs, outputs, side, relu, has_residual, resampling = kind
    if resampling == FOLD:
        size = tuple(length + length % 2 for length in size)
    rng = np.random.default_rng([inputs, outputs, *size])
    weights = reference.random_weights(rng, outputs, inputs, side, side)
    features = rng.standard_normal((inputs, *size)).astype(np.float16)
    residual = rng.standard_normal((outputs, *size)).astype(np.float16) if has_residual else None

    expected = reference.convolve(features, weights) + (0 if residual is None else residual)
    expected = np.maximum(expected, 0) if relu else expected
    expected = {SAME: np.asarray, FOLD: reference.fold, UNFOLD: reference.unfold}[resampling](
        expected
    )

    layer = Convolution("layer", weights, relu, None, resampling)
    if backend.name == "cpu":
        np.testing.assert_allclose(run_on_cpu(layer, features, residual), expected, 0, 1e-4)
    else:
        with backend.active():
            found = run_on_card(backend.device, layer, features, residual, expected.shape, relu)
        # One rounding to fp16, after sums in fp32.
        np.testing.assert_allclose(found.astype(np.float64), expected, 2**-11, 1e-4)


def name(value):
    return "-".join(str(getattr(part, "name", part)) for part in value)


@pytest.mark.parametrize("size", [(1, 1), (17, 35)], ids=name)
@pytest.mark.parametrize("kind", LAYERS, ids=name)
def test_layer_on_odd_sizes(backend, kind, size):
    check_layer(backend, kind, size)


@pytest.mark.parametrize("size", [(3, 131), (67, 2)], ids=name)
def test_layer_on_thin_sizes(backend, size):
    check_layer(backend, LAYERS[1], size)


@pytest.mark.parametrize("kind", [LAYERS[3], LAYERS[5], LAYERS[9]], ids=name)
def test_layer_with_more_tiles_than_a_card_has_multiprocessors(real_backend, kind):
    check_layer(real_backend, kind, (203, 331))
