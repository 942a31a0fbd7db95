"""The step for kernels/residual_block_wgmma.cu."""

from collections.abc import Sequence

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.backends.cuda.step import Addresses, Launcher, Step
from denoise.graph.network import PLANE, Convolution, Resampling

GEMM_ROWS, STRIP = 64, 120
SHARED_BYTES = 206 << 10


def can_fuse(layers: Sequence[Convolution], card: Card) -> bool:
    """Whether the last two of these three layers are a narrow residual block on the first."""
    entry, first, second = layers
    return (
        card.path == "wgmma"
        and first.weights.shape == second.weights.shape
        and first.weights.shape in ((32, 32, 3, 3), (64, 64, 3, 3))
        and (first.relu, first.residual, first.resampling) == (True, None, Resampling.SAME)
        and (second.relu, second.residual) == (False, entry)
        and second.resampling != Resampling.UNFOLD
    )


class ResidualBlockStep(Step):
    def __init__(self, first: Convolution, second: Convolution) -> None:
        self.layers, self._channels = (first, second), first.inputs
        self._band_rows = GEMM_ROWS // self._channels
        self.kernel = Kernel.of(
            "residual_block_wgmma", threads=384, shared_bytes=SHARED_BYTES, CHANNELS=self._channels
        )

    def pack_weights(self) -> np.ndarray:
        rows, channels = self._band_rows, self._channels
        banded = np.zeros((2, rows, channels, rows + 2, 3, channels), np.uint16)
        for index, layer in enumerate(self.layers):
            for row in range(rows):
                banded[index, row, :, row : row + 3] = layer.weights.view(np.uint16).transpose(
                    0, 2, 3, 1
                )
        # M is (warp, upper or lower 8, lane / 4) and K is (step, first or last 8, lane % 4, pair).
        fragments = banded.reshape(2, 4, 2, 8, -1, 2, 4, 2)
        return fragments.transpose(0, 4, 1, 3, 6, 5, 2, 7).ravel()

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        layer = self._describe(addresses, grid)
        box = (self._channels // PLANE, self._band_rows, STRIP + 4)
        tensor_map = self._map_input(device, addresses.input, grid, box)
        bands = -(-grid[0] // self._band_rows) * -(-grid[1] // STRIP)
        blocks = (min(bands, device.card.multiprocessors),)
        return lambda frame: device.launch(self.kernel, blocks, layer, tensor_map)
