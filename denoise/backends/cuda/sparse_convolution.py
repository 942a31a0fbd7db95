"""One layer with sparse FP8 weights, on Hopper: its kernel and its weights' layout."""

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.convolution import BARRIER_BYTES
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.backends.cuda.network_kernel import (
    CELL_BYTES,
    Addresses,
    Launcher,
    NetworkKernel,
    describe_layer,
    input_slices,
    map_cells,
    map_slices,
)
from denoise.graph.network import SLICE, Convolution
from denoise.graph.sparsity import SparseWeights

TILE_HEIGHT, TILE_WIDTH, TILE_COLUMNS = 16, 8, 128
STEP_INPUTS, STEP_BYTES = 64, 4096  # of one product's weights, in both warpgroups
REGISTER_STEPS = 18
MOST_STAGES = 4
# The channel in each of a warp's 16 rows, such that transposing gives a thread four neighbours.
ROW_ORDER = np.arange(16).reshape(4, 2, 2).swapaxes(0, 1).ravel()


def can_run_sparse(layer: Convolution, card: Card) -> bool:
    """A wider layer's weights would not fit a multiprocessor."""
    return bool(layer.fp8 and layer.sparse) and card.path == "wgmma" and layer.in_channels <= 256


class SparseConvolutionKernel(NetworkKernel):
    starts_early = True

    def __init__(self, layer: Convolution, card: Card, writes_fp8: bool = False) -> None:
        assert layer.sparse is not None
        self._layer, self._sparse = layer, layer.sparse
        self._box = input_slices(layer), TILE_HEIGHT + 2, TILE_WIDTH + 2
        steps = layer.weights[0].size // STEP_INPUTS
        fixed = max(steps - REGISTER_STEPS, 1) * STEP_BYTES + BARRIER_BYTES
        stage_bytes = int(np.prod(self._box)) * CELL_BYTES
        stages = min((card.shared_per_block - fixed) // stage_bytes, MOST_STAGES)
        self.kernel = Kernel.of(
            "convolution_sparse",
            threads=384,
            shared_bytes=fixed + stages * stage_bytes,
            INPUT_SLICES=input_slices(layer),
            REGISTER_STEPS=REGISTER_STEPS,
            STAGES=stages,
            WRITES_FP8=writes_fp8,
        )

    def pack_weights(self) -> np.ndarray:
        return pack_sparse(self._sparse, ROW_ORDER)

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        column_tiles = self._layer.out_channels // TILE_COLUMNS
        own = {"column_tiles": column_tiles, "backwards": backwards, "scale": self._sparse.scale}
        layer = describe_layer(self._layer, addresses, grid, **own)
        places = -(-grid[0] // TILE_HEIGHT) * -(-grid[1] // TILE_WIDTH)
        blocks = min(places, max(device.card.multiprocessors // column_tiles, 1)) * column_tiles
        tensor_map = map_cells(device, self._layer, addresses.input, grid, self._box)
        residual_map = tensor_map
        if addresses.residual:
            slices = self._layer.out_channels // SLICE
            box = TILE_COLUMNS // SLICE, TILE_HEIGHT, TILE_WIDTH
            residual_map = map_slices(device, addresses.residual, slices, grid, box)
        arguments = layer, tensor_map, residual_map
        launch = device.prepare_launch(self.kernel, blocks, arguments, self.starts_early)
        return lambda _encoding, _features: launch()


def pack_sparse(weights: SparseWeights, row_order: np.ndarray) -> np.ndarray:
    """As `Weights` in kernels/sparse_weights.cuh, for each 128 outputs.

    `row_order` is the channel in each of a warp's 16 rows.
    """
    outputs, _, _, inputs = weights.mask.shape

    def by_steps(values: np.ndarray) -> np.ndarray:
        """Axes: 128 outputs, part, warp, upper or lower 8, row, tap, 64 inputs, half, byte."""
        rows = values.reshape(outputs // 16, 16, -1)[:, row_order]
        return rows.reshape(outputs // TILE_COLUMNS, 2, 4, 2, 8, 9, inputs // STEP_INPUTS, 2, -1)

    kept = by_steps(weights.kept).transpose(0, 6, 5, 1, 7, 2, 3, 4, 8)
    # Lane 4r + 2h + b has half h of row r + 8b.
    metadata = by_steps(weights.metadata()).transpose(0, 6, 5, 1, 2, 4, 7, 3, 8)
    parts = [each.reshape(len(each), -1) for each in (kept, metadata)]
    return np.concatenate(parts, 1).ravel().view(np.uint16)
