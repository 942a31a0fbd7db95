"""Runs the CPU's kernels one at a time, in memory that is full of NaN."""

import numpy as np

from denoise.backends import cpu_count
from denoise.backends.cpu.convolution import layer_stage, prepare_weights, result_shape
from denoise.backends.cpu.features import Features
from denoise.backends.cpu.stages import run_stages


def poisoned(height, width, channels):
    memory = np.full((height + 9) * (width + 9) * (channels + 15), np.nan, np.float32)
    return Features(height, width, channels, memory)


def run(stages):
    scratch = max(stage.scratch for stage in stages)
    run_stages(stages, np.full((cpu_count(), scratch), np.nan, np.float32))


def holding(array):
    """From (C, H, W)."""
    channels, height, width = array.shape
    features = poisoned(height, width, channels)
    features.write(slice(height), array.transpose(1, 2, 0))
    run([features.clearing(height, width)])
    return features


def convolve_on_cpu(layer, source, residual):
    target = poisoned(*result_shape(layer, *source.shape[1:]))
    residual = None if residual is None else holding(residual)
    stage = layer_stage(layer, prepare_weights(layer), holding(source), residual, target)
    run([stage, target.clearing(*target.cells.shape[:2])])
    assert np.isfinite(target.padded).all()
    return target
