"""Runs the operations around a mosaic's network on a card."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from denoise.backends.base import Runner
from denoise.backends.constants import Constants
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.mosaics import OPERATIONS
from denoise.backends.structs import declared, pack
from denoise.graph import FLOAT32, Array, Layout, Operation
from denoise.graph.cfa import RADIUS
from denoise.graph.mosaics import (
    CLIPPED_ALONE,
    CLIPPED_AMONG,
    LEVEL_GAIN,
    PEAK_HEIGHTS,
    PEAK_LEVELS,
    CompressMosaic,
    Curve,
    ExpandMosaic,
    MergeMosaic,
    MosaicOperation,
)

THREADS = 256
KERNELS = COMPRESS, INTERPOLATE, MERGE, EXPAND = tuple(
    Kernel.of(f"mosaic_{name}", threads=THREADS, THREADS=THREADS, RADIUS=RADIUS)
    for name in ("compress", "interpolate", "merge", "expand")
)
MOSAIC, CURVE = declared("mosaic.cuh", "Mosaic"), declared("mosaic.cuh", "Curve")
PEAKS, EXPANSION = declared("mosaic_merge.cu", "Peaks"), declared("mosaic_expand.cu", "Expansion")


class MosaicRunner(Runner):
    """One serves all the operations, which share a pattern's tables."""

    def __init__(self, device: CudaDevice) -> None:
        self._device, self.xp = device, device.xp
        self._tables = Constants(device.constant)

    def kernels(self, operation: MosaicOperation) -> Sequence[Kernel]:
        return KERNELS

    def __call__(
        self, operation: MosaicOperation, inputs: Sequence[Any], layout: Layout
    ) -> Sequence[Array]:
        device, pattern, (height, width, _) = self._device, operation.pattern, inputs[0].shape
        colours = self._tables.get((pattern, "colours"), lambda: pattern.colours.astype(np.uint8))
        weights = self._tables.get((pattern, "weights"), lambda: pattern.weights)
        mosaic = pack(
            MOSAIC,
            colours=device.address(colours),
            weights=device.address(weights),
            height=height,
            width=width,
            period=pattern.period,
        )
        results = [
            self.xp.empty((height, width, layout.channels), FLOAT32) for _ in operation.outputs
        ]
        kernel, *settings = _kernel_and_settings(operation)
        device.load(KERNELS)
        device.launch(
            kernel, (-(-height * width // THREADS),), mosaic, *inputs, *results, *settings
        )
        return results


def _kernel_and_settings(operation: MosaicOperation) -> tuple[Any, ...]:
    if isinstance(operation, CompressMosaic):
        return COMPRESS, _curve(operation.curve)
    if isinstance(operation, MergeMosaic):
        return MERGE, pack(
            PEAKS, **dict(zip(PEAKS.names or (), PEAK_LEVELS + PEAK_HEIGHTS, strict=True))
        )
    if not isinstance(operation, ExpandMosaic):
        return (INTERPOLATE,)
    rules = pack(
        EXPANSION,
        white=operation.white,
        **_by_colour("white", operation.white_levels.tolist()),
        clipped_alone=CLIPPED_ALONE,
        clipped_among=CLIPPED_AMONG,
        luma_kept=operation.luma_kept,
        chroma_kept=operation.chroma_kept,
        demosaic=operation.demosaic,
    )
    return EXPAND, _curve(operation.curve), rules


def _curve(curve: Curve) -> np.ndarray:
    fields = _by_colour("black", curve.black) | _by_colour("knee", curve.knee)
    return pack(CURVE, **fields, gain=LEVEL_GAIN)


def _by_colour(name: str, values: Sequence[float]) -> dict[str, float]:
    return dict(zip((f"red_{name}", f"green_{name}", f"blue_{name}"), values, strict=True))


def runners(device: CudaDevice) -> dict[type[Operation], Runner]:
    return dict.fromkeys(OPERATIONS, MosaicRunner(device))
