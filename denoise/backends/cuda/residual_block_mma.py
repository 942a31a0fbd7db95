"""Launches kernels/residual_block_mma.cu: a block of 32 channels, on cards without wgmma."""

from dataclasses import replace

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.convolution import (
    MMA_TILE_SIDE,
    feature_weights,
    pack_tiles,
    stage_sizes,
)
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.backends.cuda.network_kernel import Addresses, Launcher, NetworkKernel, describe_layer
from denoise.backends.cuda.residual_block import is_block
from denoise.graph.network import SLICE, Convolution
from denoise.graph.program import Fusion

CHANNELS = 32
STAGE_SLICES, *_STAGE_BYTES = stage_sizes(3, MMA_TILE_SIDE, MMA_TILE_SIDE, CHANNELS)
# Overlapping tiles add a third to the arithmetic, and save three fifths of the bytes. Wider layers
# already wait on arithmetic, and so do these on most cards of these two generations.
SHORT_OF_ARITHMETIC = (75, 86)


def fuse_mma_block(fusion: Fusion, card: Card) -> NetworkKernel | None:
    layers = fusion.layers
    if card.capability in SHORT_OF_ARITHMETIC or not len(layers) == len(fusion.operations) == 2:
        return None
    first, second = layers
    fits = is_block(first, second) and first.in_channels == CHANNELS
    return MmaBlockKernel(first, second) if fits and fusion.stored == second.outputs else None


class MmaBlockKernel(NetworkKernel):
    kernel = Kernel.of(
        "residual_block_mma",
        threads=128,
        shared_bytes=CHANNELS // SLICE // STAGE_SLICES * sum(_STAGE_BYTES),
        READS_FP8=False,
        WRITES_FP8=False,
    )

    def __init__(self, first: Convolution, second: Convolution) -> None:
        self._layers = first, second

    def pack_weights(self) -> np.ndarray:
        return pack_tiles(
            np.concatenate([feature_weights(each) for each in self._layers]), CHANNELS, STAGE_SLICES
        )

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        first, second = self._layers
        weights = addresses.weights + first.weights.nbytes
        later = replace(addresses, weights=weights, residual=addresses.input)
        down, across = (-(-length // (MMA_TILE_SIDE - 2)) for length in grid)
        return self._launcher(
            device,
            down * across,
            describe_layer(first, addresses, grid, column_tiles=1, backwards=backwards),
            describe_layer(second, later, grid),
        )
