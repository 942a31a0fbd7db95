"""The CUDA back end."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from denoise.backends.base import Backend
from denoise.backends.cuda import recycling
from denoise.backends.cuda.conditioning import CudaConditioner, gather
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.filtering import FilterRunner
from denoise.backends.cuda.network import NetworkRunner
from denoise.backends.cuda.patches import DctRunner, NonLocalMeansRunner
from denoise.backends.cuda.self_check import check_against_cpu
from denoise.backends.cuda.stencil import StencilRunner
from denoise.backends.cuda.windows import MedianRunner, WienerRunner
from denoise.graph import Array, Graph, Operation
from denoise.graph.convolution import Convolution2D
from denoise.graph.network import Network
from denoise.graph.patches import DctShrinkage, NonLocalMeans
from denoise.graph.windows import LocalWiener, WindowMedian

FILTER_RUNNERS: dict[type[Operation], type[FilterRunner]] = {
    Convolution2D: StencilRunner,
    DctShrinkage: DctRunner,
    LocalWiener: WienerRunner,
    NonLocalMeans: NonLocalMeansRunner,
    WindowMedian: MedianRunner,
}


class CudaBackend(Backend):
    memory_budget = 1 << 30  # under 2 GB beside the driver's own share
    whole_budget = 7 << 28  # a 4K frame under `best`, which would lose a tenth to halos

    def __init__(self, device: CudaDevice) -> None:
        self.device, self.xp = device, device.xp
        self.name, self.description = f"cuda:{device.card.index}", device.card.description
        self.conditioner = CudaConditioner(device)
        self._last_size = self._least_pooled = 0
        self._is_checked = False
        with self.active():
            self.runners = {kind: runner(device) for kind, runner in FILTER_RUNNERS.items()}
            self.runners[Network] = self._networks = NetworkRunner(device)

    def active(self) -> AbstractContextManager[None]:
        return self.device.active()

    def prepare(self, graph: Graph) -> None:
        self._check_before(graph)
        super().prepare(graph)

    def run(self, graph: Graph, image: Array, dtype: type) -> Array:
        self._check_before(graph)
        return super().run(graph, image, dtype)

    def _check_before(self, graph: Graph) -> None:
        # Threads that arrive together each run the check, which does no harm.
        if not self._is_checked:
            check_against_cpu(self._networks, self.device, graph)
            self._is_checked = True

    def gather(self, image: Array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return gather(self.device, image, rows, columns)

    def expect(self, size: int) -> None:
        # CuPy's pool keeps every block, so images that each outgrow the last would fill the card.
        # The pool itself is asked, as much of a tile's size may lie outside it.
        if size > self._last_size:
            pooled = self.device.pooled_bytes()
            if pooled > self._least_pooled + self.memory_budget:
                self.device.release()
                self._least_pooled = self.device.pooled_bytes()
            else:
                self._least_pooled = min(self._least_pooled, pooled)
        self._last_size = size

    def result_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return recycling.empty(shape, dtype)

    def submit(
        self, source: np.ndarray, work: Callable[[Array], Array], target: np.ndarray
    ) -> Callable[[], None]:
        return self.device.transfers.submit(source, work, target)

    def release(self) -> None:
        with self.active():
            super().release()
            self.device.release()
