"""Turns a tile of any numbers into what a graph takes, and the graph's result back.

Written against NumPy's interface, so that it runs on whichever device holds the tile.
"""

from types import ModuleType

import numpy as np

from denoise.graph import Array
from denoise.pipeline.survey import OUTLIER_SPANS, WORKING_LIMIT, Scene

FILL_STEPS = 3
HALO = FILL_STEPS + 1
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


def _precise_type(dtype: np.dtype, scene: Scene) -> type:
    fits = (dtype.itemsize < 4 or dtype == np.float32) and 1e-30 < scene.gain < 1e30
    return np.float32 if fits else np.float64


def find_outliers(xp: ModuleType, working: Array, hidden: Array | None, scene: Scene) -> Array:
    """Lone values far outside the picture's range. A star is not lone: its neighbours glow too."""
    distance = xp.abs(working - np.float32(scene.middle))
    if hidden is not None:
        distance = xp.where(hidden, np.float32(0), distance)
    far = distance > OUTLIER_SPANS * scene.extent
    if not far.any():
        return far
    return far & (distance > _sum_around(xp, distance, centre=False) * (ISOLATION / 8))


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
