"""What the kernels of a network share. Each runs one fusion: an operation, or several."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.structs import declared, pack
from denoise.graph.fp8 import weight_scale
from denoise.graph.network import SLICE, Convolution

CELL_BYTES = 2 * SLICE
LAYER, ENCODING = declared("layer.cuh", "Layer"), declared("encoding.cuh", "Encoding")
NO_ENCODING = pack(ENCODING)

# Launches a kernel whose tensors and size are fixed. It takes the struct Encoding and the table of
# features, which only a network's first and last kernels read.
Launcher = Callable[[np.ndarray, np.ndarray | None], None]


@dataclass(frozen=True)
class Addresses:
    """Where a kernel's tensors are on the card; 0 for those that it has not."""

    input: int
    weights: int
    residual: int
    output: int
    skip: int = 0  # the result of the layer before the last, if a later kernel adds it
    fp8_output: int = 0


class NetworkKernel:
    kernel: Kernel
    starts_early = False  # whether it waits by itself for the kernel before

    @property
    def name(self) -> str:
        return self.kernel.name

    def pack_weights(self) -> np.ndarray:
        """The weights' bits, in the order in which the kernel loads them."""
        return np.empty(0, np.uint16)

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        raise NotImplementedError

    def _launcher(self, device: CudaDevice, blocks: int, *arguments: np.ndarray) -> Launcher:
        """The kernel takes the Encoding, and then these."""
        own = NO_ENCODING.copy()
        launch = device.prepare_launch(self.kernel, blocks, (own, *arguments), self.starts_early)

        def launch_with(encoding: np.ndarray, _features: np.ndarray | None) -> None:
            own[...] = encoding
            launch()

        return launch_with


def input_slices(layer: Convolution) -> int:
    return layer.in_channels // (CELL_BYTES if layer.fp8 else SLICE)


def describe_layer(
    layer: Convolution, addresses: Addresses, grid: tuple[int, int], **more: float
) -> np.ndarray:
    if "scale" not in more:
        more["scale"] = weight_scale(layer.weights) if layer.fp8 else 1
    return pack(
        LAYER,
        input=addresses.input,
        weights=addresses.weights,
        residual=addresses.residual,
        output=addresses.output,
        fp8_output=addresses.fp8_output,
        height=grid[0],
        width=grid[1],
        input_slices=input_slices(layer),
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
    """A tensor map that loads a box of (slices, rows, columns) of the layer's input."""
    return map_slices(device, address, input_slices(layer), grid, box)


def map_slices(
    device: CudaDevice, address: int, slices: int, grid: tuple[int, int], box: tuple[int, int, int]
) -> np.ndarray:
    """The same for any tensor."""
    # The elements are 8 bytes, two to a cell, since a box's side is at most 256 of any size.
    shape = (slices, grid[0], 2 * grid[1])
    return device.tensor_map(address, shape, (box[0], box[1], 2 * box[2]))
