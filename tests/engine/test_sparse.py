"""2:4 sparse weights: their kernel against float64, their file, and who uses them."""

from dataclasses import replace

import emulator
import numpy as np
import pytest
import reference
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from test_layers import GUARD, POISON
from test_mixed_precision import in_slices

from benchmarks.simulated_fp8 import SimulatedFp8
from denoise import Pipeline, filters, models
from denoise.backends.cuda.backend import CudaBackend
from denoise.backends.cuda.network_kernel import NO_ENCODING, Addresses
from denoise.backends.cuda.sparse_block import SparseBlockKernel
from denoise.backends.cuda.sparse_convolution import SparseConvolutionKernel
from denoise.compiler.fusion import compile_network
from denoise.errors import InputError
from denoise.graph import fp8
from denoise.graph.network import Convolution, Resampling
from denoise.graph.sparsity import SparseWeights
from denoise.models import sparse

IMAGE = np.random.default_rng(0).integers(100, 150, (21, 38, 3), np.uint8)


def pruned(weights):
    """The larger two of every four weights, and those as a dense array."""
    scale, rows = fp8.weight_scale(weights), weights.transpose(0, 2, 3, 1).astype(np.float32)
    mask = (np.abs(rows).reshape(-1, 4).argsort().argsort() >= 2).reshape(rows.shape)
    rounded = fp8.nearest_fp8(rows / scale)
    kept = fp8.fp8_bits(rounded[mask]).reshape(*rows.shape[:3], -1)
    return SparseWeights(kept, mask, scale), (rounded * mask * scale).transpose(0, 3, 1, 2)


@pytest.fixture
def hopper(fp8_backend):
    if fp8_backend.device.card.path != "wgmma":
        pytest.skip("only Hopper has the sparse kernel")
    return fp8_backend


def test_every_byte_expands_to_its_value():
    values = fp8.nearest_fp8(np.geomspace(1e-4, 448, 9 * 128) * np.tile([1, -1], 9 * 64))
    mask = np.tile([True, False, False, True], 9 * 64).reshape(1, 3, 3, -1)
    dense = SparseWeights(fp8.fp8_bits(values).reshape(1, 3, 3, -1), mask, 0.5).dense()
    np.testing.assert_array_equal(dense.transpose(0, 2, 3, 1)[mask], values / 2)


@pytest.mark.parametrize(
    ("inputs", "outputs", "kind", "backwards"),
    [
        (128, 128, "residual", False),
        (128, 128, "hidden", False),
        (128, 256, "relu", True),
        (256, 256, "residual", True),
        (256, 128, "space-to-depth", False),
    ],
)
def test_layer_is_exact(hopper, inputs, outputs, kind, backwards):
    """With whole numbers no sum is rounded, so one weight in the wrong place shows."""
    hidden, relu = kind == "hidden", kind in ("hidden", "relu")
    resampling = Resampling.SPACE_TO_DEPTH if kind == "space-to-depth" else Resampling.SAME
    size = (18, 52 * 128 // inputs) if hopper.xp is np else (106, 330)
    rng, device = np.random.default_rng([inputs, outputs]), hopper.device
    weights = rng.integers(-3, 4, (outputs, inputs, 3, 3)).astype(np.float16)
    kept, dense = pruned(weights)
    features, residual = (
        rng.integers(-2, 3, (n, *size)).astype(np.float16) for n in (inputs, outputs)
    )
    expected = reference.convolve(features, dense)
    expected = expected.clip(min=0) if relu else expected + residual
    expected = reference.space_to_depth(expected) if resampling else expected

    layer = Convolution("layer", weights, relu, resampling=resampling, fp8=True, sparse=kept)
    step = SparseConvolutionKernel(layer, device.card, writes_fp8=not resampling)
    source = in_slices(fp8.fp8_bits(features.astype(np.float32)), 16)
    blank = [np.full(n + GUARD, POISON, np.uint16) for n in (expected.size, expected.size // 2)]
    with hopper.active():
        held = [
            *map(device.constant, (source, step.pack_weights(), in_slices(residual, 8), *blank))
        ]
        addresses = Addresses(*map(device.address, held[:4]), fp8_output=device.address(held[4]))
        addresses = replace(addresses, residual=0) if relu else addresses
        addresses = replace(addresses, output=0) if hidden else addresses
        step.bind(device, addresses, size, backwards)(NO_ENCODING, None)
        halves, rounded = (device.to_host(each).view(np.uint16) for each in held[3:])
    assert (halves[-GUARD:] == POISON).all()
    assert (rounded[-GUARD:] == POISON).all()
    if not hidden:
        written = halves[:-GUARD].view(np.float16)
        np.testing.assert_array_equal(written, in_slices(expected, 8).ravel())
    if not resampling:
        bits = fp8.fp8_bits(fp8.nearest_fp8(expected))
        np.testing.assert_array_equal(rounded[:-GUARD].view(np.uint8), in_slices(bits, 16).ravel())


@pytest.mark.parametrize(
    ("size", "resampling"),
    [((5, 61), Resampling.SAME), ((1, 1), Resampling.SAME), ((14, 122), Resampling.SPACE_TO_DEPTH)],
    ids=str,
)
def test_block_is_exact(hopper, size, resampling):
    """Features of up to 20 need rounding to E4M3, and must keep their value as the residual."""
    rng, device = np.random.default_rng(size), hopper.device
    size = size if hopper.xp is np or size == (1, 1) else (size[0] + 90, size[1] + 240)
    # Few weights, so that the sums stay within the bits that Hopper keeps of them.
    shape = 2, 128, 128, 3, 3
    weights = (rng.integers(-1, 2, shape) * (rng.random(shape) < 0.05)).astype(np.float16)
    kept, dense = zip(*map(pruned, weights), strict=True)
    features = rng.integers(-20, 21, (128, *size)).astype(np.float16)
    hidden = reference.convolve(fp8.nearest_fp8(features), dense[0]).clip(min=0)
    sums = reference.convolve(fp8.nearest_fp8(hidden), dense[1])
    expected = sums.astype(np.float16) + features
    expected = reference.space_to_depth(expected) if resampling else expected

    first = Convolution("first", weights[0], True, fp8=True, sparse=kept[0])
    second = Convolution("second", weights[1], resampling=resampling, fp8=True, sparse=kept[1])
    step = SparseBlockKernel(first, second)
    blank = np.full(expected.size + GUARD, POISON, np.uint16)
    with hopper.active():
        held = [*map(device.constant, (in_slices(features, 8), step.pack_weights(), blank))]
        source, packed, target = map(device.address, held)
        step.bind(device, Addresses(source, packed, 0, target), size, False)(NO_ENCODING, None)
        written = device.to_host(held[2]).view(np.uint16)
    assert (written[-GUARD:] == POISON).all()
    np.testing.assert_array_equal(written[:-GUARD].view(np.float16), in_slices(expected, 8).ravel())


@pytest.mark.parametrize(
    ("dense", "expected"),
    [
        (None, ["residual_block_sparse"] * 2),
        ("0.first", ["convolution_wgmma", "convolution_sparse", "residual_block_sparse"]),
        # The first block would have to write a copy in FP8.
        ("1.second", ["convolution_sparse"] * 3 + ["convolution_wgmma"]),
    ],
)
def test_a_block_is_fused_unless_a_copy_in_fp8_is_wanted_of_it(dense, expected):
    model = models.build(reference.random_unet([32, 128], [0, 2]), [32, 128], [0, 2])
    operations = [
        replace(each, sparse=pruned(each.weights)[0])
        if getattr(each, "fp8", False) and each.name != f"layer encoder.1.{dense}"
        else each
        for each in model.operations_in("mixed")
    ]
    backend = CudaBackend(emulator.EmulatedDevice(emulator.card(90, "wgmma")))
    network = compile_network(tuple(operations), backend)
    steps = zip(network.fusions, network.kernels, strict=True)
    assert [step.name for fusion, step in steps if fusion.layers[0].fp8] == expected


@pytest.mark.parametrize(("tier", "count"), [("balanced", 14), ("best", 14), ("fast", 0)])
def test_the_shipped_sparse_weights_belong_to_their_models(tier, count):
    _, *layers, _ = models.shipped(tier).operations_in("mixed")
    assert sum(bool(each.sparse) for each in layers) == count


@pytest.fixture
def weights(tmp_path):
    """A model with sparse weights beside it, and the same without."""
    widths, depths = [32, 128], [0, 1]
    tensors = reference.random_unet(widths, depths)
    paths = [
        reference.save_unet(tmp_path / f"{n}.safetensors", tensors, widths, depths) for n in "ab"
    ]
    model = models.load(paths[1])
    layers = {name: pruned(model.tensors[name])[0] for name in model.description.fp8_layers}
    sparse.write(sparse.beside(paths[0]), layers, model.tensors, "test")
    return paths


def result(path, backend, precision="mixed"):
    step = filters.Neural(weights=path, precision=precision)
    return Pipeline([step], backend)(IMAGE, dtype=np.float32)


def test_only_hopper_uses_them_and_only_in_mixed_precision(fp8_backend, weights):
    np.testing.assert_array_equal(*(result(each, fp8_backend, "fp16") for each in weights))
    beside, alone = (result(each, fp8_backend) for each in weights)
    if fp8_backend.device.card.path == "wgmma":
        simulated = result(weights[0], SimulatedFp8())
        assert np.std(beside - simulated) < 0.1 * np.std(beside - alone)
    else:
        np.testing.assert_array_equal(beside, alone)


@pytest.mark.parametrize(("widths", "depths"), [([64, 64], [2, 0]), ([32, 64], [0, 1])], ids=str)
def test_a_narrow_block_gives_what_its_weights_would_if_dense(hopper, tmp_path, widths, depths):
    tensors = reference.random_unet(widths, depths)
    path = reference.save_unet(tmp_path / "a.safetensors", tensors, widths, depths)
    model, layers = models.load(path), {}
    for name in model.description.prunable_layers:
        layers[name], dense = pruned(model.tensors[name])
        tensors[f"{name}.weight"] = np.ascontiguousarray(dense, np.float16)
    sparse.write(sparse.beside(path), layers, model.tensors, "test")
    as_dense = reference.save_unet(tmp_path / "b.safetensors", tensors, widths, depths)
    expected = result(as_dense, hopper, "fp16")
    assert np.abs(result(path, hopper, "fp16") - expected).max() > 1
    np.testing.assert_allclose(result(path, hopper), expected, atol=0.1)


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("mask", lambda mask: mask | 1, "does not keep 2 of every 4"),
        ("kept", lambda kept: kept[1:], "wrong shape"),
        ("kept", lambda kept: kept | 0x7F, "NaN"),
        ("scale", lambda scale: scale * np.inf, "NaN"),
    ],
)
def test_a_damaged_file_is_refused_by_name(weights, part, change, cause):
    path, name = sparse.beside(weights[0]), f"encoder.1.0.first.{part}"
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    stored = load_file(path)
    save_file(stored | {name: change(stored[name])}, path, metadata)
    with pytest.raises(InputError, match=rf"a\.sparse\.safetensors.*{cause}"):
        result(weights[0], SimulatedFp8())


def test_those_of_other_weights_are_refused(weights):
    tensors = reference.random_unet([32, 128], [0, 1])
    tensors["head.weight"] *= 2
    reference.save_unet(weights[0], tensors, [32, 128], [0, 1])
    with pytest.raises(InputError, match="trained for other weights"):
        result(weights[0], SimulatedFp8())
    assert result(weights[0], "cpu", "fp16").shape == IMAGE.shape
