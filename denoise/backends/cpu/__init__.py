"""Graphs in NumPy with BLAS, on every core."""

from denoise.backends import cpu_count
from denoise.backends.base import Backend
from denoise.backends.cpu.network import NetworkRunner
from denoise.graph.network import Network


class CpuBackend(Backend):
    name = "cpu"
    # Leaves room under 1 GB for the interpreter and the largest model's weights.
    memory_budget = 512 << 20

    def __init__(self) -> None:
        self.description = f"cpu: {cpu_count()} cores"
        self.runners = {Network: NetworkRunner()}
