"""Refuses a card or driver that computes wrongly."""

import numpy as np

from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.network import NetworkRunner
from denoise.backends.self_check import agrees_with_cpu
from denoise.errors import DeviceError
from denoise.graph import Graph
from denoise.graph.network import Network


def check_against_cpu(runner: NetworkRunner, device: CudaDevice, waiting: Graph) -> None:
    """The networks in `waiting` are compiled beside the check's, which shortens a cold start."""
    models = [operation.model for operation in waiting if isinstance(operation, Network)]

    def run(network: Network, image: np.ndarray) -> np.ndarray:
        runner.compile(*models, network.model)
        target = device.xp.empty(image.shape, np.float32)
        runner.run(network, device.xp.asarray(image), target)
        return device.to_host(target)

    if not agrees_with_cpu(run):
        raise DeviceError(
            f"the {device.card.name} computed a test convolution wrongly on the {device.card.path} "
            "kernels; update its driver, or use the CPU"
        )
