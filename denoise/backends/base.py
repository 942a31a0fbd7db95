"""What every back end offers: it runs graphs on tiles, and knows no filter."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from denoise.errors import DeviceError
from denoise.graph import Array, Graph, Operation


class DeviceFullError(DeviceError):
    """The device had no memory left; smaller tiles may still fit."""


@dataclass(frozen=True)
class Launch:
    """One line of `--explain`."""

    name: str
    gemm: tuple[int, int, int] | None  # M, N, K
    kernel: str
    tensor_cores: bool


class Runner:
    """Runs one type of operation on one back end. It may be called from several threads."""

    def run(self, operation: Any, source: Array, target: Array) -> None:
        """Fill `target` from `source`: contiguous (H, W, C) arrays, each uint8 or float32."""
        raise NotImplementedError

    def workspace(self, operation: Any, height: int, width: int, channels: int) -> int:
        """The bytes that `run` needs beside its source and target."""
        raise NotImplementedError

    def explain(self, operation: Any, height: int, width: int, channels: int) -> list[Launch]:
        raise NotImplementedError

    def prepare(self, operation: Any) -> None:
        """Do now what the first `run` would have to wait for."""

    def release(self) -> None:
        """Give back the memory that is kept from run to run."""


class Backend:
    name: str
    description: str
    memory_budget: int  # bytes for one tile
    runners: dict[type[Operation], Runner]
    xp: ModuleType = np  # the array library that holds this device's tiles

    def runner(self, operation: Operation) -> Runner:
        return self.runners[type(operation)]

    def active(self) -> AbstractContextManager[None]:
        """The context in which this device's arrays are made and its graphs are run."""
        return nullcontext()

    def prepare(self, graph: Graph) -> None:
        for operation in graph:
            self.runner(operation).prepare(operation)

    def run(self, graph: Graph, image: Array, dtype: type) -> Array:
        """A new array of `dtype`, uint8 or float32, with the graph's result."""
        if not graph:
            return image.astype(dtype)
        for remaining, operation in zip(reversed(range(len(graph))), graph, strict=True):
            target = self.xp.empty(image.shape, np.float32 if remaining else dtype)
            self.runner(operation).run(operation, image, target)
            image = target
        return image

    def workspace(self, graph: Graph, height: int, width: int, channels: int) -> int:
        between = min(max(len(graph) - 1, 0), 2) * 4 * height * width * channels
        # A runner may keep its memory while the next one works.
        needs: dict[Runner, int] = {}
        for operation in graph:
            runner = self.runner(operation)
            need = runner.workspace(operation, height, width, channels)
            needs[runner] = max(needs.get(runner, 0), need)
        return between + sum(needs.values())

    def submit(
        self, source: np.ndarray, work: Callable[[Array], Array], target: np.ndarray
    ) -> Callable[[], None]:
        """Start `target[...] = work(source)` for host arrays; the function returned finishes it."""
        target[...] = work(source.astype(source.dtype.newbyteorder("="), copy=False))
        return lambda: None

    def release(self) -> None:
        for runner in self.runners.values():
            runner.release()
