"""Reads an image's range off its sorted sample on the card; see pipeline/guessing.py."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from denoise.backends.cuda import normalisation
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.normalisation import FIND_OUTLIERS, launch_dense, strided
from denoise.graph import Array
from denoise.graph.levels import LEAST_LEVEL, MOST_LEVEL, Levels
from denoise.graph.measurements import Measure, range_ranks
from denoise.graph.normalisation import Units

# In the order of SampleType in kernels/encoding.cuh.
GUESSED_TYPES = np.dtype(np.uint16), np.dtype(np.float16), np.dtype(np.float32)
MARGIN = 0.01  # in levels, so that no rounding hides an outlier
UNSCALED = Measure(Units(), Levels(0.0, 1.0, False, -inf, inf))


@dataclass(frozen=True)
class Guess:
    """It is a `SampleSorter` for its own image. Each method waits for the sample."""

    measured: Array  # the struct Measurements on the card, which holds the guessed range
    _ranks: tuple[int, int]
    _arrival: Callable[[], np.ndarray]  # the sorted sample, and then whether there is an outlier

    def sort_sample(self, *_: object) -> np.ndarray:
        return normalisation.finite_part(self._arrival()[:-1])

    def levels(self) -> Levels | None:
        """In the image's own units; or None if they leave a sample that must be masked."""
        low, high, floor, ceiling, outlier = self._arrival()[[*self._ranks, 0, -2, -1]].tolist()
        return None if outlier else Levels(low, high - low, False, floor, ceiling)


class RangeGuesser:
    last_held = False  # whether the last guess was right

    def __init__(self, device: CudaDevice) -> None:
        self._device = device

    def takes(self, image: Array) -> bool:
        return image.dtype in GUESSED_TYPES and normalisation.is_dense(self._device, image, Units())

    def guess(self, image: Array, step: int) -> Guess:
        device = self._device
        ordered = normalisation.sort_sample(device, image, None, None, step, spare=1)
        count = len(ordered) - 1
        low, high = range_ranks(count)
        quantiles = {"low_rank": low, "high_rank": high, "last_rank": count - 1}
        measured = normalisation.measure(
            device, UNSCALED, image, None, ordered=device.address(ordered), **quantiles
        )
        valid = np.float32(LEAST_LEVEL + MARGIN), np.float32(MOST_LEVEL - MARGIN)
        arguments = strided(device, image), measured, *valid, ordered[-1:]
        launch_dense(device, FIND_OUTLIERS, image.shape, *arguments)
        return Guess(measured, (low, high), device.fetch(ordered))
