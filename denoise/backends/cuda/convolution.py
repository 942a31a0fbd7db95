"""Chooses a kernel and its tile for a layer, lays the weights out for it, and binds its launch."""

from dataclasses import dataclass

import numpy as np

from denoise.backends.cuda.arguments import FRAME, LAYER, pack
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.graph import round_up
from denoise.graph.network import INPUT_CHANNELS, OUTPUT_CHANNELS, PLANE, Convolution

CELL_BYTES = 2 * PLANE
WGMMA_TILE_HEIGHT, MMA_TILE_SIDE = 8, 16
WGMMA_MOST_STAGES = 6
BARRIER_BYTES = 128
RESERVED_SHARED_BYTES = 1024  # what the driver takes for each block
NO_FRAME = pack(FRAME)
STAGGER = 0


def choose_kernel(layer: Convolution, card: Card) -> Kernel:
    # The first layer computes its input tile, which suits many small blocks better than a ring.
    if card.path == "wgmma" and layer.inputs != INPUT_CHANNELS:
        return _wgmma_kernel(layer, card)
    return _mma_kernel(layer, card)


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
    return Kernel.of(
        "convolution_wgmma",
        threads=384,
        shared_bytes=stages * size + BARRIER_BYTES,
        SIDE=layer.side,
        TILE_WIDTH=width,
        TILE_COLUMNS=columns,
        STAGE_PLANES=planes,
        STAGES=stages,
        WRITES_PIXELS=layer.outputs == OUTPUT_CHANNELS,
        STAGGER=STAGGER,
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


def pack_weights(layer: Convolution, kernel: Kernel) -> np.ndarray:
    """The weights in the order in which stages load them, as `Layer::weights` describes."""
    # As bits: NumPy moves integers faster than halves.
    weights = layer.weights.view(np.uint16).reshape(layer.outputs, layer.inputs, -1)
    # The GEMM's column 8g + 2q + e belongs to thread q, which must get whole planes or pixels.
    if kernel["WRITES_PIXELS"]:
        weights = np.pad(weights, ((0, 16 - OUTPUT_CHANNELS), (0, 0), (0, 0)))
        order = np.arange(16).reshape(2, 2, 4).transpose(0, 2, 1)
    else:
        order = np.arange(layer.outputs).reshape(-1, 4, 4, 2).transpose(0, 2, 1, 3)
    planes = kernel["STAGE_PLANES"]
    tiles = weights[order.ravel()].reshape(
        -1, kernel["TILE_COLUMNS"], layer.inputs // PLANE // planes, planes, PLANE, layer.side**2
    )
    return np.ascontiguousarray(tiles.transpose(0, 2, 5, 3, 1, 4))


@dataclass(frozen=True)
class Addresses:
    """Where a layer's tensors are on the card; 0 for those that it has not."""

    input: int
    weights: int
    residual: int
    output: int


class BoundLayer:
    """A layer with its addresses and size fixed: all that is left is to launch it."""

    def __init__(
        self,
        device: CudaDevice,
        layer: Convolution,
        addresses: Addresses,
        grid: tuple[int, int],
        backwards: bool = False,
    ) -> None:
        self._device = device
        self._kernel = kernel = choose_kernel(layer, device.card)
        height, width = grid
        planes, column_tiles = layer.inputs // PLANE, -(-layer.outputs // kernel["TILE_COLUMNS"])
        self._layer = pack(
            LAYER,
            **vars(addresses),
            height=height,
            width=width,
            input_planes=planes,
            column_tiles=column_tiles,
            relu=layer.relu,
            resampling=layer.resampling,
            backwards=backwards,
        )
        self._maps = []
        if kernel.name == "convolution_mma":
            blocks = -(-height // MMA_TILE_SIDE) * -(-width // MMA_TILE_SIDE) * column_tiles
        else:
            tile_width, border = kernel["TILE_WIDTH"], layer.side - 1
            tiles = -(-height // WGMMA_TILE_HEIGHT) * -(-width // tile_width) * column_tiles
            blocks = min(tiles, device.card.multiprocessors)
            # In 8-byte elements, two to a cell: a box's side is at most 256 elements of any size.
            box = (kernel["STAGE_PLANES"], WGMMA_TILE_HEIGHT + border, 2 * (tile_width + border))
            self._maps.append(device.tensor_map(addresses.input, (planes, height, 2 * width), box))
        self._grid = (blocks,)

    def launch(self, frame: np.ndarray = NO_FRAME) -> None:
        self._device.launch(self._kernel, self._grid, self._layer, frame, *self._maps)
