"""The learned filter as it applies to a render."""

from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path

import numpy as np

from denoise import models
from denoise.errors import InputError
from denoise.filters.base import Filter
from denoise.filters.neural import Neural
from denoise.graph import FLOAT32, IMAGE, Graph, Operation
from denoise.graph.encoding import SETTINGS, SIGMA, Settings
from denoise.graph.levels import Levels
from denoise.graph.renders import UNEXPOSED, Expose, RenderGuide, UndoExposure
from denoise.graph.values import Alias, Constant
from denoise.models.application import with_strengths
from denoise.statistics import ImageStatistics

# No correction makes a sample negative, or more so.
_LEVELS = Levels(0.0, 1.0, curved=False, floor=0.0, ceiling=inf)


def render_model(step: Neural) -> models.Model:
    if step.sigma is not None:
        raise InputError("a render's noise has no one sigma: leave it out, or use content photo")
    if not step.weights:
        return models.shipped(models.name_of(step.quality, "render"))
    model = models.load(Path(step.weights))
    if model.description.scaling != "exposure":
        raise InputError(f"{step.weights}: these weights were not trained on renders")
    return model


@dataclass(frozen=True)
class RenderNetwork(Filter):
    """`step` with the render model. The pipeline makes it for each call.

    With a `result_type` it reads and writes the caller's floats itself, which saves two passes.
    """

    step: Neural
    guides: tuple[str, ...] = ()
    gamma: float = 1.0
    result_type: np.dtype | None = None

    @property
    def settled(self) -> bool:
        return self.step.settled

    @property
    def needs_range(self) -> bool:
        return self.result_type is None

    def lower(self, scene: ImageStatistics) -> Graph:
        model, (luma, chroma) = render_model(self.step), self.step.strengths
        chroma = chroma if scene.channels == 3 else luma
        if luma == chroma == 0:
            return []
        return with_strengths(partial(self._network, model), luma, chroma, _LEVELS)

    def _network(self, model: models.Model, blend: float, strength: float) -> list[Operation]:
        settings = Settings(_LEVELS, smoothing=max(strength - 1.0, 0.0))
        converts = self.result_type is not None
        dtype = FLOAT32 if self.result_type is None else self.result_type
        return [
            Alias(UNEXPOSED, IMAGE),
            *map(RenderGuide, self.guides),
            Expose(self.gamma, converts),
            Constant(SIGMA, None),
            Constant(SETTINGS, settings),
            *model.operations_in(self.step.precision),
            UndoExposure(blend, self.gamma, converts, dtype),
        ]
