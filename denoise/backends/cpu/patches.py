"""DCT shrinkage and non-local means on the CPU."""

from functools import partial

import numpy as np

from denoise.backends.base import Launch, Runner
from denoise.backends.cpu.boxes import filter_boxes
from denoise.backends.cpu.patch_kernels import dct_noise, mean_differences
from denoise.graph.measurements import Measurements
from denoise.graph.patches import (
    DCT_NOISE_POWERS,
    DCT_SIDE,
    DCT_THRESHOLDS,
    OPPONENTS,
    UNCLIP_DECAY,
    DctShrinkage,
    NonLocalMeans,
)

DCT_BOX, NLM_BOX = (128, 160), (96, 128)
FARTHEST = 1e15  # in sigmas: values are held within this, so that their squares stay finite


def _to_planes(box: np.ndarray, gains: np.ndarray, middle: float = 0.0) -> np.ndarray:
    """(H, W, C) as one plane or three opponent ones, each multiplied by its gain."""
    channels = np.moveaxis(box[..., : len(gains)], 2, 0) - np.float32(middle)
    planes = channels if len(gains) == 1 else np.tensordot(OPPONENTS, channels, 1)
    return np.ascontiguousarray((planes * gains[:, None, None]).clip(-FARTHEST, FARTHEST))


def _from_planes(planes: np.ndarray, gains: np.ndarray) -> np.ndarray:
    pixels = np.moveaxis(planes, 0, 2) / gains
    return pixels if len(gains) == 1 else pixels @ OPPONENTS


def _plane_count(source: np.ndarray, measured: Measurements | None) -> int:
    """Without the whole image's measurements, the tile itself decides whether it is gray."""
    return 3 if (measured.coloured if measured else (source != source[..., :1]).any()) else 1


def _inner(box: np.ndarray, reach: int) -> np.ndarray:
    return box[reach:-reach, reach:-reach]


def _unclipped(values: np.ndarray, sigma: float) -> np.ndarray:
    if not sigma:
        return values
    values = values.clip(0, 255)
    up, down = (np.exp(-UNCLIP_DECAY / sigma * gap) for gap in (255 - values, values))
    return (values + sigma * (up - down)).clip(0, 255)


class DctRunner(Runner):
    def run(
        self,
        operation: DctShrinkage,
        source: np.ndarray,
        target: np.ndarray,
        measured: Measurements | None = None,
    ) -> None:
        gains = np.full(_plane_count(source, measured), 1 / operation.sigma, np.float32)
        margin, halo = DCT_SIDE - 1, operation.halo

        def noise_of(index: int, plane: np.ndarray) -> np.ndarray:
            inner = _inner(plane, margin)
            pilot = inner - dct_noise(plane, None, DCT_THRESHOLDS[index])
            return dct_noise(inner, pilot, DCT_NOISE_POWERS[index])

        def shrink(box: np.ndarray) -> np.ndarray:
            planes = _to_planes(box, gains, operation.middle)
            noise = [noise_of(index, plane) for index, plane in enumerate(planes)]
            result = _inner(box, halo) - _from_planes(np.array(noise), gains)
            return _unclipped(result, operation.clipped_sigma)

        filter_boxes(shrink, source, target, DCT_BOX, (halo, halo))

    def explain(
        self, operation: DctShrinkage, height: int, width: int, channels: int
    ) -> list[Launch]:
        gemm = (height * width * channels * DCT_SIDE, DCT_SIDE, DCT_SIDE)
        return [Launch(name, gemm, "dct", False) for name in ("threshold", "Wiener")]


def _non_local_means(operation: NonLocalMeans, plane_count: int, box: np.ndarray) -> np.ndarray:
    likeness = operation.likeness(plane_count)
    gains = np.array(likeness.gains, np.float32)
    means = mean_differences(operation, _to_planes(box, gains), likeness.allowance)
    return _inner(box, operation.halo) + _from_planes(means, gains)


class NonLocalMeansRunner(Runner):
    def run(
        self,
        operation: NonLocalMeans,
        source: np.ndarray,
        target: np.ndarray,
        measured: Measurements | None = None,
    ) -> None:
        work = partial(_non_local_means, operation, _plane_count(source, measured))
        filter_boxes(work, source, target, NLM_BOX, (operation.halo, operation.halo))

    def explain(
        self, operation: NonLocalMeans, height: int, width: int, channels: int
    ) -> list[Launch]:
        # Each sum along a patch's side is a product with the taper, as a matrix of one column.
        gemm = (2 * height * width * operation.search**2, 1, operation.patch)
        return [Launch("patch sums", gemm, "nlm", False)]
