"""Turns a tile of any numbers into what a graph takes, and the graph's result back.

Written against NumPy's interface, so that it runs on whichever device holds the tile.
"""

from types import ModuleType

import numpy as np

from denoise.graph import Array
from denoise.pipeline.survey import OUTLIER_SPANS, WORKING_LIMIT, Scene

FILL_STEPS = 3
MEAN_RADIUS, MEAN_PASSES = 8, 2
HALO = FILL_STEPS + 1
RESTORING_HALO = MEAN_RADIUS * MEAN_PASSES
BYTES_PER_SAMPLE = 40  # the most that the arrays below take at once
ISOLATION = 16  # an outlier lies this many times further out than any of its neighbours


def to_working_units(xp: ModuleType, values: Array, scene: Scene) -> Array:
    if values.dtype.kind != "f" and scene.offset == 0:
        return values.astype(xp.float32, order="C")
    precise = _precise_type(values.dtype, scene)
    with np.errstate(over="ignore", invalid="ignore"):
        working = (values.astype(precise, order="C") - scene.offset) * scene.gain
    return xp.clip(working, -WORKING_LIMIT, WORKING_LIMIT, out=working).astype(
        xp.float32, copy=False
    )


def from_working_units(xp: ModuleType, result: Array, scene: Scene, dtype: np.dtype) -> Array:
    if scene.gain != 1 or scene.offset != 0 or dtype.itemsize >= 4:
        with np.errstate(over="ignore"):
            result = result.astype(_precise_type(dtype, scene), copy=False) / scene.gain
        result += scene.offset
    if dtype.kind == "f":
        most = float(np.finfo(dtype).max)
        least = -most
    else:
        limits = np.iinfo(dtype)
        # The largest 64-bit integers round up, out of range, as floats.
        least, most = float(limits.min), min(float(limits.max), np.nextafter(limits.max + 1.0, 0))
        result = xp.rint(result)
    return xp.clip(result, least, most).astype(dtype, copy=False)


def restore_means(xp: ModuleType, result: Array, working: Array) -> None:
    """Gives back, spread out, the flux that a filter took.

    Sparse photons look like noise clipped at black, which a network is right to remove entirely.
    """
    taken, side = working - result, 2 * MEAN_RADIUS + 1
    for _ in range(2 * MEAN_PASSES):
        # Mirroring the border keeps the total.
        padded = xp.pad(taken, ((MEAN_RADIUS + 1, MEAN_RADIUS), (0, 0), (0, 0)), "symmetric")
        sums = xp.cumsum(padded, axis=0)
        taken = ((sums[side:] - sums[:-side]) / side).swapaxes(0, 1)
    result += taken


def dither(xp: ModuleType, result: Array, corner: tuple[int, int]) -> Array:
    """Rounds up as often as the fraction says, so that a mean of 0.4 counts does not become 0."""
    rows, columns = (
        xp.arange(start, start + size) for start, size in zip(corner, result.shape[:2], strict=True)
    )
    # Steps of the plastic number's inverse powers spread thresholds evenly, in no visible grid.
    thresholds = (0.5698402910 * rows[:, None] + 0.7548776662 * columns) % 1
    # What is all but whole stays so: a clean picture is not speckled.
    return xp.floor(result + thresholds.clip(0.05, 0.95)[..., None].astype(xp.float32))


def _precise_type(dtype: np.dtype, scene: Scene) -> type:
    fits = (dtype.itemsize < 4 or dtype == np.float32) and 1e-30 < scene.gain < 1e30
    return np.float32 if fits else np.float64


def find_outliers(xp: ModuleType, working: Array, hidden: Array | None, scene: Scene) -> Array:
    """Values too far out to be filtered, which would only disturb their neighbours.

    Under a curve those nearer count too if they are lone. A star is not: its neighbours glow.
    """
    least, most = scene.levels.seen
    beyond = (working < least) | (working > most)
    if not scene.levels.curved:
        return beyond
    distance = xp.abs(working - np.float32(scene.middle))
    if hidden is not None:
        distance = xp.where(hidden, np.float32(0), distance)
    far = distance > OUTLIER_SPANS * scene.extent
    if not far.any():
        return beyond
    return beyond | far & (distance > _sum_around(xp, distance, centre=False) * (ISOLATION / 8))


def fill_hidden(xp: ModuleType, working: Array, hidden: Array, scene: Scene) -> Array:
    """Continues the picture a little way into what is hidden, so that this has no influence."""
    known = ~hidden
    filled = xp.where(known, working, np.float32(0))
    for _ in range(FILL_STEPS):
        count = _sum_around(xp, known.astype(xp.uint8))
        filled = xp.where(known, filled, _sum_around(xp, filled) / xp.maximum(count, 1))
        known = count > 0
        if known.all():
            return filled
    return xp.where(known, filled, np.float32(scene.middle))


def _sum_around(xp: ModuleType, values: Array, centre: bool = True) -> Array:
    """Each pixel's 3x3 neighbourhood, summed."""
    beside = xp.zeros_like(values)
    beside[:, 1:] = values[:, :-1]
    beside[:, :-1] += values[:, 1:]
    rows = beside + values
    total = rows.copy() if centre else beside
    total[1:] += rows[:-1]
    total[:-1] += rows[1:]
    return total
