"""The networks and the filters through Vulkan, beside CUDA on the same card, on an RGB8 frame.

python -m benchmarks.vulkan
python -m benchmarks.vulkan --fma    # the networks without matrix units, beside the CPU
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from benchmarks.tables import print_table
from benchmarks.timing import TIMED_SECONDS, WARM_SHARE, gpu_ms, host_ms
from denoise import DeviceError, Pipeline, backends, filters, models
from denoise.backends.base import Backend
from denoise.backends.vulkan.backend import VulkanBackend
from denoise.backends.vulkan.device import VulkanDevice
from denoise.backends.vulkan.runner import chain
from denoise.compiler import compile_graph
from denoise.filters.neural import QUALITIES
from denoise.graph import IMAGE, TILE, UINT8, Layout, Tile
from denoise.graph.measurements import Measurements
from denoise.graph.normalisation import MEASUREMENTS
from denoise.pipeline.lowering import lower
from denoise.statistics import ImageStatistics

SIZE, FMA_SIZE = (3840, 2160), (1920, 1080)  # the CPU would take long over the first
CPU_SECONDS = 1.0
LEAST_RUNS = 5


def steps() -> dict[str, filters.Filter]:
    def kernel(side: int) -> np.ndarray:
        weights = np.random.default_rng(side).random((side, side))
        return weights / weights.sum()

    return {
        **{quality: filters.Neural(quality) for quality in QUALITIES},
        "convolve 15x15": filters.Convolve(kernel(15)),
        "convolve 31x31": filters.Convolve(kernel(31)),
        "gaussian, sigma 3": filters.Gaussian(3),
        "median 3x3": filters.Median(3),
        "median 5x5": filters.Median(5),
        "wiener": filters.Wiener(sigma=20),
        "dct": filters.DCT(sigma=20),
        "nlm": filters.NLM(sigma=20),
    }


def command_ms(backend: VulkanBackend, step: filters.Filter, frame: np.ndarray) -> np.ndarray:
    """For each run, the time of each command on the card, but for the frame's two transfers."""
    graph = lower([step], ImageStatistics(frame.shape[:2], 3), UINT8, UINT8)
    program = compile_graph(graph, {IMAGE: Layout(3, UINT8)}, backend)
    inputs = {IMAGE: frame, TILE: Tile.whole(*frame.shape[:2]), MEASUREMENTS: Measurements()}
    with chain(backend.device, program, program.steps, program.start(inputs)) as work:
        backend.device.execute(work)
        runs: list[Sequence[float]] = []
        start = time.perf_counter()
        while len(runs) < LEAST_RUNS or time.perf_counter() - start < TIMED_SECONDS:
            runs.append(backend.device.execute(work[1:-1], timed=True))
    return np.array(runs[int(WARM_SHARE * len(runs)) :])


def cuda_ms(pipeline: Pipeline, backend: Backend, frame: np.ndarray) -> float:
    resident = backend.xp.asarray(frame)
    return gpu_ms(lambda: pipeline(resident))


def compare(
    step: filters.Filter, frame: np.ndarray, vulkan: VulkanBackend, cuda: Backend | None
) -> list[object]:
    ours = Pipeline([step], vulkan)
    ours(frame)  # a first call can outlast all the time that is given to timing
    on_card = statistics.median(command_ms(vulkan, step, frame).sum(axis=1))
    cells = [f"{on_card:.2f}", f"{host_ms(lambda: ours(frame), TIMED_SECONDS):.1f}"]
    if cuda is None:
        return [*cells, "", "", ""]
    theirs = Pipeline([step], cuda)
    difference = np.abs(ours(frame).astype(np.int16) - theirs(frame)).max()
    whole_call = host_ms(lambda: theirs(frame), TIMED_SECONDS)
    return [*cells, f"{cuda_ms(theirs, cuda, frame):.2f}", f"{whole_call:.1f}", difference]


def layer_rows(backend: VulkanBackend, frame: np.ndarray) -> Iterator[tuple[object, ...]]:
    layers = models.shipped("balanced").layers
    times = np.median(command_ms(backend, filters.Neural("balanced"), frame), axis=0)
    alike = defaultdict(list)
    for layer, ms in zip(layers, times[-len(layers) - 1 : -1], strict=True):
        stride = layer.stride
        name = f"{layer.side}x{layer.side} {layer.in_channels}→{layer.out_channels} at 1/{stride}"
        alike[name, 2 * layer.weights.size * frame[..., 0].size / stride**2].append(ms)
    for (name, flops), each in alike.items():
        mean = statistics.mean(each)
        yield name, len(each), f"{mean:.3f}", f"{flops / mean / 1e9:.0f}"
    yield "encode", 1, f"{times[-len(layers) - 2]:.3f}", ""
    yield "decode", 1, f"{times[-1]:.3f}", ""


def beside_cpu(quality: str, frame: np.ndarray, vulkan: VulkanBackend) -> list[object]:
    step = filters.Neural(quality)
    ours, cpu, results = Pipeline([step], vulkan), Pipeline([step], "cpu"), []
    on_card = statistics.median(command_ms(vulkan, step, frame).sum(axis=1))
    found = ours(frame).astype(np.int16)
    call = host_ms(lambda: ours(frame), TIMED_SECONDS)
    cpu(frame[:256, :256])
    on_cpu = host_ms(lambda: results.append(cpu(frame)), CPU_SECONDS)
    times = f"{on_card:.1f}", f"{call:.1f}", f"{on_cpu:.0f}", f"{on_cpu / call:.1f}"
    return [quality, *times, np.abs(found - results[0]).max()]


def print_beside_cpu(vulkan: VulkanBackend, frame: np.ndarray, title: str) -> None:
    print(backends.get("cpu").description)
    headings = "Network", "Vulkan, GPU", "Vulkan, call", "CPU, call", "CPU / Vulkan"
    rows = [beside_cpu(quality, frame, vulkan) for quality in QUALITIES]
    print_table(title, (*headings, "Most levels apart"), rows)


def print_beside_cuda(vulkan: VulkanBackend, frame: np.ndarray, title: str) -> None:
    try:
        cuda = backends.get("cuda")
        print(cuda.description)
    except DeviceError as error:
        cuda = None
        print(error)
    headings = "Filter", "Vulkan, GPU", "Vulkan, call", "CUDA, GPU", "CUDA, call"
    rows = [(name, *compare(step, frame, vulkan, cuda)) for name, step in steps().items()]
    print_table(title, (*headings, "Most levels apart"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fma", action="store_true", help="do without the matrix units")
    parser.add_argument("--size", nargs=2, type=int, metavar=("WIDTH", "HEIGHT"))
    options = parser.parse_args()
    vulkan = cast(VulkanBackend, backends.get("vulkan"))
    if options.fma:
        vulkan = VulkanBackend(VulkanDevice(vulkan.device.card.without_matrices()))
    print(vulkan.description)
    width, height = options.size or (FMA_SIZE if options.fma else SIZE)
    frame = np.random.default_rng(0).integers(90, 160, (height, width, 3), np.uint8)
    print_times = print_beside_cpu if options.fma else print_beside_cuda
    print_times(vulkan, frame, f"Milliseconds for a {width}x{height} RGB8 frame")
    headings = ("Layer", "Count", "ms each", "TFLOP/s")
    print_table("The layers of balanced", headings, layer_rows(vulkan, frame))


if __name__ == "__main__":
    main()
