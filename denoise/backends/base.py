"""What every back end offers: it runs programs on tiles, and knows no filter and no model."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from types import ModuleType
from typing import Any

import numpy as np

from denoise import backends
from denoise.errors import DenoiseWarning, DeviceError
from denoise.graph import Array, ArrayOperation, Graph, Layout, Operation
from denoise.graph.measurements import Measure, Measurements, gather
from denoise.graph.network import Convolution
from denoise.graph.program import Fusion, Network, Program, Step


class DeviceFullError(DeviceError):
    """The device had no memory left; smaller tiles may still fit."""


@dataclass(frozen=True)
class Launch:
    """One line of `--explain`."""

    name: str
    gemm: tuple[int, int, int] | None  # M, N, K
    kernel: str
    tensor_cores: bool


def count_tiles(height: int, width: int, tile_height: int, tile_width: int) -> int:
    return -(-height // tile_height) * -(-width // tile_width)


class Runner:
    """Runs one type of operation on one back end. It may be called from several threads."""

    xp: ModuleType = np

    def __call__(self, operation: Any, inputs: Sequence[Any], layout: Layout) -> Sequence[Any]:
        """The operation's outputs, of which the first has this layout."""
        target = self.xp.empty((*inputs[0].shape[:2], layout.channels), layout.dtype)
        self.run(operation, inputs[0], target, *(inputs[1:] if self._takes_further_inputs else ()))
        return (target,)

    @cached_property
    def _takes_further_inputs(self) -> bool:
        """A `run` that was written for release 0.1.0 has three parameters, whatever it runs."""
        return len(signature(self.run).parameters) != 3

    def run(self, *arguments: Any, **keywords: Any) -> None:
        """Takes the operation, its first input, the image to fill, and any further inputs."""
        raise NotImplementedError

    def workspace(self, operation: Any, height: int, width: int, channels: int) -> int:
        """The bytes that it needs beside its inputs and outputs."""
        return 0

    def explain(self, operation: Any, height: int, width: int, channels: int) -> list[Launch]:
        return []

    def kernels(self, operation: Any) -> Iterable[Any]:
        """What must be compiled to run it."""
        return ()

    def prepare(self, operation: Any) -> None:
        """Do now whatever else the first run would have to wait for."""

    def release(self) -> None:
        """Give back the memory that is kept from run to run."""


class ArrayRunner(Runner):
    """Runs an operation's own array code."""

    def __init__(self, xp: ModuleType) -> None:
        self.xp = xp

    def __call__(
        self, operation: ArrayOperation, inputs: Sequence[Any], _: Layout
    ) -> Sequence[Any]:
        return operation.apply(self.xp, *inputs)

    def workspace(self, operation: ArrayOperation, height: int, width: int, channels: int) -> int:
        return operation.scratch_bytes * height * width * channels


class NetworkRunner(Runner):
    on_tensor_cores = False
    has_fp8 = False  # if so, it must fuse a `RoundToFp8` with whatever comes before it

    def fuse(self, fusion: Fusion) -> Any:
        """A kernel, with a `name`, that runs these operations at once; or None if it has none.

        There must be one for each operation alone.
        """
        raise NotImplementedError

    def rounds_inside(self, first: Convolution, second: Convolution) -> bool:
        """Whether it fuses these two FP8 layers into a kernel that reads and writes only halves."""
        return False


class Backend:
    name: str
    description: str
    memory_budget: int  # bytes for one tile
    whole_budget = 0  # an image that needs no more than this is not cut, even if over the budget
    is_checked = False  # whether it is known to compute what the CPU does
    _has_denied_fp8 = False  # it says so only once
    runners: dict[type[Operation], Runner]
    xp: ModuleType = np  # the array library that holds this device's tiles
    arrays = ArrayRunner(np)
    sorter: Any = None  # a `statistics.SampleSorter`, if the device sorts quicker than the host
    guesser: Any = None  # it reads an image's range on the device; see pipeline/guessing.py

    @cached_property
    def networks(self) -> NetworkRunner:
        """A back end that sets none of its own leaves networks to the CPU."""
        return backends.get("cpu").networks

    def runner(self, operation: Operation, result: Layout | None = None) -> Runner | None:
        """None leaves the operation to the CPU, which needs tiles that are on the host."""
        if isinstance(operation, Network):
            return self.networks
        if isinstance(operation, ArrayOperation):
            return self.runners.get(type(operation), self.arrays)
        return self.runners[type(operation)]

    def active(self) -> AbstractContextManager[None]:
        """The context in which this device's arrays are made and its programs are run."""
        return nullcontext()

    def load(self, programs: Iterable[Program]) -> None:
        """Compile the programs' kernels side by side, and load their weights."""
        steps = [step for program in programs for step in program.steps]
        self.compile([kernel for step in steps for kernel in step.runner.kernels(step.operation)])
        for step in steps:
            step.runner.prepare(step.operation)

    def compile(self, kernels: list[Any]) -> None:
        pass

    def run(self, graph: Graph, image: Array, dtype: type) -> Array:
        """A new array of `dtype` with the graph's result. The graph is compiled for each call."""
        from denoise.released.backends import run_graph

        return run_graph(self, graph, image, dtype)

    def run_program(self, program: Program, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if not self._has_denied_fp8 and program.denied_fp8:
            self._has_denied_fp8 = True
            message = "mixed precision is not used: it needs CUDA on sm_89, sm_90 or sm_120"
            warnings.warn(message, DenoiseWarning, stacklevel=2)
        values, steps = program.start(inputs), list(program.steps)
        if type(self).run is not Backend.run:
            from denoise.released.backends import through_run

            steps = through_run(self, steps)
        self.run_steps(program, steps, values)
        return {name: values[number] for name, number in program.outputs.items()}

    def run_steps(self, program: Program, steps: Iterable[Step], values: list[Any]) -> None:
        for step in steps:
            inputs, layout = [values[n] for n in step.inputs], program.layouts[step.outputs[0]]
            for number, result in enumerate(step.runner(step.operation, inputs, layout)):
                values[step.outputs[number]] = result
            for number in step.frees:
                values[number] = None

    def measure(self, how: Measure, values: Array, alpha: Array | None) -> Any:
        """A whole image's `Measurements`, in the form that this back end's runners take."""
        return self.send(how.of_array(values, alpha))

    def send(self, measurements: Measurements) -> Any:
        return measurements

    def gather(self, image: Array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """On the host, the pixels at these rows and columns of an array of this device."""
        return gather(image, rows, columns)

    def fetch(self, array: Array) -> Callable[[], np.ndarray]:
        """Start a copy to the host. The function returned waits for it, but for no later work."""
        return lambda: array

    def expect(self, size: int) -> None:
        """Hear, before an image starts, how many bytes its largest tile will take."""

    def result_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Host memory for a whole result, which `submit` then fills tile by tile."""
        return np.empty(shape, dtype)

    def submit(
        self, source: np.ndarray, work: Callable[[Array], Array], target: np.ndarray
    ) -> Callable[[], None]:
        """Start `target[...] = work(source)` for host arrays; the function returned finishes it."""
        target[...] = work(source.astype(source.dtype.newbyteorder("="), copy=False))
        return lambda: None

    def release(self) -> None:
        """Give back the memory that is kept from run to run."""
        for runner in list(self.runners.values()):  # another thread may add some
            runner.release()
