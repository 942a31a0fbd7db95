"""Graphs on every core: networks in kernels that LLVM compiles, and the rest in NumPy."""

from denoise.backends import cpu_count, host_motion
from denoise.backends.base import Backend
from denoise.backends.cpu.network import CpuNetworks
from denoise.backends.cpu.patches import DctRunner, NonLocalMeansRunner
from denoise.backends.cpu.stencil import StencilRunner
from denoise.backends.cpu.windows import MedianRunner, WienerRunner
from denoise.backends.mosaics import OPERATIONS, MosaicStrips
from denoise.graph.convolution import Convolution2D
from denoise.graph.patches import DctShrinkage, NonLocalMeans
from denoise.graph.windows import LocalWiener, WindowMedian


class CpuBackend(Backend):
    name = "cpu"
    is_checked = True
    # Leaves room under 1 GB for the interpreter and the largest model's weights.
    memory_budget = 512 << 20

    networks: CpuNetworks

    def __init__(self) -> None:
        self.description = f"cpu: {cpu_count()} cores"
        self.networks = CpuNetworks()
        self.runners = {
            Convolution2D: StencilRunner(),
            DctShrinkage: DctRunner(),
            LocalWiener: WienerRunner(),
            NonLocalMeans: NonLocalMeansRunner(),
            WindowMedian: MedianRunner(),
            **dict.fromkeys(OPERATIONS, MosaicStrips()),
            **host_motion.RUNNERS,
        }

    def expect(self, size: int) -> None:
        # An arena that is left from a larger image must not break this one's budget.
        self.networks.release(beyond=size)

    def release(self) -> None:
        super().release()
        self.networks.release()
