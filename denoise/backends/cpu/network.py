"""Runs a network on the CPU, an operation at a time.

Encoding and decoding are compiled for the usual cases, and run their array code for the others.
"""

import threading
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from denoise.backends import base
from denoise.backends.cpu import pixel_kernels
from denoise.backends.cpu.arena import Arena, Layers, floats_per_byte
from denoise.backends.cpu.boxes import store
from denoise.backends.cpu.convolution import prepare_weights
from denoise.backends.cpu.stages import Stage, run_stages
from denoise.backends.threads import for_each, strips
from denoise.graph import FLOAT32, IMAGE, UINT8
from denoise.graph.encoding import CELL, CORNERS
from denoise.graph.normalisation import dither
from denoise.graph.program import Fusion, Network

STRIP_CELLS = 16384  # with fewer, threads spend their time in passing the GIL round


class Method(NamedTuple):
    name: str


class CpuNetworks(base.NetworkRunner):
    def __init__(self) -> None:
        self._weights: WeakKeyDictionary[Network, list[np.ndarray]] = WeakKeyDictionary()
        self.arena = Arena()
        # One tile at a time already fills the cores; more would only take more memory.
        self._lock = threading.RLock()

    def fuse(self, fusion: Fusion) -> Method | None:
        if len(fusion.operations) > 1:
            return None
        if not fusion.layers:
            return Method("pixels")
        return Method("layer (Winograd)" if fusion.layers[0].side == 3 else "layer")

    def prepare(self, operation: Network) -> None:
        with self._lock:
            if operation not in self._weights:
                layers = [fusion.layers[0] for fusion in operation.fusions[1:-1]]
                self._weights[operation] = for_each(prepare_weights, layers)

    def run(self, operation: Network, source: np.ndarray, target: np.ndarray, *others: Any) -> None:
        settings, measured, tile, sigma, *guides = others
        encode, decode = operation.encode, operation.decode
        if decode.residual and not measured.varied:
            store(source, target)
            return
        images = dict(zip((IMAGE, *encode.guides), (source, *guides), strict=True))
        levels, numbers = settings.levels_for(measured), settings.numbers(sigma, measured)
        dithers = settings.stretches and measured.dithered and target.dtype == UINT8
        rows, columns = (-(-length // CELL) for length in source.shape[:2])
        pieces = strips(rows, STRIP_CELLS // columns + 1)

        def read(piece: slice) -> None:
            pixels = slice(CELL * piece.start, CELL * piece.stop)
            parts = {name: image[pixels] for name, image in images.items()}
            noise = sigma[pixels] if isinstance(sigma, np.ndarray) else sigma
            first.write(piece, encode.compute(parts, levels, noise, numbers))

        def write(piece: slice) -> None:
            pixels = slice(CELL * piece.start, CELL * piece.stop)
            cells = last.cells[piece, :, : CORNERS * decode.channels]
            result = decode.compute(cells, source[pixels], levels, settings.blend, measured)
            corner = tile.corner[0] + pixels.start, tile.corner[1]
            store(dither(np, result, corner) if dithers else result, target[pixels])

        with self._lock:
            arena = self.arena  # another thread may release it meanwhile
            first, last, stages = self._plan(arena, operation, rows, columns)
            if levels.curved or guides or isinstance(sigma, np.ndarray):
                for_each(read, pieces)
            else:
                encoding = pixel_kernels.encoding(encode, source, first, levels, sigma, numbers)
                stages = [encoding, *stages]
            if levels.curved or dithers or not decode.residual:
                self._run_stages(arena, stages)
                for_each(write, pieces)
            else:
                decoding = pixel_kernels.decoding(
                    decode, last, source, target, levels, settings.blend, measured
                )
                self._run_stages(arena, [*stages, decoding])

    def _plan(self, arena: Arena, operation: Network, rows: int, columns: int) -> Layers:
        self.prepare(operation)
        return arena.plan(operation, self._weights[operation], rows, columns)

    def _run_stages(self, arena: Arena, stages: list[Stage]) -> None:
        run_stages(stages, arena.scratch)

    def release(self, beyond: int = 0) -> None:
        """Give the arena back, if it has more bytes than this."""
        if self.arena.memory.nbytes > beyond:
            self.arena = Arena()

    def workspace(self, operation: Network, height: int, width: int, channels: int) -> int:
        arena = operation.arena * floats_per_byte(operation, height, width) * FLOAT32.itemsize
        # About half as much again is left for what the threads hold.
        return arena + operation.arena_bytes(height, width)
