"""A step is one kernel launch of a network: a layer, or several fused."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from denoise.backends.cuda.arguments import FRAME, LAYER
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.structs import pack
from denoise.graph.network import PLANE, Convolution

CELL_BYTES = 2 * PLANE
NO_FRAME = pack(FRAME)

# Launches a step whose addresses and size are fixed. Only a first or last layer reads the FRAME.
Launcher = Callable[[np.ndarray], None]


@dataclass(frozen=True)
class Addresses:
    """Where a step's tensors are on the card; 0 for those that it has not."""

    input: int
    weights: int
    residual: int
    output: int
    skip: int = 0  # the result of the layer before the last, if a later step adds it


class Step:
    layers: tuple[Convolution, ...]
    kernel: Kernel
    starts_early = False  # whether its kernel waits by itself for the one before

    @property
    def residual(self) -> Convolution | None:
        """The layer whose result this step reads beside its input."""
        return None

    def pack_weights(self) -> np.ndarray:
        """The weights' bits, in the order in which the kernel loads them."""
        raise NotImplementedError

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        raise NotImplementedError

    def _launcher(self, device: CudaDevice, blocks: int, *structs: np.ndarray) -> Launcher:
        """The kernel takes the frame, and then these."""
        own_frame = NO_FRAME.copy()
        launch = device.prepare_launch(
            self.kernel, blocks, (own_frame, *structs), self.starts_early
        )

        def launch_on(frame: np.ndarray) -> None:
            own_frame[...] = frame
            launch()

        return launch_on


def describe_layer(
    layer: Convolution, addresses: Addresses, grid: tuple[int, int], **more: int
) -> np.ndarray:
    return pack(
        LAYER,
        **vars(addresses),
        height=grid[0],
        width=grid[1],
        input_planes=layer.inputs // PLANE,
        relu=layer.relu,
        resampling=layer.resampling,
        **more,
    )


def map_cells(
    device: CudaDevice,
    layer: Convolution,
    address: int,
    grid: tuple[int, int],
    box: tuple[int, int, int],
) -> np.ndarray:
    """A tensor map that loads a box of (planes, rows, columns) of the layer's input."""
    # In 8-byte elements, two to a cell: a box's side is at most 256 elements of any size.
    shape = (layer.inputs // PLANE, grid[0], 2 * grid[1])
    return device.tensor_map(address, shape, (box[0], box[1], 2 * box[2]))
