"""Takes a render through a pipeline, with its guides and its sampled alpha."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from denoise import arrays, statistics
from denoise.errors import InputError
from denoise.filters import Filter, Neural
from denoise.filters.render import RenderNetwork
from denoise.graph import FLOAT32, Array
from denoise.graph.measurements import key_of
from denoise.graph.renders import HALF, all_around
from denoise.pipeline.executor import Progress
from denoise.statistics import Statistics

if TYPE_CHECKING:
    from denoise.pipeline import Pipeline

_DISPLAY_GAMMA = 2.2  # integers hold a picture that was coded for a display
# An alpha of exactly 0 or 1 stays so if it would hardly change, or if all those near it agree.
_LEAST_ALPHA_CHANGE, _ALPHA_RADIUS = 0.01, 3


@dataclass(frozen=True)
class RenderCall:
    """The arguments of one call of a pipeline. Its arrays are all (H, W, C)."""

    pipeline: "Pipeline"
    guides: Mapping[str, Array]
    dtype: np.dtype
    nodata: float | None = None
    wrap: str | None = None

    def __call__(self, image: Array, letters: str, progress: Progress | None) -> Array:
        for name, guide in self.guides.items():
            if guide.shape != (shape := (*image.shape[:2], 3)):
                raise InputError(f"the {name} must have the shape {shape}, not {guide.shape}")
        if arrays.is_lazy(image):
            return self._lazily(image, letters)
        return self.filter(image, letters, progress)

    def explain(self, shape: tuple[int, ...], letters: str) -> str:
        letters = _colour_letters(self.dtype, letters)
        return self._inner(self.dtype).explain(shape, self.dtype, channels=letters)

    def filter(
        self,
        image: Array,
        letters: str,
        progress: Progress | None = None,
        surveys: Sequence[Statistics | None] = (None, None),
    ) -> Array:
        """`surveys` are the whole image's, for its colour and its alpha, if this is a block."""
        colour_letters = _colour_letters(image.dtype, letters)
        result = self._run(image, colour_letters, progress, surveys[0])
        if colour_letters == letters:
            return result
        index = letters.index("A")
        alpha = image[..., index : index + 1]
        if surveys[1] is None and isinstance(alpha, np.ndarray) and (alpha == 1).all():
            return result
        # Coverage is sampled as light is, so it is a gray render. The guides say nothing of it.
        clean = replace(self, guides={})._run(alpha, "L", None, surveys[1]).clip(0, 1)
        is_solid = all_around(alpha == 0, _ALPHA_RADIUS) | all_around(alpha == 1, _ALPHA_RADIUS)
        is_solid |= ((alpha == 0) | (alpha == 1)) & (abs(clean - alpha) < _LEAST_ALPHA_CHANGE)
        result[..., index : index + 1] = np.where(is_solid | ~np.isfinite(alpha), alpha, clean)
        # Where nothing covers a pixel and nothing glows, it stays empty.
        is_empty = is_solid & (image == 0).all(2, keepdims=True)
        result *= ~is_empty
        return result

    def _run(
        self, image: Array, letters: str, progress: Progress | None, survey: Statistics | None
    ) -> Array:
        inner = self._inner(image.dtype)
        if survey is not None and not inner.needs_range:
            survey = tuple(replace(each, offset=0.0, gain=1.0) for each in survey)
        return inner(
            image,
            2,
            channels=letters,
            dtype=self.dtype,
            progress=progress,
            survey=survey and tuple(map(_with_key, survey)),
            nodata=self.nodata,
            wrap=self.wrap,
            guides=self.guides,
        )

    def _inner(self, source: np.dtype) -> "Pipeline":
        own = self.pipeline
        [only] = own.filters if len(own.filters) == 1 else [None]
        is_direct = (
            isinstance(only, Neural)
            and len(set(only.strengths)) == 1
            and {source, self.dtype} <= {HALF, FLOAT32}
            and self.nodata is None
        )
        settings = (
            tuple(self.guides),
            1.0 if source.kind == "f" else _DISPLAY_GAMMA,
            self.dtype if is_direct else None,
        )
        filters = [RenderNetwork(s, *settings) if isinstance(s, Neural) else s for s in own.filters]
        return type(own)(filters, own.device, memory_budget=own.memory_budget)

    def _lazily(self, image: Array, letters: str) -> Array:
        """The guides ride along as further channels, so that each block gets its part of them."""
        import dask.array as da

        from denoise import lazy

        if self.wrap:
            raise InputError("wrap needs the array in memory")
        parts = [
            image,
            *(da.asarray(guide) for guide in self.guides.values()),
        ]
        types = tuple(part.dtype for part in parts)
        blocks = _Blocks(
            replace(self, guides=dict.fromkeys(self.guides)), letters, types, self.pipeline.filters
        )
        # The alpha is measured as a gray image of its own, after the colour.
        colour_letters = _colour_letters(image.dtype, letters)
        joined = colour_letters + "---" * len(self.guides)
        if colour_letters != letters:
            parts.append(image[..., letters.index("A"), None])
            joined += "L"
        stacked = da.concatenate(parts, axis=2).rechunk({2: -1})
        result = lazy.apply(blocks, stacked, joined, self.dtype, self.nodata)
        return result[..., : len(letters)].rechunk(image.chunks)


def _colour_letters(dtype: np.dtype, letters: str) -> str:
    """Floats are premultiplied, so their alpha masks nothing. Integers' alpha is straight."""
    return letters.replace("A", "-") if dtype.kind == "f" else letters


def _with_key(found: statistics.ImageStatistics) -> statistics.ImageStatistics:
    if found.measurements is None:
        return found
    return replace(found, measurements=found.measurements._replace(key=key_of(found.sample)))


@dataclass
class _Blocks:
    """Filters one block of a Dask array that holds an image and then its guides."""

    call: RenderCall
    letters: str
    types: tuple[np.dtype, ...]  # those that the image and the guides had
    filters: tuple[Filter, ...]

    @cached_property
    def _inner(self) -> "Pipeline":
        return self.call._inner(np.dtype(np.float64))  # whose halo is the widest

    @property
    def halo(self) -> int:
        return self._inner.halo

    @property
    def alignment(self) -> int:
        return self._inner.alignment

    def __call__(self, image: Array, channel_axis: int, *, survey: Any, **_: Any) -> Array:
        count = len(self.letters)
        stops = [count + 3 * number for number in range(len(self.types))]
        parts = np.split(image, stops, axis=2)
        colour, *guides = (part.astype(t) for part, t in zip(parts, self.types, strict=False))
        call = replace(self.call, guides=dict(zip(self.call.guides, guides, strict=True)))
        surveys = (survey[:-1], survey[-1:]) if parts[-1].size else (survey, None)
        result = np.zeros_like(image, self.call.dtype)
        result[..., :count] = call.filter(colour, self.letters, None, surveys)
        return result
