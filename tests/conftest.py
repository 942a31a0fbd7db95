"""Back ends to test on: the CPU, each kernel path emulated, and each on a real card."""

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
REAL = [pytest.param(f"gpu-{path}", marks=pytest.mark.gpu) for path in discovery.PATHS]


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA card")


@cache
def open_backend(name):
    if name == "cpu":
        return backends.get("cpu")
    if name in EMULATED:
        if not shutil.which("g++"):
            pytest.skip("the kernel emulator needs g++")
        return CudaBackend(emulator.EmulatedDevice(emulator.card(*EMULATED[name])))
    try:
        card = discovery.usable_card(None)
    except DeviceError as error:
        pytest.skip(f"no usable GPU: {error}")
    path = name.removeprefix("gpu-")
    if card.capability not in discovery.PATHS[path]:
        pytest.skip(f"the {card.name} cannot run the {path} kernels")
    return CudaBackend(CudaDevice(replace(card, path=path)))


@pytest.fixture(params=["cpu", *EMULATED, *REAL])
def backend(request):
    """Every back end. The emulator is slow: keep the work small."""
    return open_backend(request.param)


@pytest.fixture(params=["cpu", *REAL])
def real_backend(request):
    """Every back end that users run."""
    return open_backend(request.param)


@pytest.fixture(params=[pytest.param("gpu-best", marks=pytest.mark.gpu)])
def gpu():
    """The back end that `device="cuda"` gives."""
    try:
        return backends.get("cuda")
    except DeviceError as error:
        pytest.skip(f"no usable GPU: {error}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """The name of each kind of device."""
    try:
        return backends.get(request.param).name
    except DeviceError as error:
        pytest.skip(f"no usable GPU: {error}")


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the data sets are not beside this checkout, in ../shared/data")
    return SHARED_DATA
