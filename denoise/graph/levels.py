"""How working units map to levels: the nominal 0 to 1 that a network was trained on."""

from dataclasses import dataclass, replace
from math import sinh
from typing import Self

import numpy as np

CURVE_GAIN = 0.35
LEAST_LEVEL, MOST_LEVEL = -1.0, 4.0  # values beyond these levels are outliers
_CURVED_LIMITS = sinh(LEAST_LEVEL / CURVE_GAIN), sinh(MOST_LEVEL / CURVE_GAIN)  # in spans


@dataclass(frozen=True)
class Levels:
    low: float
    span: float
    # With a curve, level = CURVE_GAIN * asinh((value - low) / span); without, it is that quotient.
    curved: bool
    # No correction takes a value further beyond these than it already lies.
    floor: float
    ceiling: float

    def spans(self, values: np.ndarray) -> np.ndarray:
        return ((values.astype(np.float32, copy=False) - self.low) / self.span).clip(-1e9, 1e9)

    def of(self, values: np.ndarray) -> np.ndarray:
        spans = self.spans(values)
        return CURVE_GAIN * np.arcsinh(spans) if self.curved else spans

    def value_at(self, levels: np.ndarray) -> np.ndarray:
        return self.low + self.span * (np.sinh(levels / CURVE_GAIN) if self.curved else levels)

    @property
    def valid(self) -> tuple[float, float]:
        """The least and greatest value that are not outliers."""
        least, most = _CURVED_LIMITS if self.curved else (LEAST_LEVEL, MOST_LEVEL)
        return float(self.low + self.span * least), float(self.low + self.span * most)

    def narrowed(self, low: float, span: float) -> Self:
        """These levels with `low` as their new 0, and `low + span` as their new 1."""
        return replace(self, low=self.low + self.span * low, span=self.span * span)


BYTE_LEVELS = Levels(low=0.0, span=255.0, curved=False, floor=0.0, ceiling=255.0)
