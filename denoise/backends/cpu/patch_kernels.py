"""The CPU's kernels for DCT shrinkage and non-local means, each on one box of an image.

In NumPy these are thousands of short calls, over which threads wait for the GIL. Loops run on to a
whole number of registers, so arrays have room beyond their rows, whose results are dropped.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from denoise.backends.cpu.jit import Code, Processor, Value, build, built_once, call
from denoise.backends.cpu.layer_kernel import LINE
from denoise.graph import FLOAT32, round_up
from denoise.graph.patches import DCT_BASIS, DCT_SIDE, POOL_SIDE, NonLocalMeans

MARGIN = DCT_SIDE - 1
# Denormal weights would be slow, and a floor would let a hot pixel through, so smaller ones are 0.
LEAST_EXPONENT = -30


class _Dct(NamedTuple):
    plane: np.ndarray
    pilot: np.ndarray
    rows: int  # of patches
    columns: int
    pitch: int  # of all the arrays
    levels: np.ndarray
    basis: np.ndarray
    spectra: np.ndarray  # scratch: a row for the plane, and one for the pilot
    parts: np.ndarray  # scratch: a row for each column of a patch
    noise: np.ndarray


class _Means(NamedTuple):
    planes: np.ndarray
    size: int  # of a plane, in all the arrays
    pitch: int
    search: int
    compared: int  # the floats that are compared with those at each offset
    weighed: int
    averaged: int
    allowance: float
    weights: np.ndarray  # scratch
    sums: np.ndarray  # for each plane, and then for the weights


def dct_noise(plane: np.ndarray, pilot: np.ndarray | None, levels: np.ndarray) -> np.ndarray:
    """What one pass removes from a plane whose sigma is 1, but for a margin of 7."""
    height, width = plane.shape
    pitch = round_up(width, LINE) + LINE
    arrays = np.zeros((3 * height + 2 + DCT_SIDE, pitch), FLOAT32)
    source, guide, noise = arrays[: 3 * height].reshape(3, height, pitch)
    source[:, :width] = plane
    if pilot is not None:
        guide[:, :width] = pilot
    kernel = _dct_kernel(pilot is not None, Processor.here())
    size = height - MARGIN, width, pitch
    tables = np.ascontiguousarray(levels, FLOAT32), np.ascontiguousarray(DCT_BASIS)
    call(kernel, _Dct(source, guide, *size, *tables, arrays[3 * height], arrays[-DCT_SIDE], noise))
    return noise[MARGIN:-MARGIN, : width - 2 * MARGIN]


def mean_differences(operation: NonLocalMeans, planes: np.ndarray, allowance: float) -> np.ndarray:
    """The weighted mean of what each pixel's search window differs from it by, inside the halo."""
    count, rows, pitch = planes.shape
    height, width = rows - 2 * operation.halo, pitch - 2 * operation.halo
    # Rows lie end to end: the windows that straddle two of them reach only the halo.
    arrays = np.zeros((2 * count + 2, rows + 2 + LINE // pitch, pitch), FLOAT32)
    arrays[:count, :rows] = planes
    weights, sums = arrays[count], arrays[count + 1 :]
    kernel = _means_kernel(count, tuple(operation.taper.tolist()), Processor.here())
    lengths = [(height + more) * pitch for more in (2 * operation.margin, POOL_SIDE - 1, 0)]
    arguments = _Means(
        planes=arrays,
        size=weights.size,
        pitch=pitch,
        search=operation.search,
        compared=lengths[0],
        weighed=lengths[1],
        averaged=lengths[2],
        allowance=allowance,
        weights=weights,
        sums=sums,
    )
    call(kernel, arguments)
    return sums[:count, :height, :width] / sums[count, :height, :width]


def _dot(values: Iterable[Value], factors: Iterable[Any]) -> Value:
    return reduce(add, (value * factor for value, factor in zip(values, factors, strict=True)))


def _along(first: Value, step: Value | int, count: int, lanes: int) -> list[Value]:
    return [(first + step * n).load(lanes) for n in range(count)]


@built_once
def _dct_kernel(has_pilot: bool, processor: Processor) -> int:
    lanes, sides = processor.lanes, range(DCT_SIDE)

    def shrunk(code: Code, given: Any, spectrum: Value, levels: Value) -> Iterable[Value]:
        """The part of each coefficient that is noise."""
        values = _along(spectrum, 1, DCT_SIDE, lanes)
        pilots = _along(spectrum + given.pitch, 1, DCT_SIDE, lanes) if has_pilot else []
        for across, cosines in enumerate(DCT_BASIS.tolist()):
            coefficient, level = _dot(values, cosines), (levels + across).broadcast(lanes)
            if has_pilot:
                pilot = _dot(pilots, cosines)
                yield coefficient * level / (pilot * pilot + level.at_least(1e-30))
            else:
                zero = code.constant(level.type, 0)
                yield coefficient.at_least(zero - coefficient).if_less(level, coefficient, zero)

    def record(code: Code, given: Any, *_: Value) -> None:
        pitch = given.pitch
        for row in code.range(given.rows):
            for down in code.range(DCT_SIDE):
                cosines = [(given.basis + down * DCT_SIDE + n).broadcast(lanes) for n in sides]
                for x in code.range(given.columns, lanes):
                    for n, plane in enumerate([given.plane, given.pilot][: 1 + has_pilot]):
                        column = _along(plane + row * pitch + x, pitch, DCT_SIDE, lanes)
                        (given.spectra + pitch * n + x).store(_dot(column, cosines))
                for x in code.range(given.columns - MARGIN, lanes):
                    levels = given.levels + down * DCT_SIDE
                    removed = list(shrunk(code, given, given.spectra + x, levels))
                    for n, factors in enumerate((DCT_BASIS.T / DCT_SIDE**2).tolist()):
                        (given.parts + pitch * n + x).store(_dot(removed, factors))
                for x in code.range(given.columns - 2 * MARGIN, lanes):
                    # A pixel is column n of the patch that starts n to its left.
                    total = reduce(
                        add, _along(given.parts + MARGIN + x, pitch - 1, DCT_SIDE, lanes)
                    )
                    for n, cosine in enumerate(cosines):
                        noise = given.noise + (row + n) * pitch + x
                        noise.store(noise.load(lanes) + total * cosine)

    return build(record, _Dct, processor)


@built_once
def _means_kernel(count: int, taper: tuple[float, ...], processor: Processor) -> int:
    lanes, margin = processor.lanes, len(taper) // 2 + POOL_SIDE // 2

    def add_offset(code: Code, given: Any, centres: Value, others: Value) -> None:
        pitch, weights = given.pitch, given.weights

        def differences(at: Value) -> list[Value]:
            pairs = (_along(each + at, given.size, count, lanes) for each in (others, centres))
            return [other - centre for other, centre in zip(*pairs, strict=True)]

        # Each pass reads only at and after the place that it writes, so all share one array.
        for at in code.range(given.compared, lanes):
            apart = differences(at)
            (weights + at).store(_dot(apart, apart))
        for at in code.range(given.compared, lanes):
            (weights + at).store(_dot(_along(weights + at, 1, len(taper), lanes), taper))
        for at in code.range(given.weighed, lanes):
            distance = _dot(_along(weights + at, pitch, len(taper), lanes), taper)
            exponent = given.allowance.broadcast(lanes) - distance
            weight = exponent.at_least(LEAST_EXPONENT).at_most(0).exp2()
            (weights + at).store(exponent.if_less(LEAST_EXPONENT, 0, weight))
        for at in code.range(given.averaged, lanes):
            rows = (_along(weights + at + pitch * y, 1, POOL_SIDE, lanes) for y in range(POOL_SIDE))
            weight = reduce(add, (reduce(add, row) for row in rows))
            terms = [each * weight for each in differences(at + (pitch + 1) * margin)]
            for n, term in enumerate([*terms, weight]):
                total = given.sums + given.size * n + at
                total.store(total.load(lanes) + term)

    def record(code: Code, given: Any, *_: Value) -> None:
        centres = given.planes + (given.pitch + 1) * given.search.halved()
        for y in code.range(given.search):
            for x in code.range(given.search):
                add_offset(code, given, centres, given.planes + y * given.pitch + x)

    return build(record, _Means, processor)
