"""Makes a network's layer into a stage for the CPU's kernel."""

from functools import cache
from math import inf

import numpy as np

from denoise.backends import cpu_count
from denoise.backends.cpu.features import Features, aligned
from denoise.backends.cpu.features import padded_size as padded_size  # its home in release 0.1.0
from denoise.backends.cpu.jit import Processor
from denoise.backends.cpu.layer_kernel import BLOCK, Arguments, LayerKernel
from denoise.backends.cpu.stages import Stage, run_stages
from denoise.graph import FLOAT32, round_up
from denoise.graph.network import SLICE, Convolution, Resampling

BATCH = 24  # blocks; with more, their scratch leaves the cache, and with fewer, weights wait

Index = np.ndarray | int


@cache
def kernel_for(side: int) -> LayerKernel:
    return LayerKernel(side, Processor.here())


def prepare_weights(layer: Convolution) -> np.ndarray:
    kernel = kernel_for(layer.side)
    kernel.compiled()  # now, while the first file is still being read
    packed = kernel.pack(layer.weights)
    weights = aligned(packed.size).reshape(packed.shape)
    weights[...] = packed
    return weights


def result_shape(layer: Convolution, height: int, width: int) -> tuple[int, int, int]:
    """For a source of this size. The channels make up whole panels."""
    outputs = round_up(layer.out_channels, kernel_for(layer.side).tile[1])
    return _resampled_shape(height, width, outputs, layer.resampling)


def convolve(
    layer: Convolution, weights: np.ndarray, source: Features, residual: Features | None
) -> Features:
    """Runs one layer alone, into new memory."""
    height, width, _ = shape = result_shape(layer, *source.cells.shape[:2])
    target = Features(*shape)
    stage = layer_stage(layer, weights, source, residual, target)
    scratch = np.zeros((cpu_count(), stage.scratch), FLOAT32)
    run_stages([stage, target.clearing(height, width)], scratch)
    channels = _resampled_shape(0, 0, layer.out_channels, layer.resampling)[2]
    target.cells = target.cells[..., :channels]
    return target


def layer_stage(
    layer: Convolution,
    weights: np.ndarray,
    source: Features,
    residual: Features | None,
    target: Features,
) -> Stage:
    """The blocks at the edges reach into the target's border. The target may be the residual."""
    kernel, (height, width, _) = kernel_for(layer.side), source.cells.shape
    inputs, outputs = source.padded.shape[2], round_up(layer.out_channels, kernel.tile[1])
    # The kernel checks no bounds.
    assert weights.size == len(weights) * inputs * outputs
    assert not residual or residual.cells.shape == (height, width, outputs)
    assert target.cells.shape == result_shape(layer, height, width)
    read = source.padded if layer.side == 3 else source.cells
    zeros = np.broadcast_to(np.zeros(outputs, FLOAT32), (BLOCK, BLOCK, outputs))
    added = residual.cells if residual else zeros

    def in_target(y: Index, x: Index, part: Index = 0) -> np.ndarray:
        return _offsets(target.cells, *_resampled_place(y, x, part, layer.resampling))

    corners = np.mgrid[:height:BLOCK, :width:BLOCK].reshape(2, -1)
    starts = np.stack([_offsets(read, *corners), _offsets(added, *corners), in_target(*corners)], 1)
    batch = min(BATCH, round_up(-(-len(starts) // cpu_count()), kernel.tile[0]))
    arguments = Arguments(
        source=read,
        source_row=_steps(read)[0],
        inputs=inputs,
        weights=weights,
        weights_point=weights.shape[1] if layer.side == 3 else 0,
        outputs=outputs,
        residual=added,
        residual_row=_steps(added)[0],
        residual_cell=_steps(added)[1],
        least=0 if layer.relu else -inf,
        target=target.cells,
        target_cells=in_target(*np.indices((BLOCK, BLOCK))),
        target_slices=in_target(0, 0, np.arange(outputs) // SLICE),
        starts=starts,
        blocks=len(starts),
        batch=batch,
    )
    scratch = batch * (inputs + outputs) * kernel.pitch
    return Stage(kernel.compiled(), arguments, -(-len(starts) // batch), scratch)


def _steps(array: np.ndarray) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def _offsets(array: np.ndarray, y: Index, x: Index, part: Index = 0) -> np.ndarray:
    """Of a cell's slice, in floats."""
    row, cell, _ = _steps(array)
    return np.asarray(y * row + x * cell + part * SLICE, np.int64)


def _resampled_shape(
    height: int, width: int, channels: int, resampling: Resampling
) -> tuple[int, int, int]:
    if resampling == Resampling.SPACE_TO_DEPTH:
        return height // 2, width // 2, channels * 4
    if resampling == Resampling.DEPTH_TO_SPACE:
        return height * 2, width * 2, channels // 4
    return height, width, channels


def _resampled_place(
    y: Index, x: Index, part: Index, resampling: Resampling
) -> tuple[Index, Index, Index]:
    if resampling == Resampling.SPACE_TO_DEPTH:
        return y // 2, x // 2, 4 * part + 2 * (y % 2) + x % 2
    if resampling == Resampling.DEPTH_TO_SPACE:
        return 2 * y + part // 2 % 2, 2 * x + part % 2, part // 4
    return y, x, part
