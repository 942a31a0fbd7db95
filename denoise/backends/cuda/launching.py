"""Launches that are prepared once and repeated, straight through the driver.

CuPy converts every argument at every launch, and cannot let a kernel start before the last ends.
"""

import ctypes
from collections.abc import Callable

import numpy as np

from denoise.backends.cuda import discovery
from denoise.backends.cuda.compiler import Kernel

_PROGRAMMATIC_STREAM_SERIALIZATION = 6  # CUlaunchAttributeID
_FIRST_DRIVER_TO_RECORD_IT = 12030


class _Attribute(ctypes.Structure):
    """CUlaunchAttribute."""

    _fields_ = (("id", ctypes.c_int), ("padding", ctypes.c_int), ("value", ctypes.c_int * 16))


class _Configuration(ctypes.Structure):
    """CUlaunchConfig."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    )


def prepare_launch(
    function: int, kernel: Kernel, blocks: int, structs: tuple[np.ndarray, ...], starts_early: bool
) -> Callable[[int], None]:
    """A function of the stream. Each call passes the structs as they are at that moment.

    A kernel that `starts_early` must call `wait_for_kernel_before` ahead of touching its tensors.
    """
    early = _Attribute(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, (1,))
    configuration = _Configuration(
        (blocks, 1, 1),
        (kernel.threads, 1, 1),
        kernel.shared_bytes,
        None,
        ctypes.pointer(early),
        starts_early and discovery.driver_version() >= _FIRST_DRIVER_TO_RECORD_IT,
    )
    pointers = (ctypes.c_void_p * len(structs))(*(struct.ctypes.data for struct in structs))
    arguments = ctypes.byref(configuration), ctypes.c_void_p(function), pointers, None

    def launch(stream: int, alive: object = structs) -> None:
        configuration.stream = stream
        discovery.call("cuLaunchKernelEx", *arguments)

    return launch
