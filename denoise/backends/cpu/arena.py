"""The memory in which the CPU runs networks. It is kept, since new pages are slow."""

from math import prod
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from denoise.backends import cpu_count
from denoise.backends.cpu.convolution import layer_stage, result_shape
from denoise.backends.cpu.features import Features, aligned, padded_size
from denoise.backends.cpu.stages import Stage
from denoise.graph.encoding import CELL, FEATURES
from denoise.graph.program import Network


def floats_per_byte(network: Network, height: int, width: int) -> int:
    """What turns the compiler's offsets into the arena's, for an image of this many pixels.

    Every tensor has room for as wide a border as the coarsest needs.
    """
    return prod(padded_size(*network.grid(network.square, height, width))) // 2


class Layers(NamedTuple):
    first: Features  # what `Encode` writes
    last: Features  # what `Decode` reads
    stages: list[Stage]


class Arena:
    def __init__(self) -> None:
        self.memory, self.scratch = aligned(0), aligned(0).reshape(1, 0)
        # Only the latest is kept, which serves a run of frames or tiles of one size.
        self._planned: WeakKeyDictionary[Network, tuple[tuple[int, int], Layers]]
        self._planned = WeakKeyDictionary()

    def plan(self, network: Network, weights: list[np.ndarray], rows: int, columns: int) -> Layers:
        """For an image of this many cells. It overwrites the tensors of any earlier plan."""
        if network not in self._planned or self._planned[network][0] != (rows, columns):
            self._planned.clear()
            self._planned[network] = (rows, columns), self._plan(network, weights, rows, columns)
        return self._planned[network][1]

    def _plan(self, network: Network, weights: list[np.ndarray], rows: int, columns: int) -> Layers:
        height, width = CELL * rows, CELL * columns
        scale = floats_per_byte(network, height, width)
        if network.arena * scale > len(self.memory):
            self.memory = aligned(network.arena * scale)
        memories = {name: self.memory[at * scale :] for name, at in network.offsets.items()}
        shape = *network.grid(CELL, height, width), len(network.encode.features)
        tensors = {FEATURES: Features(*shape, memories[FEATURES])}
        stages = [tensors[FEATURES].clearing(rows, columns)]
        for fusion, packed in zip(network.fusions[1:-1], weights, strict=True):
            [layer] = fusion.layers
            source = tensors[layer.source]
            shape = result_shape(layer, *source.cells.shape[:2])
            tensors[layer.name] = target = Features(*shape, memories[layer.name])
            residual = tensors[layer.residual] if layer.residual else None
            stages.append(layer_stage(layer, packed, source, residual, target))
            stages.append(target.clearing(*shape[:2]))
        threads, scratch = cpu_count(), max(stage.scratch for stage in stages)
        if threads != len(self.scratch) or scratch > self.scratch.shape[1]:
            self.scratch = aligned(threads * scratch).reshape(threads, scratch)
        return Layers(tensors[FEATURES], tensors[network.decode.source], stages)
