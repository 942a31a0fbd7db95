"""Back ends to test on: the CPU, each CUDA path emulated and on a real card, and Vulkan."""

import os
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import emulator
import pytest
from hypothesis import settings

from denoise import backends
from denoise.backends.cuda import discovery
from denoise.backends.cuda.backend import CudaBackend
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.vulkan import discovery as vulkan_discovery
from denoise.errors import DeviceError

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
# mma-sm75 differs from mma only in PTX, which the emulator replaces, and in having one stage.
EMULATED = {
    "emulated-wgmma": (90, "wgmma"),
    "emulated-mma": (80, "mma"),
    "emulated-sm75": (75, "mma-sm75"),
}
EMULATED_FOR_FP8 = {"emulated-sm89": (89, "mma")}
REAL = [pytest.param(f"gpu-{path}", marks=pytest.mark.gpu) for path in discovery.PATHS]
VULKAN = ["software-vulkan", pytest.param("gpu-vulkan", marks=pytest.mark.gpu)]
# The tests that run on Vulkan, by how their ids start. The rest use CUDA's own interfaces.
ON_VULKAN = (
    "tests/classical/",
    "tests/engine/test_any_model.py",
    "tests/engine/test_models.py",
    "tests/engine/test_network.py",
    "tests/engine/test_render_operations.py",
    "tests/mosaics/",
    "tests/pictures/test_controls.py",
    "tests/pictures/test_goldens.py",
    "tests/pictures/test_renders.py",
    "tests/pictures/test_scaling.py",
    "tests/pictures/test_tiles.py",
    "tests/vulkan/",
)
# By their ids too: what a software device is too slow for, or has no tensor cores for.
NOT_IN_SOFTWARE = (
    "test_explain_says_what_runs_on_tensor_cores",
    "test_exported_model_equals_pytorch",
    "test_nlm_follows_its_definition[shape0",
    "test_nlm_follows_its_definition[shape3",
    "test_nlm_is_no_worse",
    "test_shipped_shapes",
    "test_the_same_input_gives_the_same_bits",
    "test_tiled_equals_untiled",
    "test_tiles_share_one_range",
    "test_a_gray_picture_with_a_red_corner",
    "test_cli[software-vulkan-cells",
    "test_tiles_give_the_whole_images_result[software-vulkan-dct",
    "test_tiles_give_the_whole_images_result[software-vulkan-nlm",
    "cells-best",
    "stars-best",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")


def pytest_collection_modifyitems(items):
    def suits(item):
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = {value for value in values if isinstance(value, str)}
        if "software-vulkan" in names and any(part in item.nodeid for part in NOT_IN_SOFTWARE):
            return False
        return item.nodeid.startswith(ON_VULKAN) or not names & {"software-vulkan", "gpu-vulkan"}

    items[:] = filter(suits, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Vulkan's validation layer only prints what it finds."""
    report = yield
    if report.passed and report.when == "call" and "Validation Error" in report.capstdout:
        report.outcome, report.longrepr = "failed", "Vulkan's validation layer found an error"
    return report


def vulkan_name(kind):
    """The name of the device that one of VULKAN stands for."""
    try:
        if kind == "gpu-vulkan":
            return f"vulkan:{vulkan_discovery.usable_gpu().index}"
        for card in vulkan_discovery.cards():
            if not card.is_gpu and not card.obstacle:
                return f"vulkan:{card.index}"
        raise DeviceError("none in software has cooperative matrices; see docs/vulkan.md")
    except DeviceError as error:
        if kind == "software-vulkan" and os.environ.get("DENOISE_TESTS_NEED_VULKAN"):
            raise
        pytest.skip(f"no usable Vulkan device: {error}")


@cache
def open_backend(name):
    if name == "cpu":
        return backends.get("cpu")
    if name.endswith("-vulkan"):
        return backends.get(vulkan_name(name))
    if name in (emulated := EMULATED | EMULATED_FOR_FP8):
        if not shutil.which("g++"):
            pytest.skip("the kernel emulator needs g++")
        return CudaBackend(emulator.EmulatedDevice(emulator.card(*emulated[name])))
    try:
        card = discovery.usable_card(None)
    except DeviceError as error:
        pytest.skip(f"no usable GPU: {error}")
    path = name.removeprefix("gpu-")
    if card.capability not in discovery.PATHS[path]:
        pytest.skip(f"the {card.name} cannot run the {path} kernels")
    return CudaBackend(CudaDevice(replace(card, path=path)))


@pytest.fixture(params=["cpu", *EMULATED, *REAL, *VULKAN])
def backend(request):
    """Every back end. The emulator is slow: keep the work small."""
    return open_backend(request.param)


@pytest.fixture(params=["cpu", *REAL, *VULKAN])
def real_backend(request):
    """Every back end that users run."""
    return open_backend(request.param)


@pytest.fixture(params=["emulated-wgmma", *EMULATED_FOR_FP8, *REAL[:2]])
def fp8_backend(request):
    """Every back end that has mixed precision."""
    backend = open_backend(request.param)
    if not backend.networks.has_fp8:
        pytest.skip("the card has no FP8")
    return backend


@pytest.fixture(params=VULKAN)
def vulkan(request):
    """The Vulkan back end, in software and on a card."""
    return open_backend(request.param)


@pytest.fixture(params=[pytest.param("gpu-best", marks=pytest.mark.gpu)])
def gpu():
    """The back end that `device="cuda"` gives."""
    try:
        return backends.get("cuda")
    except DeviceError as error:
        pytest.skip(f"no usable GPU: {error}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu), *VULKAN])
def device(request):
    """The name of each kind of device."""
    if request.param.endswith("-vulkan"):
        return vulkan_name(request.param)
    try:
        return backends.get(request.param).name
    except DeviceError as error:
        pytest.skip(f"no usable GPU: {error}")


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the data sets are not beside this checkout, in ../shared/data")
    return SHARED_DATA
