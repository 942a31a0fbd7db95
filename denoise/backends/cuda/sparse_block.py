"""Launches kernels/residual_block_sparse.cu: a 128-wide block whose layers are both sparse."""

from dataclasses import replace

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.backends.cuda.network_kernel import (
    Addresses,
    Launcher,
    NetworkKernel,
    describe_layer,
    map_slices,
)
from denoise.backends.cuda.residual_block import SHARED_BYTES, is_block
from denoise.backends.cuda.sparse_convolution import can_run_sparse, pack_sparse
from denoise.graph.network import SLICE, Convolution

CHANNELS, STRIP = 128, 60
# The channel in each of a warp's 16 rows, for the first layer and for the second.
ROW_ORDERS = np.arange(16).reshape(8, 2).T.ravel(), np.arange(16)


def is_sparse_block(first: Convolution, second: Convolution, card: Card) -> bool:
    return (
        is_block(first, second, (CHANNELS,))
        and can_run_sparse(first, card)
        and can_run_sparse(second, card)
        and card.shared_per_block >= SHARED_BYTES
    )


class SparseBlockKernel(NetworkKernel):
    starts_early = True

    def __init__(self, first: Convolution, second: Convolution) -> None:
        self._layers = first, second
        self._weights = [layer.sparse for layer in self._layers if layer.sparse]
        self._packed = list(map(pack_sparse, self._weights, ROW_ORDERS))
        self.kernel = Kernel.of("residual_block_sparse", threads=384, shared_bytes=SHARED_BYTES)

    def pack_weights(self) -> np.ndarray:
        return np.concatenate(self._packed)

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        later = replace(addresses, weights=addresses.weights + self._packed[0].nbytes)
        layers = [
            describe_layer(layer, own, grid, scale=weights.scale)
            for layer, own, weights in zip(
                self._layers, (addresses, later), self._weights, strict=True
            )
        ]
        box = CHANNELS // SLICE, 1, STRIP + 4
        tensor_map = map_slices(device, addresses.input, CHANNELS // SLICE, grid, box)
        blocks = min(-(-grid[0] // 2) * -(-grid[1] // STRIP), device.card.multiprocessors)
        launch = device.prepare_launch(
            self.kernel, blocks, (*layers, tensor_map), self.starts_early
        )
        return lambda _encoding, _features: launch()
