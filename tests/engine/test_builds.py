"""The network's kernels compile for every supported card, and the cache survives misuse."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import emulator
import numpy as np
import pytest
import reference
from disassembly import ARCHITECTURES, check_builds

from denoise import models
from denoise.backends.cuda import compiler
from denoise.backends.cuda.backend import CudaBackend
from denoise.backends.cuda.convolution import ConvolutionKernel
from denoise.backends.cuda.guessing import GUESSED_TYPES
from denoise.backends.cuda.network_kernel import Addresses
from denoise.compiler.fusion import compile_network
from denoise.errors import DeviceError
from denoise.graph.network import Convolution

# Between them these widths need every tile that a model can.
WIDTHS = ([32, 64, 128], [64, 96])
MODELS = [
    models.build(reference.random_unet(widths, [1] * len(widths)), widths, [1] * len(widths))
    for widths in WIDTHS
]


def kernels(card):
    backend, found = CudaBackend(emulator.EmulatedDevice(card)), []
    for model in MODELS:
        found += compile_network(model.operations, backend).kernels
        found += compile_network(model.operations_in("mixed"), backend).kernels
        found += [ConvolutionKernel(layer, card) for layer in model.layers]
        found.append(ConvolutionKernel(model.layers[0], card, encodes=True))
        found.append(ConvolutionKernel(model.layers[-1], card, decodes=True))
    encode, *layers, decode = MODELS[0].operations
    for dtype in GUESSED_TYPES[: 3 if card.path == "wgmma" else 1]:
        first, last = (replace(each, guessed_type=dtype) for each in (encode, decode))
        found += compile_network((first, *layers, last), backend).kernels
    return [each.kernel for each in found]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_convolutions_use_tensor_cores_and_do_not_spill(architecture):
    codes = check_builds(kernels, architecture)
    for kernel, code in codes.items():
        if kernel["READS_FP8"]:
            assert re.search(r"\bQG?MMA\.", code)
        if kernel.name.endswith("wgmma"):
            # A wait for each product would mean that the compiler had serialised them.
            assert code.count("GMMA.") >= 4 * code.count("WARPGROUP.DEPBAR") > 0
        elif architecture == "sm_75":
            assert re.search(r"HMMA\.1688", code)
            assert "LDGSTS" not in code
        elif not kernel["READS_FP8"]:
            assert re.search(r"HMMA\.16816", code)
    assert (architecture == "sm_90a") == any("HGMMA" in code for code in codes.values())


def test_sparse_kernels_use_sparse_products_and_do_not_spill():
    def of_sparse_layers(card):
        backend = CudaBackend(emulator.EmulatedDevice(card))
        for tier in ("balanced", "best"):
            network = compile_network(models.shipped(tier).operations_in("mixed"), backend)
            for fusion, step in zip(network.fusions, network.kernels, strict=True):
                if any(layer.sparse for layer in fusion.layers):
                    yield step.kernel

    codes = check_builds(of_sparse_layers, "sm_90a")
    assert len({kernel.name for kernel in codes}) == 3
    for code in codes.values():
        assert code.count("GMMA.SP.") >= 4 * code.count("WARPGROUP.DEPBAR") > 0


@pytest.mark.parametrize(
    ("architecture", "stages", "fuses", "fp8"),
    [
        ("sm_75", 1, False, False),
        ("sm_80", 2, True, False),
        ("sm_86", 1, False, False),
        ("sm_89", 1, True, True),
        ("sm_100", 2, True, False),
        ("sm_120", 1, True, True),
    ],
)
def test_each_generation_gets_tiles_that_suit_it(architecture, stages, fuses, fp8):
    card = emulator.card(*ARCHITECTURES[architecture])
    chosen = kernels(card)
    layers = [each for each in chosen if each.name == "convolution_mma"]
    for each in layers:
        assert each["BLOCKS"] >= 2
        assert each["BLOCKS"] * (each.shared_bytes + 1024) <= card.shared_per_multiprocessor
    wide = [each for each in layers if (each["SIDE"], each["TILE_COLUMNS"]) == (3, 64)]
    assert {each["STAGES"] for each in wide if not each["READS_PIXELS"]} == {stages}
    assert any(each.name == "residual_block_mma" for each in chosen) == fuses
    assert any(each["READS_FP8"] for each in chosen) == fp8


@pytest.mark.parametrize("multiprocessors", [1, 14, 114, 132])
@pytest.mark.parametrize("architecture", ["sm_89", "sm_90a"])
def test_a_1x1_layer_fills_the_card_once(monkeypatch, architecture, multiprocessors):
    card = replace(emulator.card(*ARCHITECTURES[architecture]), multiprocessors=multiprocessors)
    device, grids = emulator.EmulatedDevice(card), []
    monkeypatch.setattr(device, "prepare_launch", lambda _, blocks, *__: grids.append(blocks))
    step = ConvolutionKernel(Convolution("up", np.ones((512, 256, 1, 1), np.float16)), card)
    step.bind(device, Addresses(0, 0, 0, 0), (270, 480), False)
    # On Hopper a block keeps the weights of one of the four column tiles.
    expected = max(multiprocessors // 4, 1) * 4 if card.path == "wgmma" else 2 * multiprocessors
    assert grids == [expected]


@pytest.fixture
def build(tmp_path, monkeypatch):
    pytest.importorskip("cupy", reason="compiling kernels needs the cuda12 or cuda13 extra")
    monkeypatch.setenv("DENOISE_CACHE", str(tmp_path / "cache"))
    kernel = ConvolutionKernel(MODELS[0].layers[3], emulator.card(80, "mma")).kernel
    return lambda architecture="sm_80": compiler.cubin(kernel, architecture, "mma")


def test_second_build_comes_from_the_cache(build, monkeypatch):
    code = build()
    monkeypatch.setattr(compiler, "_compile", None)
    assert build() == code


def test_changed_header_misses_the_cache(build, monkeypatch):
    build()
    monkeypatch.setattr(compiler, "sources_digest", lambda: "changed")
    build()
    assert len(list(compiler.cache_folder().iterdir())) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:99] + b"x" + data[100:]]
)
def test_damaged_cache_is_mended(build, damage):
    code = build()
    (file,) = compiler.cache_folder().iterdir()
    sound = file.read_bytes()
    file.write_bytes(damage(sound))
    assert build() == code
    assert file.read_bytes() == sound


def test_unwritable_cache_costs_only_time(build):
    compiler.cache_folder().write_text("a file is in the way")
    assert build().startswith(b"\x7fELF")


def test_cache_can_be_filled_twice_at_once(build):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(build, ["sm_80"] * 2)
    assert first == second == build()
    assert len(list(compiler.cache_folder().iterdir())) == 1


def test_card_unknown_to_nvrtc_is_named(build):
    with pytest.raises(DeviceError, match="sm_990"):
        build("sm_990")
