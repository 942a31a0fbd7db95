"""Tables that are sent to a card once."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

Held = TypeVar("Held")


class Constants(Generic[Held]):
    def __init__(self, send: Callable[[np.ndarray], Held]) -> None:
        self._send = send
        self._held: dict[Hashable, Held] = {}

    def get(self, key: Hashable, make: Callable[[], np.ndarray]) -> Held:
        if key not in self._held:
            # Another thread may have sent its own copy meanwhile, and be using it.
            self._held.setdefault(key, self._send(make()))
        return self._held[key]
