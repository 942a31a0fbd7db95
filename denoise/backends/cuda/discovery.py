"""Asks the NVIDIA driver what cards there are. It needs no CuPy."""

import ctypes
import importlib.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from denoise.errors import DeviceError

PATH_VARIABLE = "DENOISE_KERNELS"
# Fastest first, with the compute capabilities that can run each.
PATHS = {"wgmma": range(90, 91), "mma": range(80, 1000), "mma-sm75": range(75, 1000)}

# CUdevice_attribute
_MULTIPROCESSORS, _MAJOR, _MINOR, _SHARED_PER_MULTIPROCESSOR, _SHARED_PER_BLOCK = 16, 75, 76, 81, 97


@dataclass(frozen=True)
class Card:
    index: int
    name: str
    capability: int  # 86 for sm_86
    multiprocessors: int
    shared_per_block: int
    shared_per_multiprocessor: int
    path: str | None  # a key of PATHS, or None if the card is too old for them all

    @property
    def architecture(self) -> str:
        return f"sm_{self.capability}{'a' if self.path == 'wgmma' else ''}"

    @property
    def has_fp8(self) -> bool:
        # On sm_100, mma.sync turns FP8 back into halves.
        return (self.capability in (89, 90) or self.capability >= 120) and self.path != "mma-sm75"

    @property
    def description(self) -> str:
        if self.path:
            kernels = f"tensor cores, {self.path} kernels"
            # The GTX 16 series is sm_75 without them; it runs the same instructions more slowly.
            if "GTX 16" in self.name:
                kernels = f"no {kernels}"
        else:
            cores = "first-generation" if self.capability >= 70 else "no"
            kernels = f"{cores} tensor cores, not supported (needs sm_75)"
        return f"cuda:{self.index}: {self.name}, sm_{self.capability}, {kernels}"


def choose_path(capability: int) -> str | None:
    possible = [path for path, capabilities in PATHS.items() if capability in capabilities]
    forced = os.environ.get(PATH_VARIABLE)
    if forced and possible and forced not in possible:
        raise DeviceError(f"{PATH_VARIABLE}={forced}, but this card runs {', '.join(possible)}")
    return (forced or possible[0]) if possible else None


@cache
def driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise DeviceError("no NVIDIA driver was found") from error


def call(function: str, *arguments: object) -> None:
    if status := getattr(driver(), function)(*arguments):
        text = ctypes.c_char_p()
        driver().cuGetErrorString(status, ctypes.byref(text))
        raise DeviceError(f"the NVIDIA driver says: {(text.value or b'unknown error').decode()}")


def _ask(function: str, *arguments: object) -> int:
    answer = ctypes.c_int()
    call(function, ctypes.byref(answer), *arguments)
    return answer.value


def driver_version() -> int:
    """12030 for CUDA 12.3."""
    return _ask("cuDriverGetVersion")


def cards() -> list[Card]:
    call("cuInit", 0)
    return [_card(index) for index in range(_ask("cuDeviceGetCount"))]


def _card(index: int) -> Card:
    handle = _ask("cuDeviceGet", index)
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), handle)

    def attribute(key: int) -> int:
        return _ask("cuDeviceGetAttribute", key, handle)

    capability = 10 * attribute(_MAJOR) + attribute(_MINOR)
    return Card(
        index,
        name.value.decode(),
        capability,
        attribute(_MULTIPROCESSORS),
        attribute(_SHARED_PER_BLOCK),
        attribute(_SHARED_PER_MULTIPROCESSOR),
        choose_path(capability),
    )


def warm_up(indices: list[int | None]) -> None:
    """Start these cards while CuPy is imported. `usable_card` reports whatever fails here.

    Not before NumPy's import, which changes the environment while the driver would be reading it.
    """
    with suppress(DeviceError, ImportError, OSError, RuntimeError):
        if indices and driver() and importlib.util.find_spec("cupy"):
            with ThreadPoolExecutor(len(indices)) as pool:
                for index in indices:
                    pool.submit(_create_context, index)
                importlib.import_module("cupy")


def _create_context(index: int | None) -> None:
    """CuPy then finds it made: a process has one primary context on each card."""
    handle = _ask("cuDeviceGet", _supported_card(index).index)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), handle)


def usable_card(index: int | None) -> Card:
    """The card of that index, or the first that can run the kernels; the error says why not."""
    card = _supported_card(index)
    _check_libraries(card)
    return card


def _supported_card(index: int | None) -> Card:
    found = cards()
    wanted = [card for card in found if index in (None, card.index)]
    if not wanted:
        raise DeviceError(f"there is no such card: the NVIDIA driver lists {len(found)}")
    card = next((card for card in wanted if card.path), wanted[0])
    if not card.path:
        raise DeviceError(
            f"the {card.name} is sm_{card.capability}; the kernels need sm_75 or newer"
        )
    return card


def _check_libraries(card: Card) -> None:
    major = min(driver_version() // 1000, 13)
    if major < 12:
        raise DeviceError(f"the {card.name} needs an NVIDIA driver for CUDA 12 or newer")
    try:
        import cupy

        from denoise.backends.cuda.compiler import load_nvrtc

        cupy.cuda.runtime.getDeviceCount()
        load_nvrtc()
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(
            f"to use the {card.name}, run: "
            f'pip install "cupy-cuda{major}x>=14" "cuda-toolkit[cudart,nvrtc]=={major}.*"'
        ) from error
