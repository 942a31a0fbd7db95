"""Estimates motion between frames, and merges them, on a card."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from denoise.backends.base import Launch, Runner
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.filtering import FilterRunner
from denoise.backends.cuda.network_kernel import ENCODING
from denoise.backends.structs import declared, pack
from denoise.graph import FLOAT32, UINT8, Array, Layout, Operation, merging, motion
from denoise.graph.levels import CURVE_GAIN
from denoise.graph.merging import BLOCK, MOST_RADIUS, Merge
from denoise.graph.motion import SMOOTHING_RADIUS, STEP, WINDOW, BuildPyramid, EstimateMotion

THREADS, MOST_NEIGHBOURS = 128, 2 * MOST_RADIUS
EQUATION_FLOATS = 8
LEVEL, MERGING = declared("motion.cuh", "Level"), declared("merge.cu", "Merging")


def _kernel(name: str, **defines: int) -> Kernel:
    shared = {"MOST_NEIGHBOURS": MOST_NEIGHBOURS, "STEP": STEP, "WINDOW": WINDOW}
    return Kernel.of(name, threads=THREADS, THREADS=THREADS, **shared, **defines)


HALVE_FRAME, HALVE_LEVEL = (_kernel("halve", FIRST=first) for first in (True, False))
MATCH, SOLVE = _kernel("match_windows"), _kernel("solve_flow", SMOOTHING_RADIUS=SMOOTHING_RADIUS)
MERGE = {channels: _kernel("merge", CHANNELS=channels) for channels in (1, 3)}
KERNELS = [HALVE_FRAME, HALVE_LEVEL, MATCH, SOLVE, *MERGE.values()]


class _Runner(FilterRunner):
    def kernels(self, operation: object) -> list[Kernel]:
        return KERNELS

    def _addresses(self, arrays: Iterable[Array]) -> np.ndarray:
        """The struct Addresses."""
        addresses = [self._device.address(array) for array in arrays]
        table = np.array(addresses + [0] * (MOST_NEIGHBOURS - len(addresses)), np.uint64)
        return table.view((np.void, table.nbytes))


class PyramidRunner(_Runner):
    def __call__(self, operation: BuildPyramid, inputs: Sequence[Any], _: Layout) -> Sequence[Any]:
        self._device.load(self.kernels(operation))
        [source] = inputs
        levels: list[Array] = []
        for height, width in operation.shapes(*source.shape[:2]):
            target = self.xp.empty((1 if levels else 1 + source.shape[2], height, width), FLOAT32)
            kernel = HALVE_LEVEL if levels else HALVE_FRAME
            self._launch(kernel, -(-height * width // THREADS), source, target)
            levels.append(target)
            source = target[0, ..., None]
        return (levels,)


class MotionRunner(_Runner):
    """Each launch serves every neighbour."""

    def __call__(self, _: EstimateMotion, inputs: Sequence[Any], __: Layout) -> Sequence[Any]:
        device, (pyramid, others) = self._device, inputs
        flows: Array = np.uint64(0)  # a null pointer
        for number, frame in reversed(list(enumerate(pyramid))):
            planes, height, width = frame.shape
            rows, columns = -(-height // STEP), -(-width // STEP)
            level = pack(
                LEVEL,
                frame=device.address(frame),
                planes=planes,
                height=height,
                width=width,
                rows=rows,
                columns=columns,
                prior_advantage=motion.PRIOR_ADVANTAGE,
                still_advantage=motion.STILL_ADVANTAGE,
                brightness_share=motion.BRIGHTNESS_SHARE,
                least_cost=motion.LEAST_COST,
                damping=motion.DAMPING,
                longest_step=motion.LONGEST_STEP,
            )
            images = level, self._addresses(other[number] for other in others)
            grid = -(-rows * columns // THREADS), len(others)
            equations = self.xp.empty((len(others), rows, columns, EQUATION_FLOATS), FLOAT32)
            solved = self.xp.empty((len(others), rows, columns, 3), FLOAT32)
            for step in range(motion.steps_on(number)):
                device.launch(MATCH, grid, *images, flows, np.int32(step == 0), equations)
                device.launch(SOLVE, grid, *images, equations, solved, np.int32(number == 0))
                flows = solved
        return (flows,)


class MergeRunner(_Runner):
    def __call__(self, operation: Merge, inputs: Sequence[Any], _: Layout) -> Sequence[Any]:
        device, (image, neighbours, settings, measured, tile) = self._device, inputs
        height, width, channels = image.shape
        shapes = image.shape, (height, width, 2)
        if not (members := operation.members(neighbours)):
            return [self.xp.zeros(shape, FLOAT32) for shape in shapes]
        difference, match = (self.xp.empty(shape, FLOAT32) for shape in shapes)
        encoding = pack(
            ENCODING,
            **vars(settings.levels),
            source=device.address(image),
            measured=device.address(measured),
            height=height,
            width=width,
            top=tile.corner[0],
            left=tile.corner[1],
            source_is_bytes=image.dtype == UINT8,
            stretches=settings.stretches,
            inverse_span=1 / settings.levels.span,
            curve_gain=CURVE_GAIN,
        )
        frames = [neighbours.images[member] for member in members]
        rules = pack(
            MERGING,
            difference=device.address(difference),
            match=device.address(match),
            count=len(members),
            height=frames[0].shape[0],
            width=frames[0].shape[1],
            rows=neighbours.motion.shape[1],
            columns=neighbours.motion.shape[2],
            frames_are_bytes=frames[0].dtype == UINT8,
            cubic=merging.CUBIC,
            tolerance=merging.TOLERANCE[channels],
        )
        motions = self._addresses(neighbours.motion[member] for member in members)
        threads = -(-height // BLOCK) * -(-width // BLOCK) * channels
        arguments = encoding, rules, self._addresses(frames), motions
        device.launch(MERGE[channels], (-(-threads // THREADS),), *arguments)
        return difference, match

    def explain(self, operation: Merge, height: int, width: int, channels: int) -> list[Launch]:
        return [Launch(operation.title, None, "merge", False)]


def runners(device: CudaDevice) -> dict[type[Operation], Runner]:
    return {
        BuildPyramid: PyramidRunner(device),
        EstimateMotion: MotionRunner(device),
        Merge: MergeRunner(device),
    }
