"""Finds the range that an image's values fill, from a sorted sample of them."""

import math
from typing import NamedTuple

import numpy as np

from denoise.graph.levels import Levels
from denoise.graph.measurements import FEW_COUNTS, TAIL_ONE_IN, range_ranks

QUANTILE_VALUES = 1 << 16
TAIL = 1 / TAIL_ONE_IN
OUTLIER_SPANS = 16  # a value this many ranges from the middle is no part of the picture's range
FILL_SPANS = 3  # so far out, a value lies beyond `Levels.valid` and is left as it is
HDR_RATIO = 32  # a range this many times the median's height above its floor gets a curve
KNEE_QUARTILES = 3
PEDESTAL_SPANS = 64  # beyond this, float32's steps would begin to show
# Of the range: a sample with no photon lies under DARK, and one with a pulse over LIT.
DARK, LIT = 0.03, 0.1
LEAST_LIT, LEAST_LONE = 0.02, 0.2  # the share that is lit, and the share of that beside the dark


class Range(NamedTuple):
    """See `ImageStatistics`."""

    offset: float
    gain: float
    levels: Levels
    middle: float
    extent: float
    few_values: bool


def sort_finite(values: np.ndarray) -> np.ndarray:
    """The finite values, thinned and sorted; never empty."""
    missing = np.isnan(values)
    finite = values[~missing] if missing.any() else values.ravel()
    if not finite.size:
        return np.zeros(1)
    # A step that 2 and 3 do not divide visits every channel and column.
    step = finite.size // QUANTILE_VALUES // 6 * 6 + 1
    return np.sort(finite[::step]).astype(np.float64)


def find_range(ordered: np.ndarray, dtype: np.dtype) -> Range:
    ordered = _without_fill(_without_outliers(ordered))
    floor, ceiling = float(ordered[0]), float(ordered[-1])
    (low, high), middle = _ends(ordered), _quantile(ordered, 0.5)
    if low == high:
        low, high = floor, ceiling
    within = ordered[ordered.searchsorted(low) : ordered.searchsorted(high, "right")]
    # A glance at some of the values settles nearly every picture.
    few_values = _are_few(within[:: 1 + within.size // (4 * FEW_COUNTS)]) and _are_few(within)
    span = extent = (high - low) or abs(low) or 1.0

    # A background of one exact value says nothing of how bright the rest is.
    body = ordered[ordered.searchsorted(low, "right") :]
    curved = bool(body.size) and extent > HDR_RATIO * (_quantile(body, 0.5) - low)
    if curved:
        span = KNEE_QUARTILES * (_quantile(body, 0.25) - low)

    offset = low if dtype.itemsize >= 4 and abs(low) > PEDESTAL_SPANS * span else 0.0
    # Both the gain and its inverse must be finite.
    gain = 1.0 if dtype.kind != "f" else 2.0 ** min(max(-math.frexp(span)[1], -1023), 1023)

    def working(value: float) -> float:
        return (value - offset) * gain

    levels = Levels(working(low), span * gain, curved, working(floor), working(ceiling))
    return Range(offset, gain, levels, working(middle), extent * gain, few_values)


def has_sparse_photons(sample: np.ndarray, found: Range) -> bool:
    """Whether pulses lie scattered over black, as a photomultiplier records them in little light.

    `sample` is one channel of the image's own values. Stars are scattered too, but far fewer.
    """
    low, extent = found.levels.low / found.gain + found.offset, found.extent / found.gain
    with np.errstate(over="ignore"):
        dark, lit = sample[:, 1:] < low + DARK * extent, sample[:, :-1] > low + LIT * extent
    count, lone = int(lit.sum()), int((lit & dark).sum())
    return count > LEAST_LIT * lit.size and lone > LEAST_LONE * count


def _are_few(ordered: np.ndarray) -> bool:
    return bool(np.count_nonzero(ordered[1:] != ordered[:-1]) <= FEW_COUNTS)


def _quantile(ordered: np.ndarray, share: float) -> float:
    return float(ordered[round(share * (ordered.size - 1))])


def _ends(ordered: np.ndarray) -> tuple[float, float]:
    low, high = range_ranks(ordered.size)
    return float(ordered[low]), float(ordered[high])


def _without_outliers(ordered: np.ndarray) -> np.ndarray:
    """Drops the few values that lie absurdly far out, so that they shift no quantile."""
    # One pixel's channels are always suspects, however small the image.
    suspects = min(max(3, round(TAIL * ordered.size)), (ordered.size - 1) // 4)
    low, high = ordered[suspects], ordered[-1 - suspects]
    reach = OUTLIER_SPANS * (high - low)
    if reach == 0:
        return ordered
    return ordered[ordered.searchsorted(low - reach) : ordered.searchsorted(high + reach, "right")]


def _without_fill(ordered: np.ndarray) -> np.ndarray:
    """Drops one value far from all the rest, such as the 0 or -9999 that marks missing data."""
    for fill in (ordered[0], ordered[-1]):
        first, last = ordered.searchsorted(fill), ordered.searchsorted(fill, "right")
        rest = ordered[:first] if first else ordered[last:]
        if rest.size:
            low, high = _ends(rest)
            if max(low - fill, fill - high) > FILL_SPANS * (high - low) > 0:
                ordered = rest
    return ordered
