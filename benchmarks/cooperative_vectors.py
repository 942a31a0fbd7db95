"""The networks' layers through OptiX's cooperative vectors, by Dr.Jit's `drjit.nn`, beside ours.

python -m benchmarks.cooperative_vectors [--rows 0 1] [--counters]

A thread multiplies one cell's features by the weights. It reads and writes our kernels' layout, 16
bytes at a time, and gathers a 3x3 layer's im2col row itself. The weights are tried whole and in
square blocks, since OptiX passes vectors of more than 64 elements through local memory.

Row 0 repeats one small product between a load and a store. Only tensor cores can take it past the
card's ceiling for ordinary fp16 arithmetic. `--counters` asks Nsight Compute instead.
"""

import argparse
import operator
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path

import cupy
import drjit
import numpy as np
from drjit import nn
from drjit.cuda import ArrayXf16, Float16, Int32, TensorXf16, UInt32

from benchmarks import gemm, utilisation
from benchmarks.tables import print_table
from benchmarks.timing import gpu_ms
from denoise.backends.cuda import discovery
from denoise.backends.cuda.convolution import ConvolutionKernel
from denoise.backends.cuda.device import CudaDevice
from denoise.graph.network import SLICE, Convolution

WIDTH_IN_REGISTERS = 64
BLOCKS = WIDTH_IN_REGISTERS, 2 * WIDTH_IN_REGISTERS, None
REPEATS, RUNS = 33, 7
FP16_FLOPS_PER_CLOCK = 512  # the most that any card's multiprocessor does without tensor cores
HEADINGS = ("Row", "Layer", "Weights", "OptiX", "ours", "OptiX's worst error", "ours' worst error")


@dataclass(frozen=True)
class Case:
    problem: gemm.Problem
    block: int | None  # the side of the weights' blocks, or None to leave them whole
    repeats: int = 1

    @property
    def titles(self) -> tuple[str, str]:
        times = f", {self.repeats} times" if self.repeats > 1 else ""
        return self.problem.title + times, f"blocks of {self.block}" if self.block else "whole"


def cases() -> list[Case]:
    """The small matrices come first, because OptiX compiles them soonest."""
    every = list(gemm.problems())
    window = next(each for each in every if each.layer.in_channels == WIDTH_IN_REGISTERS)
    layers = [*(each for each in every if each.layer.side == 1), window]
    # These weights reverse the channels, so an odd number of repeats has the result of one.
    reversal = np.eye(WIDTH_IN_REGISTERS, dtype=np.float16)[::-1, :, None, None]
    repeated = Case(gemm.Problem(Convolution("layer", reversal), window.features), None, REPEATS)
    return [repeated, *(Case(problem, block) for block, problem in product(BLOCKS, layers))]


class CooperativeLayer:
    def __init__(self, case: Case) -> None:
        self._case, problem = case, case.problem
        self._cells, self._outputs, inputs = problem.shape
        self._block = block = case.block or max(self._outputs, inputs)
        matrix = problem.weight_matrix.T
        self._weights = [
            [
                nn.pack(TensorXf16(matrix[top : top + block, left : left + block].copy()))
                for left in range(0, inputs, block)
            ]
            for top in range(0, self._outputs, block)
        ]
        index = drjit.arange(UInt32, problem.features.size)
        cell, channel = index // SLICE % self._cells, index // SLICE // self._cells * SLICE
        channels_last = cell * problem.layer.in_channels + channel + index % SLICE
        self._slices = drjit.gather(Float16, Float16(problem.features.ravel()), channels_last)
        self._result = drjit.full(Float16, np.nan, self._cells * self._outputs)
        drjit.make_opaque(self._slices, self._result)

    def _im2col_row(self, cell: UInt32) -> Iterator[Float16]:
        height, width, channels = self._case.problem.features.shape
        reach = self._case.problem.layer.side // 2
        for down, across in product(range(-reach, reach + 1), repeat=2):
            y, x = Int32(cell // width) + down, Int32(cell % width) + across
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width) if down or across else True
            tap = UInt32(Int32(cell) + (down * width + across))
            for plane in range(channels // SLICE):
                index, shape = tap + plane * self._cells, (SLICE, self._cells)
                yield from drjit.gather(ArrayXf16, self._slices, index, inside, shape=shape)

    def run(self) -> None:
        cell, block = drjit.arange(UInt32, self._cells), self._block
        values = list(self._im2col_row(cell))
        vectors = [nn.CoopVec(*values[at : at + block]) for at in range(0, len(values), block)]
        for _ in range(self._case.repeats):
            vectors = [reduce(operator.add, map(nn.matvec, row, vectors)) for row in self._weights]
        values = [value for vector in vectors for value in vector]
        # The promise that no two stores overlap lets Dr.Jit keep them all in one kernel.
        disjoint = drjit.ReduceMode.Permute
        for plane in range(self._outputs // SLICE):
            packet = ArrayXf16(values[plane * SLICE : (plane + 1) * SLICE])
            drjit.scatter(self._result, packet, cell + plane * self._cells, mode=disjoint)
        drjit.eval()

    def milliseconds(self) -> float:
        """Dr.Jit's own events time the launch, and leave out the tracing that comes before it."""
        self.run()
        with drjit.scoped_set_flag(drjit.JitFlag.KernelHistory):
            for _ in range(RUNS):
                self.run()
        launches = drjit.kernel_history([drjit.KernelType.JIT])
        if len(launches) != RUNS:
            raise RuntimeError(f"{RUNS} runs took {len(launches)} launches")
        return statistics.median(launch["execution_time"] for launch in launches)

    def fetch(self, cells: np.ndarray) -> np.ndarray:
        plane, within = np.divmod(np.arange(self._outputs), SLICE)
        index = (plane * self._cells + cells[:, None]) * SLICE + within
        found = drjit.gather(Float16, self._result, UInt32(index.astype(np.uint32).ravel()))
        return found.numpy().reshape(index.shape)


def worst_error(problem: gemm.Problem, fetch: gemm.Fetch) -> str:
    cells, expected = problem.sample()
    error = np.abs(fetch(cells) - expected).max()
    return f"{error:.4f}" + ("" if error <= gemm.TOLERANCES["float16"] else ", over the tolerance")


def measure_optix(case: Case) -> tuple[str, str]:
    """The rate and the worst error, or the words with which the card or the driver refused."""
    try:
        layer = CooperativeLayer(case)
        rate = case.repeats * case.problem.teraflops(layer.milliseconds())
    except RuntimeError as error:
        return "failed", " ".join(f"{error} {error.__cause__ or ''}".split())
    return f"{rate:.0f}", worst_error(case.problem, layer.fetch)


def measure_ours(problem: gemm.Problem, device: CudaDevice) -> tuple[str, str]:
    device.load([ConvolutionKernel(problem.layer, device.card).kernel])
    _, work, fetch = gemm.our_method(problem, cupy.asarray(problem.features), device)
    return f"{problem.teraflops(gpu_ms(work, gemm.SECONDS)):.0f}", worst_error(problem, fetch)


def rows(chosen: dict[int, Case], device: CudaDevice) -> Iterator[Sequence[object]]:
    ours: dict[str, tuple[str, str]] = {}
    for number, case in chosen.items():
        title = case.problem.title
        if case.repeats == 1 and title not in ours:
            ours[title] = measure_ours(case.problem, device)
        (rate, error), (our_rate, our_error) = measure_optix(case), ours.get(title, ("", ""))
        yield number, *case.titles, rate, our_rate, error, our_error


def run_profiled(case: Case) -> None:
    layer = CooperativeLayer(case)
    drjit.sync_thread()
    cupy.cuda.runtime.profilerStart()
    layer.run()
    drjit.sync_thread()
    cupy.cuda.runtime.profilerStop()


def counter_rows(chosen: dict[int, Case]) -> Iterator[Sequence[object]]:
    options = "--clock-control none --cache-control none --profile-from-start off"
    ncu = f"ncu {options} --csv --print-units base --metrics {','.join(utilisation.METRICS)}"
    for number, case in chosen.items():
        program = f"-m benchmarks.cooperative_vectors --profiled --rows {number}"
        command = [*ncu.split(), sys.executable, *program.split()]
        done = subprocess.run(
            command, cwd=Path(__file__).parents[1], capture_output=True, text=True
        )
        if done.returncode or utilisation.METRICS[0] not in done.stdout:
            sys.exit(f"ncu failed:\n{done.stdout}{done.stderr}")
        for kernel, (nanoseconds, *shares) in utilisation.parse(done.stdout):
            figures = f"{nanoseconds / 1e6:.3f}", *(f"{share:.0f}" for share in shares)
            yield number, *case.titles, f"`{kernel}`", *figures


def main() -> None:
    every = cases()
    numbers = range(len(every))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", choices=numbers, default=numbers)
    parser.add_argument("--counters", action="store_true", help="needs `ncu` on the PATH")
    parser.add_argument("--profiled", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    chosen = {number: every[number] for number in options.rows}
    if options.profiled:
        run_profiled(*chosen.values())
    elif options.counters:
        headings = *HEADINGS[:3], "Kernel", *utilisation.HEADINGS[2:]
        print_table("Cooperative vectors under Nsight Compute", headings, counter_rows(chosen))
    else:
        device = CudaDevice(discovery.usable_card(None))
        card, kilohertz = device.card, cupy.cuda.Device().attributes["ClockRate"]
        ceiling = FP16_FLOPS_PER_CLOCK * card.multiprocessors * kilohertz / 1e9
        title = f"TFLOP/s on {card.description}; at most {ceiling:.0f} without tensor cores"
        print_table(title, HEADINGS, rows(chosen, device))


if __name__ == "__main__":
    main()
