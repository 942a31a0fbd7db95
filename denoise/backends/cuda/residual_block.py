"""The step for kernels/residual_block_wgmma.cu: a narrow block, with the layers on either side."""

from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from denoise.backends.cuda.arguments import LAYER
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.convolution import pixel_columns, whole_planes
from denoise.backends.cuda.device import TENSOR_MAP, CudaDevice
from denoise.backends.cuda.discovery import Card
from denoise.backends.cuda.step import Addresses, Launcher, Step, describe_layer, map_cells
from denoise.backends.structs import pack
from denoise.graph.network import (
    INPUT_CHANNELS,
    OUTPUT_CHANNELS,
    PLANE,
    Convolution,
    Model,
    Resampling,
)

GEMM_ROWS, STRIP, MARGIN_COLUMNS = 64, 120, 2
SHARED_BYTES = 227 << 10


def fuse_block(model: Model, start: int, card: Card) -> Step | None:
    """The longest step that begins on layer `start` and holds a residual block, if there is one."""
    if card.path != "wgmma" or card.shared_per_block < SHARED_BYTES:
        return None
    layers = model.layers
    has_entry = _is_block(model, start + 1) and _is_entry(model, start)
    first = start + has_entry
    if not _is_block(model, first):
        return None
    entry, after = layers[start] if has_entry else None, layers[first + 2]
    # Both need a fourth warpgroup, for which only 32 channels leave registers.
    has_room = not entry or layers[first].inputs == 32
    # The last layer must wait for what the first finds in the whole picture.
    has_exit = has_room and _is_exit(model, first + 2) and (start, first + 3) != (0, len(layers))
    return ResidualBlockStep(layers[first], layers[first + 1], entry, after if has_exit else None)


def _is_block(model: Model, index: int) -> bool:
    if not 0 < index < len(model.layers) - 2:
        return False
    before, first, second = model.layers[index - 1 : index + 2]
    return (
        first.weights.shape == second.weights.shape
        and first.weights.shape in ((32, 32, 3, 3), (64, 64, 3, 3))
        and (first.relu, first.residual, first.resampling) == (True, None, Resampling.SAME)
        and (second.relu, second.residual) == (False, before)
        and second.resampling != Resampling.UNFOLD
        and model.last_readers[first] == index + 1
    )


def _is_entry(model: Model, index: int) -> bool:
    """Whether this is a first layer or a step up, which only the block after it reads."""
    layer, channels = model.layers[index], model.layers[index + 1].inputs
    if layer.relu or model.last_readers[layer] != index + 2:
        return False
    if layer.resampling == Resampling.UNFOLD:
        return (layer.inputs, layer.side) == (2 * channels, 1) and bool(layer.residual)
    return index == 0 and layer.weights.shape == (channels, INPUT_CHANNELS, 3, 3)


def _is_exit(model: Model, index: int) -> bool:
    """Whether this is a last layer or a step down."""
    before, layer = model.layers[index - 1 : index + 1]
    if (layer.relu, layer.residual, layer.resampling) != (False, None, Resampling.SAME):
        return False
    if before.resampling == Resampling.FOLD:
        is_skip = model.last_readers[before] > index
        return is_skip and (layer.outputs, layer.side) == (2 * before.outputs, 1)
    return (layer.outputs, layer.side) == (OUTPUT_CHANNELS, 3)


class ResidualBlockStep(Step):
    starts_early = True

    def __init__(
        self,
        first: Convolution,
        second: Convolution,
        before: Convolution | None = None,
        after: Convolution | None = None,
    ) -> None:
        self.layers = tuple(layer for layer in (before, first, second, after) if layer)
        self._before, self._block, self._after = before, (first, second), after
        self._band_rows = GEMM_ROWS // first.inputs
        self.kernel = Kernel.of(
            "residual_block_wgmma",
            threads=512 if before and after else 384,
            shared_bytes=SHARED_BYTES,
            CHANNELS=first.inputs,
            READS_PIXELS=bool(before and before.side == 3),
            STEPS_UP=bool(before and before.side == 1),
            WRITES_PIXELS=bool(after and after.side == 3),
            STEPS_DOWN=bool(after and after.side == 1),
        )

    @property
    def residual(self) -> Convolution | None:
        return self._before.residual if self._before else None

    def pack_weights(self) -> np.ndarray:
        return np.concatenate(self._packed)

    @cached_property
    def _packed(self) -> list[np.ndarray]:
        return [self._pack(layer).ravel() for layer in self.layers]

    def _pack(self, layer: Convolution) -> np.ndarray:
        weights = layer.weights.view(np.uint16)
        if layer.side == 3:
            is_last = layer is self._after
            return _last_layer(weights) if is_last else _banded(weights, self._band_rows)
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
            box = (first.inputs // PLANE, self._band_rows, STRIP + 4)
            tensor_map = map_cells(device, first, addresses.input, grid, box)

        sizes = (part.nbytes for part in self._packed[:-1])
        starts = dict(zip(self.layers, accumulate(sizes, initial=addresses.weights), strict=True))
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
    # M is (warp, upper or lower 8, lane / 4) and K is (step, first or last 8, lane % 4, pair).
    return banded.reshape(4, 2, 8, -1, 2, 4, 2).transpose(3, 0, 2, 5, 4, 1, 6)


def _pieces(band_rows: int) -> np.ndarray:
    """For each band of a coarse row, its 128 folded channels line by line."""
    channels = np.arange(4 * GEMM_ROWS // band_rows).reshape(-1, 2 // band_rows, 2 * PLANE)
    return channels.swapaxes(0, 1).reshape(-1, 128)


def _as_n_side(matrices: np.ndarray) -> np.ndarray:
    """(sets, N, K) as SharedWeights lays them out."""
    return matrices.reshape(*matrices.shape[:2], -1, PLANE).swapaxes(1, 2)


def _step_up(weights: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    return _as_n_side(weights[:, whole_planes(weights.shape[1])][pieces[:, whole_planes(128)]])


def _step_down(weights: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    return _as_n_side(weights[whole_planes(len(weights))][:, pieces].swapaxes(0, 1))


def _last_layer(weights: np.ndarray) -> np.ndarray:
    # A row of results is the last of one window, the middle of the next and the first of a third.
    by_column = pixel_columns(weights)[:, :, ::-1].transpose(3, 2, 0, 1)
    return _as_n_side(by_column.reshape(3, -1, weights.shape[1]))
