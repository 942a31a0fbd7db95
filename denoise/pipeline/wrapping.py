"""Tiles for a graph that wraps around the image's edges.

A tile at one edge also reads a strip from the opposite edge, and puts it at its other end. Both of
its ends are then the image's, so every operation of a chain sees its own kind of border. The seam
lies beyond the halo.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from denoise.pipeline.tiling import Tile


@dataclass(frozen=True)
class WrappedTile(Tile):
    """Its `read` holds a column of row indices and a row of column indices."""

    read: tuple[Any, Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.read[0].size, self.read[1].size


def wrap_tile(tile: Tile, shape: tuple[int, int], halo: int, alignment: int) -> Tile:
    reads, keeps = [], []
    for read, write, length in zip(tile.read, tile.write, shape, strict=True):
        wanted = np.zeros(length, bool)
        wanted[read] = True
        if read.start == 0:
            wanted[max(length - halo, 0) // alignment * alignment :] = True
        if read.stop == length:
            wanted[:halo] = True
        first = int(np.count_nonzero(wanted[: write.start]))
        reads.append(np.flatnonzero(wanted))
        keeps.append(slice(first, first + write.stop - write.start))
    return WrappedTile((reads[0][:, None], reads[1]), tile.write, (keeps[0], keeps[1]))
