"""Mixed precision on the CPU, so that weights can be judged without a card that has FP8.

It rounds the features and the weights that a card rounds to 8 bits, and keeps the rest in float32.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from denoise.backends.cpu import CpuBackend
from denoise.backends.cpu.boxes import store
from denoise.backends.cpu.convolution import convolve, prepare_weights
from denoise.backends.cpu.features import Features
from denoise.backends.cpu.network import CpuNetworks
from denoise.backends.threads import for_each
from denoise.graph import IMAGE, UINT8
from denoise.graph.encoding import CELL, CORNERS, FEATURES
from denoise.graph.fp8 import nearest_fp8, round_weights, weight_scale
from denoise.graph.network import Convolution
from denoise.graph.normalisation import dither
from denoise.graph.program import Network


class SimulatedFp8(CpuBackend):
    def __init__(self) -> None:
        super().__init__()
        self.description += ", with FP8 simulated"
        self.networks = _RoundingNetworks()


class _RoundingNetworks(CpuNetworks):
    """The CPU's own runner never leaves its kernels between layers, so it cannot round there."""

    has_fp8 = True

    def prepare(self, operation: Network) -> None:
        pass

    def run(self, operation: Network, source: np.ndarray, target: np.ndarray, *others: Any) -> None:
        settings, measured, tile, sigma, *guides = others
        encode, decode = operation.encode, operation.decode
        if decode.residual and not measured.varied:
            store(source, target)
            return
        images = dict(zip((IMAGE, *encode.guides), (source, *guides), strict=True))
        levels = settings.levels_for(measured)
        cells = encode.compute(images, levels, sigma, settings.numbers(sigma, measured))
        first = Features(*operation.grid(CELL, *source.shape[:2]), cells.shape[2])
        first.write(slice(len(cells)), cells)
        last = _run_layers(operation, first).cells[: len(cells), :, : CORNERS * decode.channels]
        result = decode.compute(last, source, levels, settings.blend, measured)
        dithers = settings.stretches and measured.dithered and target.dtype == UINT8
        store(dither(np, result, tile.corner) if dithers else result, target)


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
    if layer.fp8:
        layer = replace(layer, weights=round_weights(layer.weights) * weight_scale(layer.weights))
    return prepare_weights(layer)
