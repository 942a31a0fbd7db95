"""Operations on the statistics of a square window. The image is reflected at its border."""

from dataclasses import dataclass, replace
from typing import Self

from denoise.graph import Operation


@dataclass(frozen=True)
class WindowMedian(Operation):
    """The window's median replaces each sample that lies more than `threshold` from it."""

    size: int
    threshold: float = 0.0

    @property
    def halo(self) -> int:
        return self.size // 2

    def as_selection(self, gain: float) -> Self:
        return replace(self, threshold=self.threshold / gain)


@dataclass(frozen=True)
class LocalWiener(Operation):
    """Moves each sample towards the window's mean, by the share of its variance that is noise."""

    size: int
    sigma: float

    @property
    def halo(self) -> int:
        return self.size // 2
