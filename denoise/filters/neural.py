"""The learned filter."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from denoise.filters.base import Filter, check_number, chosen

if TYPE_CHECKING:
    from denoise.graph import Array, Graph
    from denoise.statistics import ImageStatistics

QUALITIES = ("fast", "balanced", "best")
CONTENTS = ("auto", "photo", "render")
PRECISIONS = ("fp16", "mixed")


@dataclass(frozen=True, eq=False)
class Neural(Filter):
    """A trained network that finds and removes the noise itself.

    The arguments are those of `denoise`; `weights` names a file from `training/` to use in place of
    the shipped `quality`.
    """

    quality: str = "balanced"
    strength: float = 1.0
    sigma: float | Array | None = None
    weights: str | Path | None = None
    _: KW_ONLY
    luma: float | None = None
    chroma: float | None = None
    content: str = "auto"
    precision: str = "fp16"

    restores = True

    def __post_init__(self) -> None:
        for name, choices in (
            ("quality", QUALITIES),
            ("content", CONTENTS),
            ("precision", PRECISIONS),
        ):
            object.__setattr__(self, name, chosen(name, getattr(self, name), choices))
        check_number("strength", self.strength, 0, 2)
        for name in ("luma", "chroma"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, 2)
        if self.sigma is not None and not self._has_sigma_map:
            check_number(
                "sigma", self.sigma.item() if hasattr(self.sigma, "item") else self.sigma, 0
            )

    @property
    def _has_sigma_map(self) -> bool:
        return getattr(self.sigma, "ndim", 0) > 0

    @property
    def settled(self) -> bool:
        # An array or a file can be rewritten between calls.
        return not self.weights and (self.sigma is None or isinstance(self.sigma, int | float))

    @property
    def strengths(self) -> tuple[float, float]:
        """For luma, and for chroma."""
        luma, chroma = (self.strength if s is None else s for s in (self.luma, self.chroma))
        return float(luma), float(chroma)

    @property
    def is_for_renders(self) -> bool:
        if self.content != "auto" or not self.weights:
            return self.content == "render"
        from denoise import models

        return models.load(Path(self.weights)).description.scaling == "exposure"

    def lower(self, scene: ImageStatistics) -> Graph:
        from denoise import models
        from denoise.models.application import apply_model

        if self.is_for_renders:
            from denoise.filters.render import RenderNetwork

            return RenderNetwork(self).lower(scene)
        model = models.load(Path(self.weights)) if self.weights else models.shipped(self.quality)
        return apply_model(model, scene, self.sigma, *self.strengths, self.precision)
