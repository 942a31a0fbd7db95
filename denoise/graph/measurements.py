"""What kernels need to know of the whole image, measured where the image is.

These numbers never steer the host, so a GPU can take them without anyone waiting for it.
kernels/measure.cu does that, with the same results as the array code here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from math import log2
from typing import NamedTuple

import numpy as np

from denoise.graph import Array
from denoise.graph.levels import BYTE_LEVELS, LEAST_LEVEL, MOST_LEVEL, Levels
from denoise.graph.normalisation import Units, find_missing

# The sample is a mosaic of up to PATCHES x PATCHES patches, each PATCH x PATCH pixels.
PATCH, PATCHES = 16, 32
STRIP_PIXELS = 1 << 20
TAIL_ONE_IN = 2000  # this share of the values lies below the range, and this share above it
FLOOR_ONE_IN = 20  # the noise floor is what the plainest patches vary by: this share of them
MOST_FLAT_CELLS = 16  # of a patch's 64. With more it is clipped or drawn, and hides any noise.
# Variances are counted in 256 bins, eight to an octave, by the leading bits of their floats.
BIN_SHIFT, FIRST_BIN = 20, (127 - 30) * 8
# Bytes that span up to DIM values are stretched to the full range, less and less so up to BRIGHT.
DIM, BRIGHT = 32, 96
FEW_COUNTS = 16  # a range of at most this many integers is dithered
KEY_FLOOR = 8  # for the key, no patch counts as more than this many times darker than the usual


class Measurements(NamedTuple):
    coloured: bool = True  # whether any pixel's channels differ
    varied: bool = True  # whether any two pixels differ
    dithered: bool = False
    # The range that a dim 8-bit image fills, in its nominal levels.
    low: float = 0.0
    span: float = 1.0
    # The noise floor between pixels and between 2x2 cells: an upper bound on the noise where the
    # image is plainest. See `stops_of`; 0 means that the image has no patch to measure.
    fine_noise: float = 0.0
    coarse_noise: float = 0.0
    key: float = 1.0  # see `key_of`


@lru_cache(maxsize=16)
def sample_indices(length: int) -> np.ndarray:
    """The rows, or columns, that the sample takes: evenly spread runs of neighbours."""
    if length <= PATCH * PATCHES:
        return np.arange(length)
    starts = np.arange(PATCHES) * (length - PATCH) // (PATCHES - 1)
    return (starts[:, None] + np.arange(PATCH)).ravel()


def gather(image: Array, rows: Array, columns: Array) -> Array:
    """The pixels at these rows and columns of an (H, W, C) array."""
    if not image.flags.c_contiguous:  # `take` would copy it all first
        return image[rows[:, None], columns]
    places = rows[:, None] * image.shape[1] + columns
    return image.reshape(-1, image.shape[2]).take(places, axis=0)


def _sample_of(image: np.ndarray) -> np.ndarray:
    """Copies runs of columns, which is several times as fast as gathering their pixels."""
    rows, columns = map(sample_indices, image.shape[:2])
    return np.concatenate([image[rows, left : left + PATCH] for left in columns[::PATCH]], 1)


def strips_of(image: Array) -> Iterator[slice]:
    """Slices of its rows that are small enough to convert at once."""
    rows = max(1, STRIP_PIXELS // image.shape[1])
    return (slice(top, top + rows) for top in range(0, image.shape[0], rows))


def range_ranks(count: int) -> tuple[int, int]:
    """Where the range begins and ends among so many sorted values."""
    tail = 1 / TAIL_ONE_IN
    return round(tail * (count - 1)), round((1 - tail) * (count - 1))


def stops_of(variance_bin: int, span: float) -> float:
    """A deviation in stops above an eighth of an 8-bit level, and at least 1."""
    return max((variance_bin + 0.5) / 16 - 15 + log2(8 * 255 / span), 1.0)


def key_of(sample: np.ndarray) -> float:
    """The geometric mean of the mean light in the patches of a sample, black ones aside.

    Each patch's brightest pixel counts as black, since it may be a firefly.
    """
    rows, columns = (min(PATCH, length) for length in sample.shape[:2])
    down, across = sample.shape[0] // rows, sample.shape[1] // columns
    light = np.fmax(sample[: down * rows, : across * columns], 0, dtype=np.float64)  # NaN too
    patches = light.mean(2).reshape(down, rows, across, columns).swapaxes(1, 2)
    means = np.partition(patches.reshape(-1, rows * columns), -1)[:, :-1].sum(1) / (rows * columns)
    if not (logs := np.log(means[means > 0])).size:
        return 1.0
    return float(np.exp(np.maximum(logs, logs.mean() - np.log(KEY_FLOOR)).mean()))


@dataclass(frozen=True)
class Measure:
    """How to measure one group of channels. Missing samples count for nothing."""

    units: Units
    levels: Levels
    nodata: float | None = None
    with_floor: bool = True  # if not, the range and the noise floor may be left out
    with_key: bool = False

    def of_array(self, values: np.ndarray, alpha: np.ndarray | None) -> Measurements:
        sample = _sample_of(values), alpha if alpha is None else _sample_of(alpha)
        parts = ((values[at], alpha if alpha is None else alpha[at]) for at in strips_of(values))
        measured = self.of_parts(sample, parts)
        if not self.with_key:
            return measured
        working, missing = (
            self.units.to_working(np, sample[0]),
            find_missing(np, *sample, self.nodata),
        )
        return measured._replace(
            key=key_of(working if missing is None else np.where(missing, 0, working))
        )

    def of_parts(
        self, sample: tuple[Array, Array | None], strips: Iterable[tuple[Array, Array | None]]
    ) -> Measurements:
        """Each is a pair of values and alpha. The strips make up the whole image, and are read
        only if the sample is gray or flat."""
        values, alpha = sample
        coloured = varied = False
        first = None
        for part, shown in chain([sample], strips):
            # A part's first row settles nearly every picture.
            for rows in (slice(1), slice(None)):
                pixels = self._whole_pixels(part[rows], shown if shown is None else shown[rows])
                if len(pixels):
                    first = pixels[0] if first is None else first
                    coloured = coloured or bool((pixels[:, 1:] != pixels[:, :-1]).any())
                    varied = varied or bool((pixels != first).any())
                if varied and (coloured or values.shape[2] == 1):
                    return Measurements(coloured, varied, *self._range_and_floor(values, alpha))
        return Measurements(coloured, varied, *self._range_and_floor(values, alpha))

    def variance_factors(self, channels: int) -> tuple[float, float]:
        """From a patch's sums of squared fine and coarse diagonals to variances in levels."""
        scale = 1 / channels / (1 if self.levels.curved else self.levels.span)
        return scale**2 / 4 / (PATCH // 2) ** 2, scale**2 / 4 / (PATCH // 2 - 1) ** 2

    def _whole_pixels(self, values: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
        missing = find_missing(np, values, alpha, self.nodata)
        pixels = values.reshape(-1, values.shape[2]) if missing is None else values[~missing.any(2)]
        return pixels if pixels.dtype == np.uint8 else self.units.to_working(np, pixels)

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        """Linear values are summed before they are scaled, which keeps small integers exact."""
        if values.dtype == np.uint8 and (self.units, self.levels) == (Units(), BYTE_LEVELS):
            return values.astype(np.int16)  # none is an outlier, and their sums fit
        working = self.units.to_working(np, values)
        if self.levels.curved:
            return self.levels.of(working).clip(LEAST_LEVEL, MOST_LEVEL)
        return working.clip(*self.levels.valid, out=working)

    def _range_and_floor(
        self, values: np.ndarray, alpha: np.ndarray | None
    ) -> tuple[bool, float, float, float, float]:
        if not self.with_floor:
            return Measurements()[2:7]
        down, across = (length // PATCH for length in values.shape[:2])
        patches = np.s_[: down * PATCH, : across * PATCH]
        values, alpha = values[patches], alpha if alpha is None else alpha[patches]
        missing = find_missing(np, values, alpha, self.nodata)
        missing = np.zeros(values.shape[:2], bool) if missing is None else missing.any(2)

        dithered, low, span = False, 0.0, 1.0
        if values.dtype == np.uint8:
            corners = np.moveaxis(values[::2, ::2], 2, 0)
            corners = corners[:, ~missing[::2, ::2]] if missing.any() else corners
            dithered, low, span = byte_range(np.bincount(corners.ravel(), minlength=256))

        luma, *others = (self._clipped(values[..., n]) for n in range(values.shape[2]))
        for channel in others:
            luma += channel
        by_patch = (down, PATCH, across, PATCH)
        # With the patches last, NumPy's inner loops are long.
        pixels = np.reshape(luma, by_patch).transpose(1, 3, 0, 2).reshape(PATCH, PATCH, -1).copy()
        a, b, c, d = (pixels[y::2, x::2] for y in (0, 1) for x in (0, 1))
        usable = ((a == b) & (a == c) & (a == d)).sum((0, 1)) <= MOST_FLAT_CELLS
        if missing.any():
            usable &= ~missing.reshape(by_patch).any((1, 3)).ravel()
        if not usable.any():
            return dithered, low, span, 0.0, 0.0
        # Diagonal differences ignore slopes, and edges along rows and columns.
        cells = (a + b + c + d) / np.float32(2)
        steps = cells[:, 1:] - cells[:, :-1]
        floors = []
        diagonals = a - b - c + d, steps[1:] - steps[:-1]
        for diagonal, factor in zip(diagonals, self.variance_factors(values.shape[2]), strict=True):
            variances = np.square(diagonal, dtype=np.float32).sum((0, 1))[usable]
            variances *= np.float32(factor)
            bins = np.sort((variances.view(np.int32) >> BIN_SHIFT) - FIRST_BIN).clip(0, 255)
            floors.append(stops_of(int(bins[len(bins) // FLOOR_ONE_IN]), span))
        return dithered, low, span, floors[0], floors[1]


def byte_range(histogram: np.ndarray) -> tuple[bool, float, float]:
    """`dithered`, `low` and `span` of `Measurements`, from how often each value occurs."""
    below = np.cumsum(histogram)
    tail = below[-1] // TAIL_ONE_IN
    low, high = int(np.argmax(below > tail)), int(np.argmax(below >= below[-1] - tail))
    if high <= low:
        return False, 0.0, 1.0
    extent = high - low
    share = min(max((BRIGHT - extent) / (BRIGHT - DIM), 0.0), 1.0)
    return extent <= FEW_COUNTS, share * low / 255, (255 + share * (extent - 255)) / 255
