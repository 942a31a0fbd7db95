"""A pipeline over a Dask array, block by block, with the result that the whole would give."""

import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask._task_spec import Alias, DataNode, Task, TaskRef, convert_legacy_graph
from dask.base import clone_key
from dask.core import flatten
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph

from denoise.errors import InputError
from denoise.filters import Filter
from denoise.graph import Array, round_up
from denoise.pipeline.arrays import parse_channels, to_host
from denoise.pipeline.survey import Survey, sample_indices, survey_sample

if TYPE_CHECKING:
    from denoise.pipeline import Pipeline

_LEAST_HALOS = 4  # in a block's side: with fewer, most of the work would be overlap


def apply(pipeline: "Pipeline", image: Array, channels: str, dtype: np.dtype) -> Array:
    """The filtered (H, W, C) array, in the same chunks. Nothing is read until it is computed."""
    if np.isnan(image.size):
        raise InputError("the array's chunk sizes are unknown: call its compute_chunk_sizes()")
    for step in pipeline.filters:
        if getattr(step, "mode", None) == "wrap":
            raise InputError("mode='wrap' joins opposite edges, so it needs the array in memory")
        if (sigma := _sigma_map(step)) is not None and sigma.shape != image.shape[:2]:
            raise InputError(
                f"a sigma map must have the image's shape {image.shape[:2]}, not {sigma.shape}"
            )
    # Channels that are filtered apart, such as a stack's planes, need not meet in one block.
    counts = (len(channels),) if channels.strip("L-") else image.chunks[2]
    halo, alignment = pipeline.halo, pipeline.alignment
    sides = [_block_sides(image.chunks[axis], halo, alignment) for axis in (0, 1)]
    parts = []
    for stop, count in zip(accumulate(counts), counts, strict=True):
        group = slice(stop - count, stop)
        parts.append(_apply(pipeline, image[..., group], channels[group], dtype, sides, halo))
    return da.concatenate(parts, axis=2).rechunk(image.chunks)


def _apply(
    pipeline: "Pipeline",
    image: Array,
    channels: str,
    dtype: np.dtype,
    sides: list[tuple[int, ...]],
    halo: int,
) -> Array:
    survey = None  # bytes have one range, whatever they hold
    if image.dtype != np.uint8 or pipeline.needs_sample:
        measure = delayed(partial(_survey, _Strips(image), channels), name="denoise-survey")
        survey = measure(_sample(image))
        image = _read_again_after(image, survey)
    starts = [[max(0, stop - side - halo) for stop, side in _stops(axis)] for axis in sides]
    return da.map_overlap(
        partial(_filter_block, channels=channels, result_type=dtype, starts=starts),
        image.rechunk((*sides, -1)),
        depth={axis: halo if len(sides[axis]) > 1 else 0 for axis in (0, 1)},
        boundary="none",
        allow_rechunk=False,
        meta=image._meta.astype(dtype),
        pipeline=delayed(pipeline, traverse=False),
        survey=survey,
    )


def _sample(image: Array) -> Array:
    """The survey's pixels, a task for each chunk that has some: indexing would pile chunks up."""
    picks = []
    for axis in 0, 1:
        wanted = sample_indices(image.shape[axis])
        within = [
            wanted[(stop - side <= wanted) & (wanted < stop)] - (stop - side)
            for stop, side in _stops(image.chunks[axis])
        ]
        touched = [index for index, each in enumerate(within) if each.size]
        image = image.blocks[touched] if axis == 0 else image.blocks[:, touched]
        picks.append([within[index] for index in touched])
    chunks = (*(tuple(map(len, axis)) for axis in picks), image.chunks[2])
    return image.map_blocks(partial(_pick, picks=picks), chunks=chunks, meta=image._meta)


def _pick(chunk: Array, *, picks: list[list[Array]], block_id: tuple[int, ...] = (0, 0)) -> Array:
    return chunk[picks[0][block_id[0]][:, None], picks[1][block_id[1]]]


def _read_again_after(image: Array, survey: Any) -> Array:
    """The same array from new tasks that wait for the survey.

    Sharing tasks with the sample, or starting early, would hold every chunk in memory until the
    survey was done. `dask.graph_manipulation.bind` is meant for this, but breaks on sliced arrays.
    """
    outputs = set(flatten(image.__dask_keys__()))
    graph = dict(image.__dask_graph__().cull(outputs))
    tasks = {
        key: node
        for key, node in convert_legacy_graph(graph).items()
        if not isinstance(node, DataNode)  # what is in memory already stays shared
    }
    renamed = {key: clone_key(key, survey.key) for key in outputs | tasks.keys()}
    layer: dict[Any, Any] = {renamed[key]: Alias(renamed[key], key) for key in outputs - set(tasks)}
    for key, task in tasks.items():
        if any(each in tasks for each in task.dependencies):
            layer[renamed[key]] = task.substitute(renamed, key=renamed[key])
        else:
            layer[renamed[key]] = Task(renamed[key], _first, task, TaskRef(survey.key))
    name = clone_key(image.name, survey.key)
    gated = HighLevelGraph.from_collections(name, layer, dependencies=[image, survey])
    return da.Array(gated, name, image.chunks, meta=image)


def _first(value: Any, _waited_for: Any) -> Any:
    return value


def _stops(sides: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(zip(accumulate(sides), sides, strict=True))


def _block_sides(chunks: tuple[int, ...], halo: int, alignment: int) -> tuple[int, ...]:
    """Sides near the array's own that start on the alignment, none shorter than the halo."""
    side = round_up(max(*chunks, _LEAST_HALOS * halo), alignment)
    count, rest = divmod(sum(chunks), side)
    if count and rest < max(halo, 1):
        return (*[side] * (count - 1), side + rest)
    return (*[side] * count, rest)


class _Strips:
    """The image's rows on demand, for the rare survey whose sample meets only background."""

    def __init__(self, image: Array) -> None:
        self._image = image
        self.shape, self.size = image.shape, image.size
        self._top, self._rows = 0, np.empty(0)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        if not self._top <= start < stop <= self._top + len(self._rows):
            # A chunk's height at a time, or each chunk would be decoded for every thin strip.
            end = max(stop, start + self._image.chunksize[0])
            self._top, self._rows = start, to_host(self._image[start:end].compute())
        return self._rows[start - self._top : stop - self._top]


def _survey(whole: _Strips, channels: str, sample: Array) -> Survey:
    roles = parse_channels(channels, len(channels))
    return survey_sample(to_host(sample), whole.shape[:2], roles, whole=copy.copy(whole))


def _sigma_map(step: Filter) -> Array | None:
    sigma = getattr(step, "sigma", None)
    return sigma if getattr(sigma, "ndim", 0) else None


def _filter_block(
    block: Array,
    *,
    pipeline: "Pipeline",
    survey: Survey | None,
    channels: str,
    result_type: np.dtype,
    starts: list[list[int]],
    block_id: tuple[int, ...] = (0, 0),
) -> Array:
    if any(_sigma_map(step) is not None for step in pipeline.filters):
        top, left = (starts[axis][block_id[axis]] for axis in (0, 1))
        window = np.s_[top : top + block.shape[0], left : left + block.shape[1]]
        pipeline = copy.copy(pipeline)
        pipeline.filters = tuple(_cropped(step, window) for step in pipeline.filters)
        survey = survey and tuple(replace(scene, shape=block.shape[:2]) for scene in survey)
    return pipeline(block, 2, channels=channels, dtype=result_type, survey=survey)


def _cropped(step: Any, window: tuple[slice, slice]) -> Filter:
    sigma = _sigma_map(step)
    return step if sigma is None else replace(step, sigma=sigma[window])
