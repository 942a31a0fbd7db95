"""Warps neighbouring frames onto a frame and averages them, as two guides for a network.

A neighbour counts less where it matches worse than the best of its group, as behind a moving object
or across a cut. Where all of them match badly, the network sees that and leaves them out.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from denoise.graph import FLOAT32, IMAGE, TILE, Array, ArrayOperation, Layout, Tile
from denoise.graph.encoding import SETTINGS
from denoise.graph.levels import CURVE_GAIN
from denoise.graph.motion import STEP
from denoise.graph.normalisation import MEASUREMENTS
from denoise.graph.sampling import enlarge, squares

NEIGHBOURS = "neighbours"
MOST_RADIUS = 5  # how many frames away a neighbour can be
BLOCK = STEP  # pixels that move together; a node of the motion spans 2x2 blocks
TAPS = 4
CUBIC = -0.6  # the parameter of Keys's cubic; a little sharper than his -0.5
TOLERANCE = {1: 1.6, 3: 1.2}  # by channels: noise alone makes costs differ by about this ratio


class Neighbours(NamedTuple):
    """Whole frames, in the working units of the frame between them. NaN marks what is missing."""

    offsets: tuple[int, ...]  # in time
    images: tuple[Array, ...]
    motion: Array  # from `EstimateMotion`


@dataclass(frozen=True)
class Merge(ArrayOperation):
    """Takes the neighbours from `nearest` to `furthest` frames away, before and after.

    `difference` is their mean less the image, in levels. `match` has two channels: the share of one
    frame's noise that is left in the mean, and the root of the mean cost, in levels. All are 0
    where there is no neighbour, and a neighbour that repeats the frame exactly counts as none.
    In colour, `match` is that of green.
    """

    difference: str
    match: str
    nearest: int
    furthest: int

    inputs = (IMAGE, NEIGHBOURS, SETTINGS, MEASUREMENTS, TILE)
    alignment = BLOCK

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.difference, self.match

    @property
    def title(self) -> str:
        return f"frames {self.nearest} to {self.furthest} away"

    def layouts(self, *inputs: Any) -> tuple[Layout, ...]:
        return Layout(inputs[0].channels, FLOAT32), Layout(2, FLOAT32)

    def members(self, neighbours: Neighbours | None) -> list[int]:
        """Their places among the neighbours."""
        offsets = neighbours.offsets if neighbours else ()
        return [n for n, each in enumerate(offsets) if self.nearest <= abs(each) <= self.furthest]

    def apply(self, xp: ModuleType, *inputs: Any) -> tuple[Array, Array]:
        image, neighbours, settings, measured, tile = inputs
        if not (members := self.members(neighbours)):
            return np.zeros(image.shape, FLOAT32), np.zeros((*image.shape[:2], 2), FLOAT32)
        with np.errstate(all="ignore"):
            mean, noise_share, cost = _average(neighbours, members, tile)
        levels, (height, width, channels) = settings.levels_for(measured), image.shape
        mean = mean.transpose(3, 0, 4, 1, 2).reshape(BLOCK * cost.shape[1], -1, channels)
        match = np.stack([noise_share, np.sqrt(cost) / levels.span], axis=3)
        match = match.repeat(BLOCK, 1).repeat(BLOCK, 2)[:, :height, :width]
        mean = np.where(np.moveaxis(match[..., 0], 0, 2) > 0, mean[:height, :width], image)
        match = np.ascontiguousarray(match[channels // 2])
        if levels.curved:
            match[..., 1] *= CURVE_GAIN / np.hypot(levels.spans(mean[..., channels // 2]), 1)
        return levels.of(mean) - levels.of(image), match


def _average(neighbours: Neighbours, members: list[int], tile: Tile) -> tuple[Array, Array, Array]:
    """For each channel of each block: the pixels as in `squares`, the noise share and the cost."""
    rows, columns = (
        start // BLOCK + np.arange(-(-length // BLOCK))
        for start, length in zip(tile.corner, tile.shape, strict=True)
    )
    motion = enlarge(np.moveaxis(neighbours.motion, 3, 1), rows, columns)[members]
    costs, channels = motion[:, 2], neighbours.images[0].shape[2]
    least = np.where(costs > 0, costs, np.inf).min(0)
    weights = (costs > 0) / np.square(1 + np.fmax(costs / least - TOLERANCE[channels], 0))
    weights, costs = weights[:, None].repeat(channels, 1), costs[:, None]
    total: Array = 0
    for member, weight, (down, across, _) in zip(members, weights, motion, strict=True):
        warped = _warp(
            neighbours.images[member], rows[:, None] * BLOCK, columns * BLOCK, down, across
        )
        if (holes := ~np.isfinite(warped).all((0, 1))).any():
            weight[holes] = warped[..., holes] = 0
        total += weight * warped
    weights /= (scale := np.fmax(weights.sum(0), np.finfo(FLOAT32).tiny))
    return total / scale, np.sqrt(np.square(weights).sum(0)), (weights * costs).sum(0)


def _warp(image: Array, tops: Array, lefts: Array, down: Array, across: Array) -> Array:
    values = squares(
        image, tops + np.floor(down) - 1, lefts + np.floor(across) - 1, BLOCK + TAPS - 1
    )
    for flow in down, across:
        first, *others = _cubic_weights(flow % 1)
        total = first * values[:BLOCK]
        for tap, weight in enumerate(others, 1):
            total += weight * values[tap : tap + BLOCK]
        values = total.swapaxes(0, 1)
    return values


def _cubic_weights(after: Array) -> tuple[Array, ...]:
    before = 1 - after
    inner = [((CUBIC + 2) * each - (CUBIC + 3)) * each * each + 1 for each in (after, before)]
    return CUBIC * after * before * before, *inner, CUBIC * before * after * after
