"""The CUDA back end."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from denoise.backends.base import Backend
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.network import NetworkRunner
from denoise.backends.cuda.self_check import check_against_cpu
from denoise.graph import Array
from denoise.graph.network import Network


class CudaBackend(Backend):
    # Holds a 4K frame whole, and stays under 2 GB beside the driver's own share.
    memory_budget = 1 << 30

    def __init__(self, device: CudaDevice) -> None:
        self.device, self.xp = device, device.xp
        self.name, self.description = f"cuda:{device.card.index}", device.card.description
        with self.active():
            self.runners = {Network: NetworkRunner(device)}
            check_against_cpu(self, device)

    def active(self) -> AbstractContextManager[None]:
        return self.device.active()

    def submit(
        self, source: np.ndarray, work: Callable[[Array], Array], target: np.ndarray
    ) -> Callable[[], None]:
        return self.device.transfers.submit(source, work, target)

    def release(self) -> None:
        with self.active():
            super().release()
            self.device.release()
