"""Runs the operations around a render's network on a card."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from denoise.backends.base import Runner
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.filtering import FilterRunner
from denoise.backends.cuda.normalisation import EXTENT, MEASURE_KEY, THREADS, launch_over, strided
from denoise.backends.structs import declared, pack
from denoise.graph import FLOAT32, Array, Layout, Operation, renders
from denoise.graph.normalisation import limits_of
from denoise.graph.renders import HALF, Expose, UndoExposure

SAMPLES = 6  # that each thread exposes
EXPOSE = Kernel.of(
    "expose", threads=THREADS, THREADS=THREADS, SAMPLES=SAMPLES, FILL_RADIUS=renders.FILL_RADIUS
)
UNDO_EXPOSURE = Kernel.of("undo_exposure", threads=THREADS, THREADS=THREADS)
KERNELS = EXPOSE, UNDO_EXPOSURE, MEASURE_KEY
EXPOSURE, EXPOSED = declared("exposure.cuh", "Exposure"), declared("expose.cu", "Exposed")
RESULT = declared("undo_exposure.cu", "Result")


class _ExposureRunner(FilterRunner):
    def kernels(self, operation: object) -> Sequence[Kernel]:
        return KERNELS

    def _floats(self, image: Array) -> Array:
        return image if image.dtype == HALF else image.astype(FLOAT32, copy=False)

    def _exposure(self, gamma: float, measured: Array) -> np.ndarray:
        return pack(
            EXPOSURE,
            measured=self._device.address(measured),
            gamma=gamma,
            middle_gray=renders.MIDDLE_GRAY,
            toe=renders.TOE,
            steepness=renders.STEEPNESS,
            least_light=renders.LEAST_LIGHT,
            most_light=renders.MOST_LIGHT,
        )


class ExposeRunner(_ExposureRunner):
    def __call__(self, operation: Expose, inputs: Sequence[Any], _: Layout) -> Sequence[Any]:
        device, xp, (image, measured, tile, *guides) = self._device, self.xp, inputs
        image = self._floats(image)
        results = [xp.empty((*image.shape[:2], n), FLOAT32) for n in (image.shape[2], 3, 3)]
        count = xp.zeros(1, np.uint32)
        places = ("levels", "albedo", "normal", "non_finite")
        out = pack(
            EXPOSED,
            **dict(zip(places, map(device.address, (*results, count)), strict=True)),
            most_albedo=renders.MOST_ALBEDO,
            no_albedo=renders.NO_ALBEDO,
            top=tile.keep[0].start,
            bottom=tile.keep[0].stop,
            left=tile.keep[1].start,
            right=tile.keep[1].stop,
        )
        sources = (strided(device, each) for each in (image, *guides))
        exposure = self._exposure(operation.gamma, measured)
        height, width, channels = image.shape
        extent = pack(EXTENT, height=height, width=width, channels=channels)
        blocks = height * -(-3 * width // (SAMPLES * THREADS))
        device.launch(EXPOSE, (blocks,), extent, *sources, exposure, out)
        if not operation.converts:
            return results
        fetched = device.fetch(count)
        return *results, lambda: int(fetched()[0])


class UndoExposureRunner(_ExposureRunner):
    def run(self, operation: UndoExposure, levels: Array, target: Array, *others: Array) -> None:
        device, original, measured = self._device, self._floats(others[0]), others[1]
        out = pack(
            RESULT,
            samples=device.address(target),
            is_half=target.dtype == HALF,
            blend=operation.blend,
            most=limits_of(target.dtype)[1],
            faint_light=renders.FAINT_SHARE * renders.MIDDLE_GRAY,
        )
        arguments = levels, strided(device, original), self._exposure(operation.gamma, measured)
        launch_over(device, UNDO_EXPOSURE, levels.shape, *arguments, out)


def runners(device: CudaDevice) -> dict[type[Operation], Runner]:
    return {Expose: ExposeRunner(device), UndoExposure: UndoExposureRunner(device)}
