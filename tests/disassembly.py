"""Compiles kernels for cards that are not here, and reads the machine code."""

import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import emulator
import pytest

from denoise.backends import cpu_count
from denoise.backends.cuda.compiler import cubin

# Each architecture's compute capability and kernel path.
ARCHITECTURES = {
    "sm_75": (75, "mma-sm75"),
    "sm_80": (80, "mma"),
    "sm_86": (86, "mma"),
    "sm_89": (89, "mma"),
    "sm_90a": (90, "wgmma"),
    "sm_100": (100, "mma"),
    "sm_120": (120, "mma"),
}


def find_nvdisasm():
    wheels = find_spec("nvidia")
    folders = wheels.submodule_search_locations if wheels else []
    found = [path for folder in folders for path in Path(folder).glob("*/bin/nvdisasm")]
    return found[0] if found else shutil.which("nvdisasm")


def disassemble(kernel, card):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin(kernel, card.architecture, card.path))
        file.flush()
        return subprocess.check_output([find_nvdisasm(), "--print-code", file.name], text=True)


def check_builds(kernels_for, architecture, tensor_cores=True):
    """Check each kernel of `kernels_for(card)`, and return its machine code by kernel."""
    pytest.importorskip("cupy", reason="compiling kernels needs the cuda12 or cuda13 extra")
    if not find_nvdisasm():
        pytest.skip("reading machine code needs nvidia-cuda-nvdisasm")
    card = emulator.card(*ARCHITECTURES[architecture])
    assert card.architecture == architecture
    kernels = list(set(kernels_for(card)))
    assert kernels
    with ThreadPoolExecutor(cpu_count()) as pool:
        codes = dict(zip(kernels, pool.map(lambda k: disassemble(k, card), kernels), strict=True))
    for kernel, code in codes.items():
        assert kernel.shared_bytes <= card.shared_per_block, kernel
        assert not re.search(r"\b(LDL|STL)\b", code), f"{kernel} spills"
        if tensor_cores:
            assert re.search(r"\b[HQ]G?MMA\.(SP\.)?\w+\.F32\b", code), (
                f"{kernel} has no fp32 matrix sum"
            )
    return codes
