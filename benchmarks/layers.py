"""Each distinct step of a model alone, on random data, beside cuDNN."""

from collections import Counter
from collections.abc import Iterator

import cupy
import numpy as np

from benchmarks import peers
from benchmarks.timing import Work, gpu_ms
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.network import describe_frame
from denoise.backends.cuda.plan import Plan
from denoise.backends.cuda.step import Addresses, Step
from denoise.graph.network import CELL, INPUT_CHANNELS, OUTPUT_CHANNELS, Model, Network
from denoise.pipeline.survey import BYTE_LEVELS

HEADINGS = ("step", "times", "ms", "TFLOP/s", "TB/s", "cuDNN ms", "speed-up")


def our_work(
    device: CudaDevice, model: Model, step: Step, grid: tuple[int, int], frame: np.ndarray
) -> Work:
    cells, first, last = grid[0] * grid[1], step.layers[0], step.layers[-1]
    inputs = peers.random(cells * first.inputs)
    inputs = inputs.relu() if step.residual and first.side == 3 else inputs
    residual, output = (peers.random(cells * last.outputs) for _ in range(2))
    weights, flag = device.constant(step.pack_weights()), device.constant(np.zeros(2, np.uint32))
    source, target = cupy.asarray(frame), cupy.asarray(frame)
    network = Network(model, BYTE_LEVELS)
    pixels = describe_frame(device, network, source, target, findings=device.address(flag))
    added = residual.data_ptr() if step.residual else 0
    addresses = Addresses(inputs.data_ptr(), device.address(weights), added, output.data_ptr())
    launch = step.bind(device, addresses, grid, backwards=False)

    def work(alive: object = (inputs, residual, output, weights, flag, source, target)) -> None:
        launch(pixels)

    return work


def bytes_per_cell(step: Step) -> int:
    inputs, outputs, pixels = step.layers[0].inputs, step.layers[-1].outputs, 3 * CELL**2
    read = pixels if inputs == INPUT_CHANNELS else 2 * inputs
    if outputs == OUTPUT_CHANNELS:
        return read + 2 * pixels
    return read + 2 * outputs * (2 if step.residual else 1)


def title(step: Step, stride: int) -> str:
    layer = step.layers[-1]
    fused = {
        "ReLU": layer.relu,
        "residual": step.residual,
        layer.resampling.name.lower(): layer.resampling,
    }
    kind = "whole block" if len(step.layers) > 1 else f"{layer.side}x{layer.side}"
    extras = "".join(f", {name}" for name, present in fused.items() if present)
    return f"{kind} {layer.inputs}→{layer.outputs} at 1/{stride}{extras}"


def rows(device: CudaDevice, model: Model, frame: np.ndarray) -> Iterator[tuple[object, ...]]:
    strides = dict(zip(model.layers, model.strides, strict=True))
    grids = dict(zip(model.layers, model.grids(*frame.shape[:2]), strict=True))
    steps = Plan(model, device.card).steps
    titles = [title(step, strides[step.layers[0]]) for step in steps]
    for name, count in Counter(titles).items():
        step = steps[titles.index(name)]
        grid = grids[step.layers[0]]
        ours = gpu_ms(our_work(device, model, step, grid, frame))
        theirs = sum(gpu_ms(peers.layer_work(layer, *grid)) for layer in step.layers)
        cells_per_picosecond = grid[0] * grid[1] / ours / 1e9
        macs = sum(layer.weights.size for layer in step.layers)
        yield (
            name,
            count,
            f"{ours:.3f}",
            f"{2 * macs * cells_per_picosecond:.0f}",
            f"{bytes_per_cell(step) * cells_per_picosecond:.2f}",
            f"{theirs:.3f}",
            f"{theirs / ours:.2f}",
        )
