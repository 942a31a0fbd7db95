"""Mixed precision on the CPU, so that weights can be judged without a card that has FP8.

It rounds the features and the weights that a card rounds to 8 bits, and keeps the rest in float32.
Like an H100, it takes a model's sparse weights where there are any.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from denoise.backends import cpu_count
from denoise.backends.cpu import CpuBackend
from denoise.backends.cpu.arena import Arena, Layers
from denoise.backends.cpu.convolution import convolve, prepare_weights, result_shape
from denoise.backends.cpu.features import Features
from denoise.backends.cpu.network import CpuNetworks
from denoise.backends.cpu.stages import Stage, run_stages
from denoise.backends.threads import for_each
from denoise.graph import FLOAT32
from denoise.graph.encoding import CELL, FEATURES
from denoise.graph.fp8 import nearest_fp8, round_weights, weight_scale
from denoise.graph.network import Convolution
from denoise.graph.program import Network


class SimulatedFp8(CpuBackend):
    def __init__(self) -> None:
        super().__init__()
        self.description += ", with FP8 simulated"
        self.networks = _RoundingNetworks()


class _RoundingNetworks(CpuNetworks):
    """Runs the layers one at a time from Python, so that it can round between them."""

    has_fp8 = True

    def prepare(self, operation: Network) -> None:
        pass

    def _plan(self, arena: Arena, operation: Network, rows: int, columns: int) -> Layers:
        grid = operation.grid(CELL, CELL * rows, CELL * columns)
        first = Features(*grid, len(operation.encode.features))
        last = Features(*result_shape(operation.fusions[-2].layers[0], *grid))
        stages: list[Any] = [lambda: np.copyto(last.padded, _run_layers(operation, first).padded)]
        return Layers(first, last, stages)

    def _run_stages(self, arena: Arena, stages: list[Any]) -> None:
        for stage in stages:
            if isinstance(stage, Stage):
                run_stages([stage], np.zeros((cpu_count(), stage.scratch), FLOAT32))
            else:
                stage()


def _run_layers(network: Network, first: Features) -> Features:
    tensors = {FEATURES: first}
    for fusion, freed in zip(network.fusions[1:-1], network.frees[1:-1], strict=True):
        if rounding := fusion.rounding:
            tensors[rounding.outputs[0]] = _rounded(tensors[rounding.source])
        else:
            [layer] = fusion.layers
            residual = tensors[layer.residual] if layer.residual else None
            tensors[layer.name] = convolve(layer, _weights(layer), tensors[layer.source], residual)
        for name in freed:
            del tensors[name]
    return tensors[network.decode.source]


def _rounded(features: Features) -> Features:
    copy, cells = Features(*features.cells.shape), features.cells
    for_each(lambda row: np.copyto(copy.cells[row], nearest_fp8(cells[row])), range(len(cells)))
    return copy


@lru_cache(maxsize=256)
def _weights(layer: Convolution) -> np.ndarray:
    if layer.sparse:
        layer = replace(layer, weights=layer.sparse.dense())
    elif layer.fp8:
        layer = replace(layer, weights=round_weights(layer.weights) * weight_scale(layer.weights))
    return prepare_weights(layer)
