"""Launches kernels/residual_block_wgmma.cu: a narrow block, with the layers on either side."""

from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.convolution import PIXEL_COLUMNS, PIXEL_ORDER, whole_slices
from denoise.backends.cuda.device import TENSOR_MAP, CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.backends.cuda.network_kernel import (
    LAYER,
    Addresses,
    Launcher,
    NetworkKernel,
    describe_layer,
    map_cells,
)
from denoise.backends.structs import pack
from denoise.graph.network import SLICE, Convolution, Resampling
from denoise.graph.program import Fusion
from denoise.graph.sparsity import SparseWeights

GEMM_ROWS, STRIP, MARGIN_COLUMNS = 64, 120, 2
SHARED_BYTES = 227 << 10


def fuse_block(fusion: Fusion, card: Card) -> NetworkKernel | None:
    """The kernel for a residual block with perhaps a layer before it and one after it."""
    if card.shared_per_block < SHARED_BYTES:
        return None
    layers = list(fusion.layers)
    before = layers.pop(0) if fusion.encode or not layers[0].relu else None
    after = layers.pop() if len(layers) == 3 else None
    if len(layers) != 2 or not is_block(layers[0], layers[1]):
        return None
    first, second = layers
    # Both need a fourth warpgroup, for which only 32 channels leave registers.
    if before and after and first.in_channels != 32:
        return None
    if before and not _can_enter(before, first, bool(fusion.encode)):
        return None
    if (after or fusion.decode) and not (after and _can_exit(second, after, bool(fusion.decode))):
        return None
    # Only the block's result and a step down's can leave the chip.
    stored = tuple(layer.name for layer in (second, after) if layer and not fusion.decode)
    if fusion.stored_halves != stored:
        return None
    return ResidualBlockKernel(first, second, before, after, bool(fusion.rounding))


def is_block(first: Convolution, second: Convolution, widths: tuple[int, ...] = (32, 64)) -> bool:
    return (
        first.weights.shape == second.weights.shape
        and first.weights.shape in [(width, width, 3, 3) for width in widths]
        and (first.relu, first.residual, first.resampling) == (True, None, Resampling.SAME)
        and (second.relu, second.residual) == (False, first.source)
        and second.resampling != Resampling.DEPTH_TO_SPACE
    )


def _can_enter(layer: Convolution, first: Convolution, encodes: bool) -> bool:
    """The kernel can begin with a first layer, or with a step up."""
    if layer.relu:
        return False
    if encodes:
        return (layer.side, layer.resampling) == (3, Resampling.SAME)
    shape = layer.in_channels, layer.side, layer.resampling
    return shape == (2 * first.in_channels, 1, Resampling.DEPTH_TO_SPACE) and bool(layer.residual)


def _can_exit(second: Convolution, layer: Convolution, decodes: bool) -> bool:
    """The kernel can end with a last layer, or with a step down."""
    if (layer.relu, layer.residual, layer.resampling) != (False, None, Resampling.SAME):
        return False
    if decodes:
        return (layer.side, second.resampling) == (3, Resampling.SAME)
    shape = layer.out_channels, layer.side, second.resampling
    return shape == (2 * second.out_channels, 1, Resampling.SPACE_TO_DEPTH)


class ResidualBlockKernel(NetworkKernel):
    starts_early = True

    def __init__(
        self,
        first: Convolution,
        second: Convolution,
        before: Convolution | None = None,
        after: Convolution | None = None,
        writes_fp8: bool = False,
    ) -> None:
        self._layers = tuple(layer for layer in (before, first, second, after) if layer)
        self._before, self._block, self._after = before, (first, second), after
        self._band_rows = GEMM_ROWS // first.in_channels
        self._sparse = first.sparse if first.in_channels == GEMM_ROWS else None
        self.kernel = Kernel.of(
            "residual_block_wgmma",
            threads=512 if before and after else 384,
            shared_bytes=SHARED_BYTES,
            CHANNELS=first.in_channels,
            READS_PIXELS=bool(before and before.side == 3),
            STEPS_UP=bool(before and before.side == 1),
            WRITES_PIXELS=bool(after and after.side == 3),
            STEPS_DOWN=bool(after and after.side == 1),
            FIRST_IS_SPARSE=bool(self._sparse),
            READS_FP8=False,
            WRITES_FP8=writes_fp8,
        )

    def pack_weights(self) -> np.ndarray:
        return np.concatenate(self._packed)

    @cached_property
    def _packed(self) -> list[np.ndarray]:
        return [self._pack(layer).ravel() for layer in self._layers]

    def _pack(self, layer: Convolution) -> np.ndarray:
        if self._sparse and layer is self._block[0]:
            return _sparse_rows(self._sparse)
        weights = layer.weights.view(np.uint16)
        if layer.side == 3:
            is_last = layer is self._after
            return _last_layer(layer) if is_last else _banded(weights, self._band_rows)
        pack_step = _step_up if layer is self._before else _step_down
        return pack_step(weights[..., 0, 0], _pieces(self._band_rows))

    def bind(
        self, device: CudaDevice, addresses: Addresses, grid: tuple[int, int], backwards: bool
    ) -> Launcher:
        kernel, (first, second) = self.kernel, self._block
        before = after = pack(LAYER)
        tensor_map = np.zeros(1, TENSOR_MAP)
        if self._before:
            before = describe_layer(self._before, addresses, grid)
            grid = (2 * grid[0], 2 * grid[1]) if kernel["STEPS_UP"] else grid
        else:
            box = (first.in_channels // SLICE, self._band_rows, STRIP + 4)
            tensor_map = map_cells(device, first, addresses.input, grid, box)

        sizes = (part.nbytes for part in self._packed[:-1])
        starts = dict(zip(self._layers, accumulate(sizes, initial=addresses.weights), strict=True))
        own = replace(addresses, weights=starts[first])
        if self._after:
            later = replace(addresses, weights=starts[self._after])
            coarse = (grid[0] // 2, grid[1] // 2)
            after = describe_layer(self._after, later, coarse if kernel["STEPS_DOWN"] else grid)
            own = replace(own, output=addresses.skip)
        block = describe_layer(second, own, grid)

        strips = -(-grid[1] // (STRIP - 2 * MARGIN_COLUMNS * kernel["WRITES_PIXELS"]))
        blocks = min(-(-grid[0] // 2) * strips, device.card.multiprocessors)
        return self._launcher(device, blocks, before, block, after, tensor_map)


def _banded(weights: np.ndarray, rows: int) -> np.ndarray:
    """A 3x3 layer as the M side of a GEMM that makes `rows` rows, in the order of its registers."""
    outputs, inputs = weights.shape[:2]
    banded = np.zeros((rows, outputs, rows + 2, 3, inputs), np.uint16)
    for row in range(rows):
        banded[row, :, row : row + 3] = weights.transpose(0, 2, 3, 1)
    return _as_fragments(banded)


def _as_fragments(matrix: np.ndarray) -> np.ndarray:
    # M is (warp, upper or lower 8, lane / 4) and K is (step, first or last 8, lane % 4, pair).
    return matrix.reshape(4, 2, 8, -1, 2, 4, 2).transpose(3, 0, 2, 5, 4, 1, 6)


def _sparse_rows(weights: SparseWeights) -> np.ndarray:
    """As `SparseBandConvolution::Weights` in kernels/band.cuh."""
    fragments = _as_fragments(weights.values().astype(np.float16).view(np.uint16))
    # Lane 4r + h has half h of a step, for rows r and r + 8. The other two lanes are not read.
    metadata = weights.metadata().view(np.uint16).reshape(4, 2, 8, -1, 2).transpose(3, 0, 2, 4, 1)
    return np.concatenate([fragments.ravel(), np.concatenate([metadata] * 2, 3).ravel()])


def _pieces(band_rows: int) -> np.ndarray:
    """For each band of a coarse row, its 128 space-to-depth channels line by line."""
    channels = np.arange(4 * GEMM_ROWS // band_rows).reshape(-1, 2 // band_rows, 2 * SLICE)
    return channels.swapaxes(0, 1).reshape(-1, 128)


def _as_n_side(matrices: np.ndarray) -> np.ndarray:
    """(sets, N, K) as SharedWeights lays them out."""
    return matrices.reshape(*matrices.shape[:2], -1, SLICE).swapaxes(1, 2)


def _step_up(weights: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    return _as_n_side(weights[:, whole_slices(weights.shape[1])][pieces[:, whole_slices(128)]])


def _step_down(weights: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    return _as_n_side(weights[whole_slices(len(weights))][:, pieces].swapaxes(0, 1))


def _last_layer(layer: Convolution) -> np.ndarray:
    # A row of results is the last of one window, the middle of the next and the first of a third.
    by_column = layer.weight_bits(PIXEL_COLUMNS)[PIXEL_ORDER][:, :, ::-1].transpose(3, 2, 0, 1)
    return _as_n_side(by_column.reshape(3, -1, layer.in_channels))
