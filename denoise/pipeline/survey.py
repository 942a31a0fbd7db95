"""What is measured once for a whole image, so that every tile of it is treated alike.

Filters see *working units*: (value - offset) * gain, in float32. The gain is a power of two and the
offset is mostly 0, so for data that float32 can hold the change is exact.
"""

import math
from dataclasses import dataclass

import numpy as np

from denoise.graph import Array
from denoise.graph.network import Levels
from denoise.pipeline.arrays import Channels, to_host

# The sample is a mosaic of up to RUNS x RUNS patches, each RUN x RUN pixels.
RUN, RUNS = 16, 32
QUANTILE_VALUES = 1 << 16
TAIL = 0.0005  # the share of values that lies below the range, and the share above it
OUTLIER_SPANS = 16  # a value this many ranges from the middle is no part of the picture's range
HDR_RATIO = 32  # a range this many times the median's height above its floor gets a curve
KNEE_QUARTILES = 3
PEDESTAL_SPANS = 64  # beyond this, float32's steps would begin to show
WORKING_LIMIT = 1e30  # leaves float32 room to sum values
BYTE_LEVELS = Levels(low=0.0, span=255.0, curved=False, floor=0.0, ceiling=255.0)


@dataclass(frozen=True, eq=False)
class Scene:
    """All that a filter may know of one group of channels. Values are in working units."""

    shape: tuple[int, int] | None  # None when planning for no image in particular
    channels: int
    offset: float = 0.0
    gain: float = 1.0
    levels: Levels = BYTE_LEVELS
    middle: float = 128.0
    extent: float = 255.0  # the range's height, which `levels.span` is not under a curve
    # float32 (rows, columns, channels) with NaN where hidden; for 8-bit images only on demand.
    sample: np.ndarray | None = None


Survey = tuple[Scene, ...]  # one for each group of channels


def sample_indices(length: int) -> np.ndarray:
    """The rows, or columns, that the sample takes: evenly spread runs of neighbours."""
    if length <= RUN * RUNS:
        return np.arange(length)
    starts = np.linspace(0, length - RUN, RUNS).astype(np.intp)
    return (starts[:, None] + np.arange(RUN)).ravel()


def survey_image(image: Array, channels: Channels, needs_sample: bool) -> Survey:
    """Survey an (H, W, C) NumPy or CuPy array."""
    shape = image.shape[:2]
    if image.dtype == np.uint8 and not needs_sample:
        return tuple(Scene(shape, len(channels.letters[group])) for group in channels.groups)
    sample = to_host(image[sample_indices(shape[0])[:, None], sample_indices(shape[1])])
    return survey_sample(sample, shape, channels, whole=image)


def survey_sample(
    sample: np.ndarray,
    shape: tuple[int, int] | None,
    channels: Channels,
    whole: Array | None = None,
) -> Survey:
    """Survey an image of `shape` from its pixels at `sample_indices` of the rows and columns."""
    scenes = []
    for group in channels.groups:
        values = _visible_values(sample, group, channels.alpha)
        if sample.dtype == np.uint8:
            scenes.append(Scene(shape, values.shape[2], sample=values.astype(np.float32)))
            continue
        ordered = _ordered(values)
        if ordered[0] == ordered[-1] and whole is not None and whole.size > sample.size:
            ordered = _ordered_other_than(ordered[0], whole, group, channels.alpha)
        scenes.append(_measure(ordered, values, shape, sample.dtype))
    return tuple(scenes)


def _visible_values(pixels: np.ndarray, group: slice, alpha: int | None) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # signalling NaNs
        values = pixels[..., group].astype(np.float64)
    values[np.isinf(values)] = np.nan
    if alpha is not None:
        values[pixels[..., alpha] == 0] = np.nan
    return values


def _ordered(values: np.ndarray) -> np.ndarray:
    """The finite values, thinned and sorted; never empty."""
    finite = values[~np.isnan(values)]
    if not finite.size:
        return np.zeros(1)
    # A step that 2 and 3 do not divide visits every channel and column.
    step = finite.size // QUANTILE_VALUES // 6 * 6 + 1
    return np.sort(finite[::step])


def _ordered_other_than(flat: float, whole: Array, group: slice, alpha: int | None) -> np.ndarray:
    """Looks through all of an image whose sample met only a flat or hidden background."""
    found = []
    rows = max(1, QUANTILE_VALUES * RUN // whole.shape[1])
    for top in range(0, whole.shape[0], rows):
        values = _visible_values(to_host(whole[top : top + rows]), group, alpha)
        if (others := values[np.abs(values - flat) > 0]).size:
            found.append(_ordered(others))
    return _ordered(np.concatenate(found)) if found else np.array([flat])


def _quantile(ordered: np.ndarray, share: float) -> float:
    return float(ordered[round(share * (ordered.size - 1))])


def _without_outliers(ordered: np.ndarray) -> np.ndarray:
    """Drops the few values that lie absurdly far out, so that they shift no quantile."""
    # One pixel's channels are always suspects, however small the image.
    suspects = min(max(3, round(TAIL * ordered.size)), (ordered.size - 1) // 4)
    low, high = ordered[suspects], ordered[-1 - suspects]
    reach = OUTLIER_SPANS * (high - low)
    if reach == 0:
        return ordered
    return ordered[(ordered >= low - reach) & (ordered <= high + reach)]


def _measure(
    ordered: np.ndarray, sample: np.ndarray, shape: tuple[int, int] | None, dtype: np.dtype
) -> Scene:
    ordered = _without_outliers(ordered)
    floor, ceiling = float(ordered[0]), float(ordered[-1])
    low, middle, high = (_quantile(ordered, share) for share in (TAIL, 0.5, 1 - TAIL))
    if low == high:
        low, high = floor, ceiling
    span = extent = (high - low) or abs(low) or 1.0

    # A background of one exact value says nothing of how bright the rest is.
    body = ordered[ordered > low]
    curved = bool(body.size) and extent > HDR_RATIO * (_quantile(body, 0.5) - low)
    if curved:
        span = KNEE_QUARTILES * (_quantile(body, 0.25) - low)

    offset = low if dtype.itemsize >= 4 and abs(low) > PEDESTAL_SPANS * span else 0.0
    gain = 1.0 if dtype.kind != "f" else math.ldexp(1.0, min(-math.frexp(span)[1], 1023))

    def working(value: Array) -> Array:
        return (value - offset) * gain

    levels = Levels(working(low), span * gain, curved, working(floor), working(ceiling))
    with np.errstate(over="ignore"):
        sample = np.clip(working(sample), -WORKING_LIMIT, WORKING_LIMIT).astype(np.float32)
    return Scene(
        shape, sample.shape[2], offset, gain, levels, working(middle), extent * gain, sample
    )
