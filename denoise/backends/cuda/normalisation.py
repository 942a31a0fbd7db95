"""Kernels that read or write a caller's array, of any type and layout.

The general ones work in float64 for every type. That rounds as float32 would, given the same
offset. The usual array, which is contiguous and fits float32, has quicker kernels of its own.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import nan, prod
from typing import Any

import numpy as np

from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.filtering import FilterRunner
from denoise.backends.structs import declared, pack
from denoise.graph import FLOAT32, FLOAT64, UINT8, Array, Layout, measurements, round_up
from denoise.graph.levels import CURVE_GAIN, LEAST_LEVEL, MOST_LEVEL
from denoise.graph.measurements import PATCH, PATCHES, Measure, sample_indices
from denoise.graph.normalisation import (
    FILL_STEPS,
    ISOLATION,
    WORKING_LIMIT,
    Denormalise,
    Normalise,
    Units,
    limits_of,
)

THREADS, BLOCKS_PER_MULTIPROCESSOR = 256, 32
LANES = 4  # the samples that a thread of a dense kernel takes
RUN, SEARCHES = 2048, 4  # see kernels/merge_runs.cu
GATHER, NORMALISE, FILL, DENORMALISE, NORMALISE_DENSE, DENORMALISE_DENSE = _OVER_IMAGES = tuple(
    Kernel.of(name, threads=THREADS, THREADS=THREADS)
    for name in (
        *("gather", "normalise", "fill_masked", "denormalise"),
        *("normalise_dense", "denormalise_dense"),
    )
)
SORT_RUNS = Kernel.of("sort_runs", threads=RUN // 2, PATCHES=PATCHES, RUN=RUN)
MERGE_RUNS = Kernel.of("merge_runs", threads=THREADS, THREADS=THREADS, RUN=RUN, SEARCHES=SEARCHES)
FIND_OUTLIERS = Kernel.of("find_outliers", threads=THREADS, THREADS=THREADS)
KERNELS = (*_OVER_IMAGES, SORT_RUNS, MERGE_RUNS, FIND_OUTLIERS)
_NAMES = (
    "PATCHES TAIL_ONE_IN FLOOR_ONE_IN MOST_FLAT_CELLS BIN_SHIFT FIRST_BIN DIM BRIGHT FEW_COUNTS"
)
MEASURE = Kernel.of("measure", threads=256, **{n: vars(measurements)[n] for n in _NAMES.split()})
MEASURE_KEY = Kernel.of(
    "measure_key", threads=256, PATCHES=PATCHES, KEY_FLOOR=measurements.KEY_FLOOR
)
BLOCK_PATCHES, TOTALS_BYTES = 8, 4096

EXTENT, STRIDED = declared("strided.cuh", "Extent"), declared("strided.cuh", "Strided")
UNITS, MASKING = declared("mask.cuh", "Units"), declared("mask.cuh", "Masking")
RESTORING, SCALE = declared("denormalise.cu", "Restoring"), declared("measure.cu", "Scale")
MEASUREMENTS = declared("measurements.cuh", "Measurements")
FLOAT_UNITS = declared("normalise_dense.cu", "FloatUnits")
SCALING = declared("denormalise_dense.cu", "Scaling")
SAMPLING, QUANTILES = declared("sort_runs.cu", "Sampling"), declared("measure.cu", "Quantiles")
NO_ARRAY, NO_QUANTILES = pack(STRIDED), pack(QUANTILES)
_FILL_STEPS = tuple(np.arange(1, FILL_STEPS + 1, dtype=np.int32))


class _Runner(FilterRunner):
    def kernels(self, operation: object) -> Sequence[Kernel]:
        return KERNELS


class NormaliseRunner(_Runner):
    """The card decides whether anything needs filling, so the host never waits."""

    def __call__(self, operation: Normalise, inputs: Sequence[Any], _: Layout) -> Sequence[Any]:
        device, xp, (values, alpha, tile) = self._device, self.xp, inputs
        working, mask = xp.empty(values.shape, FLOAT32), xp.empty(values.shape, UINT8)
        tally = xp.zeros(2, np.uint32)
        rules = pack(
            MASKING,
            middle=operation.middle,
            least=operation.valid[0],
            most=operation.valid[1],
            isolated_beyond=operation.isolated_beyond,
            isolation=ISOLATION,
            top=tile.keep[0].start,
            bottom=tile.keep[0].stop,
            left=tile.keep[1].start,
            right=tile.keep[1].stop,
        )
        dense = alpha is None and is_dense(device, values, operation.units)
        layout, outputs = FLOAT_UNITS if dense else UNITS, (working, mask, tally)
        units = _units(operation.units, values.dtype, operation.nodata, operation.limit, layout)
        if dense:
            sources = strided(device, values), units, rules
            launch_dense(device, NORMALISE_DENSE, values.shape, *sources, *outputs)
        else:
            arrays = strided(device, values), strided(device, alpha)
            launch_over(device, NORMALISE, values.shape, *arrays, units, rules, *outputs)
        for step in _FILL_STEPS:
            launch_over(device, FILL, values.shape, *outputs, step)
        if values.dtype.kind != "f":
            return working, mask, None
        counts = device.fetch(tally)
        return working, mask, lambda: int(counts()[0])

    def sort_sample(
        self, values: Array, alpha: Array | None, nodata: float | None, step: int
    ) -> np.ndarray:
        """See `SampleSorter`. The card idles until it has a range, so the host must not sort."""
        ordered = sort_sample(self._device, values, alpha, nodata, step)
        return finite_part(self._device.fetch(ordered)())


class DenormaliseRunner(_Runner):
    def run(self, operation: Denormalise, result: Array, target: Array, *others: Any) -> None:
        device, (original, mask, tile, *measured) = self._device, others
        units, (least, most) = operation.units, limits_of(target.dtype)
        offset = units.precise_type(target.dtype)(units.offset)
        scaling = {"inverse_gain": 1 / units.gain, "offset": offset, "least": least, "most": most}
        if (
            not (operation.dithers or measured or operation.nodata is not None)
            and (original.dtype, original.shape) == (target.dtype, target.shape)
            and all(is_dense(device, each, units) for each in (result, mask, original, target))
        ):
            sources = result, mask, strided(device, original), pack(SCALING, **scaling)
            launch_dense(device, DENORMALISE_DENSE, result.shape, *sources, target)
            return
        if mask.shape != result.shape:
            original, mask = (self.xp.broadcast_to(each, result.shape) for each in (original, mask))
        below, above = operation.beside_nodata
        rules = pack(
            RESTORING,
            **scaling,
            nodata=nan if operation.nodata is None else operation.nodata,
            below_nodata=below,
            above_nodata=above,
            measured=device.address(measured[0]) if measured else 0,
            dithers=operation.dithers,
            top=tile.corner[0],
            left=tile.corner[1],
        )
        arrays = (strided(device, array) for array in (result, mask, original, target))
        launch_over(device, DENORMALISE, result.shape, *arrays, rules)


def sort_sample(
    device: CudaDevice,
    values: Array,
    alpha: Array | None,
    nodata: float | None,
    step: int,
    spare: int = 0,
) -> Array:
    """On the card, with infinities for what is missing, and then `spare` zeros."""
    device.load(KERNELS)
    rows, columns = (len(sample_indices(length)[::step]) for length in values.shape[:2])
    count = rows * columns * values.shape[2]
    run_count = round_up(count, RUN * SEARCHES) // RUN
    runs = device.xp.empty(run_count * RUN, np.uint32)
    ordered = device.xp.zeros(count + spare, FLOAT64)
    nodata = nan if nodata is None else nodata
    sampling = pack(SAMPLING, rows=rows, columns=columns, step=step, nodata=nodata)
    sources = _extent(values.shape), strided(device, values), strided(device, alpha)
    device.launch(SORT_RUNS, (run_count,), *sources, sampling, runs)
    counts = np.int32(run_count), np.int32(count)
    device.launch(MERGE_RUNS, (-(-count // THREADS),), runs, *counts, ordered)
    return ordered


def finite_part(ordered: np.ndarray) -> np.ndarray:
    return ordered[: ordered.searchsorted(np.inf)]


def measure(
    device: CudaDevice, how: Measure, values: Array, alpha: Array | None, **quantiles: int
) -> Array:
    """Bytes on the card that will begin with the struct Measurements.

    With the fields of the struct Quantiles, it guesses the range from those.
    """
    totals = device.xp.zeros(TOTALS_BYTES, UINT8)
    blocks, extent, *rules = _measuring(how, values.shape, values.dtype)
    sources = strided(device, values), strided(device, alpha)
    ranks = pack(QUANTILES, **quantiles) if quantiles else NO_QUANTILES
    device.launch(MEASURE, (blocks,), extent, *sources, *rules, ranks, totals)
    if how.with_key:
        means = device.xp.zeros(PATCHES**2 + 1, FLOAT32)  # the struct Means
        blocks = PATCHES**2 // BLOCK_PATCHES
        device.launch(MEASURE_KEY, (blocks,), extent, *sources, rules[0], means, totals)
    return totals


@lru_cache(maxsize=16)
def _measuring(how: Measure, shape: tuple[int, ...], dtype: np.dtype) -> tuple[Any, ...]:
    (height, width, channels), levels = shape, how.levels
    least, most = (LEAST_LEVEL, MOST_LEVEL) if levels.curved else levels.valid
    fine, coarse = how.variance_factors(channels)
    scale = pack(
        SCALE,
        curved=levels.curved,
        low=levels.low,
        inverse_span=1 / levels.span,
        curve_gain=CURVE_GAIN,
        least=least,
        most=most,
        fine_factor=fine,
        coarse_factor=coarse,
    )
    blocks = -(-min(-(-height * width // PATCH**2), PATCHES**2) // BLOCK_PATCHES)
    return blocks, _extent(shape), _units(how.units, dtype, how.nodata, WORKING_LIMIT), scale


def gather(device: CudaDevice, image: Array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    device.load(KERNELS)
    places = device.xp.asarray(np.concatenate([rows, columns]).astype(np.int32))
    sample = device.xp.empty((len(rows), len(columns), image.shape[2]), image.dtype)
    launch_over(
        device, GATHER, sample.shape, strided(device, image), strided(device, sample), places
    )
    return device.fetch(sample)()


def _units(
    units: Units, dtype: np.dtype, nodata: float | None, limit: float, layout: np.dtype = UNITS
) -> np.ndarray:
    offset, nodata = units.precise_type(dtype)(units.offset), nan if nodata is None else nodata
    return pack(layout, offset=offset, gain=units.gain, limit=limit, nodata=nodata)


def strided(device: CudaDevice, array: Array | None) -> np.ndarray:
    if array is None:
        return NO_ARRAY
    (row, column, channel), first = array.strides, device.address(array)
    size, kind = array.itemsize, ord(array.dtype.kind)
    return pack(
        STRIDED, first=first, row=row, column=column, channel=channel, bytes=size, kind=kind
    )


def launch_over(
    device: CudaDevice, kernel: Kernel, shape: tuple[int, ...], *arguments: Array
) -> None:
    """For a kernel that takes an Extent, and visits it with `for_each_pixel`."""
    most = BLOCKS_PER_MULTIPROCESSOR * device.card.multiprocessors
    blocks = min(-(-shape[0] * shape[1] // THREADS), most)
    device.launch(kernel, (blocks,), _extent(shape), *arguments)


def is_dense(device: CudaDevice, array: Array, units: Units) -> bool:
    """Whether kernels/dense.cuh can take the array, and its units are applied in float32."""
    is_aligned = device.address(array) % (LANES * array.itemsize) == 0
    return is_aligned and array.flags.c_contiguous and units.precise_type(array.dtype) is np.float32


def launch_dense(
    device: CudaDevice, kernel: Kernel, shape: tuple[int, ...], *arguments: Array
) -> None:
    device.launch(kernel, (-(-prod(shape) // (LANES * THREADS)),), _extent(shape), *arguments)


@lru_cache(maxsize=16)
def _extent(shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = shape
    return pack(EXTENT, height=height, width=width, channels=channels)
