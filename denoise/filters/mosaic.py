"""The learned filter as it is applied to one colour mosaic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from denoise import models
from denoise.filters.base import Filter
from denoise.filters.neural import Neural
from denoise.graph import IMAGE, Graph
from denoise.graph.cfa import Pattern
from denoise.graph.levels import Levels
from denoise.graph.mosaics import (
    FIRST_RESULT,
    MEASURED,
    SAMPLES,
    SITES,
    CompressMosaic,
    ExpandMosaic,
    InterpolateMosaic,
    MergeMosaic,
)
from denoise.graph.normalisation import WORKING_LIMIT
from denoise.graph.values import Alias, Guide
from denoise.models.application import apply_model
from denoise.models.mirroring import mirrored
from denoise.statistics import ImageStatistics
from denoise.statistics.mosaics import MosaicStatistics

_ROUGH = "interpolated"
# The network is given levels, so it must not scale them again.
_AS_THEY_ARE = Levels(low=0.0, span=1.0, curved=False, floor=-WORKING_LIMIT, ceiling=WORKING_LIMIT)


def lone_network(filters: Sequence[Filter]) -> Neural | None:
    """The chain's only filter, if it asks for nothing that a mosaic model lacks."""
    [step] = filters if len(filters) == 1 else [None]
    return step if isinstance(step, Neural) and step.sigma is None else None


def mosaic_model(step: Neural) -> models.Model | None:
    """None if the filter names weights that are not a mosaic model's."""
    if not step.weights:
        return models.shipped(models.name_of(step.quality, "mosaic"))
    model = models.load(Path(step.weights))
    return model if [each.name for each in model.guides] == [SITES] else None


@dataclass(frozen=True, eq=False)
class MosaicNetwork(Filter):
    step: Neural
    pattern: Pattern
    found: MosaicStatistics
    demosaic: bool

    restores = True

    def lower(self, scene: ImageStatistics) -> Graph:
        step, pattern, curve = self.step, self.pattern, self.found.curve
        if not (self.demosaic or any(step.strengths)):
            return []
        # A strength under 1 must not blend the result with the rough interpolation.
        luma, chroma = (max(each, 1) for each in step.strengths)
        kept = [max(1 - each, 0) for each in step.strengths]
        picture = replace(scene, channels=3, levels=_AS_THEY_ARE)
        model = mosaic_model(step)
        assert model

        def network(model: models.Model) -> Graph:
            operations = apply_model(model, picture, None, luma, chroma, step.precision)
            return [each for each in operations if not isinstance(each, Guide)]  # it is made here

        second = [] if step.quality == "fast" else [Alias(IMAGE, _ROUGH), *network(mirrored(model))]
        return [
            Alias(SAMPLES, IMAGE),
            CompressMosaic(pattern, curve),
            Alias(MEASURED, IMAGE),
            InterpolateMosaic(pattern),
            Alias(_ROUGH, IMAGE),
            *network(model),
            Alias(FIRST_RESULT, IMAGE),
            *second,
            MergeMosaic(pattern),
            ExpandMosaic(pattern, curve, self.found.white, self.demosaic, *kept),
        ]
