"""The step for one layer: its kernel, its tile and its weights' layout."""

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.backends.cuda.step import (
    CELL_BYTES,
    Addresses,
    Launcher,
    Step,
    describe_layer,
    map_cells,
)
from denoise.graph import round_up
from denoise.graph.network import INPUT_CHANNELS, OUTPUT_CHANNELS, PLANE, Convolution

WGMMA_TILE_HEIGHT, MMA_TILE_SIDE = 8, 16
WGMMA_MOST_STAGES = 6
BARRIER_BYTES = 128
RESERVED_SHARED_BYTES = 1024  # what the driver takes for each block


class ConvolutionStep(Step):
    def __init__(self, layer: Convolution, card: Card) -> None:
        self.layers = (layer,)
        # The first layer computes its input tile, which suits many small blocks better than a ring.
        self._on_wgmma = card.path == "wgmma" and layer.inputs != INPUT_CHANNELS
        self.kernel = (_wgmma_kernel if self._on_wgmma else _mma_kernel)(layer, card)
        self.starts_early = self._on_wgmma

    @property
    def residual(self) -> Convolution | None:
        return self.layers[0].residual

    def pack_weights(self) -> np.ndarray:
        (layer,) = self.layers
        # As bits: NumPy moves integers faster than halves.
        weights = layer.weights.view(np.uint16).reshape(layer.outputs, layer.inputs, -1)
        if self.kernel["WRITES_PIXELS"]:
            weights = pixel_columns(weights)
        else:
            weights = weights[whole_planes(layer.outputs)]
        columns, planes = self.kernel["TILE_COLUMNS"], self.kernel["STAGE_PLANES"]
        stages = layer.inputs // PLANE // planes
        tiles = weights.reshape(-1, columns, stages, planes, PLANE, layer.side**2)
        return tiles.transpose(0, 2, 5, 3, 1, 4).ravel()

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        kernel, border = self.kernel, self.layers[0].side - 1
        column_tiles = -(-self.layers[0].outputs // kernel["TILE_COLUMNS"])
        layer = describe_layer(
            self.layers[0], addresses, grid, column_tiles=column_tiles, backwards=backwards
        )

        def tiles(height: int, width: int) -> int:
            return -(-grid[0] // height) * -(-grid[1] // width) * column_tiles

        if not self._on_wgmma:
            return self._launcher(device, tiles(MMA_TILE_SIDE, MMA_TILE_SIDE), layer)
        height, width = WGMMA_TILE_HEIGHT, kernel["TILE_WIDTH"]
        blocks = min(tiles(height, width), device.card.multiprocessors)
        box = (kernel["STAGE_PLANES"], height + border, width + border)
        tensor_map = map_cells(device, self.layers[0], addresses.input, grid, box)
        return self._launcher(device, blocks, layer, tensor_map)


def whole_planes(channels: int) -> np.ndarray:
    """An order for a GEMM's N or K. Thread q holds 8g + 2q and the next; this gives it planes."""
    return np.arange(channels).reshape(-1, 4, 4, 2).transpose(0, 2, 1, 3).ravel()


def pixel_columns(weights: np.ndarray) -> np.ndarray:
    """A last layer's outputs as 16 columns, of which each thread holds one pixel's."""
    padded = np.concatenate([weights, np.zeros_like(weights[: 16 - OUTPUT_CHANNELS])])
    return padded[np.arange(16).reshape(2, 2, 4).transpose(0, 2, 1).ravel()]


def _tile_columns(layer: Convolution, most: int) -> int:
    if layer.outputs == OUTPUT_CHANNELS:
        return 16
    return next(size for size in (128, 64, 32) if size <= most and layer.outputs % size == 0)


def _stage(layer: Convolution, height: int, width: int, columns: int) -> tuple[int, int]:
    """The input planes of one stage, and its bytes."""
    planes = 2 if layer.side == 3 else 4
    cells = (height + layer.side - 1) * (width + layer.side - 1)
    return planes, planes * (cells + layer.side**2 * columns) * CELL_BYTES


def _wgmma_kernel(layer: Convolution, card: Card) -> Kernel:
    columns = _tile_columns(layer, 128)
    width = 32 if columns == 128 else 64  # at most 128 sums a thread
    planes, size = _stage(layer, WGMMA_TILE_HEIGHT, width, columns)
    size = round_up(size, 128)
    stages = min((card.shared_per_block - BARRIER_BYTES) // size, WGMMA_MOST_STAGES)
    # A layer that waits on memory asks for its addends as early as it can.
    storing_stages = 4 if layer.side == 3 and layer.outputs != OUTPUT_CHANNELS else 1
    return Kernel.of(
        "convolution_wgmma",
        threads=384,
        shared_bytes=stages * size + BARRIER_BYTES,
        SIDE=layer.side,
        TILE_WIDTH=width,
        TILE_COLUMNS=columns,
        STAGE_PLANES=planes,
        STAGES=stages,
        STORING_STAGES=min(storing_stages, layer.inputs // PLANE // planes),
        WRITES_PIXELS=layer.outputs == OUTPUT_CHANNELS,
    )


def _mma_kernel(layer: Convolution, card: Card) -> Kernel:
    columns, first = _tile_columns(layer, 64), layer.inputs == INPUT_CHANNELS
    planes, size = _stage(layer, MMA_TILE_SIDE, MMA_TILE_SIDE, columns)
    # A second block on the multiprocessor hides more than a second stage does.
    room_for_both = 2 * (2 * size + RESERVED_SHARED_BYTES) <= card.shared_per_multiprocessor
    stages = 2 if room_for_both and card.path != "mma-sm75" and not first else 1
    return Kernel.of(
        "convolution_mma",
        threads=128,
        shared_bytes=stages * size,
        SIDE=layer.side,
        TILE_COLUMNS=columns,
        STAGE_PLANES=planes,
        STAGES=stages,
        READS_PIXELS=first,
        WRITES_PIXELS=layer.outputs == OUTPUT_CHANNELS,
    )
