"""Writes a program out for people."""

from collections.abc import Iterator

from denoise.backends.base import Launch
from denoise.graph.program import Network, Program, Step

HEADINGS = ("step", "GEMM (M x N x K)", "kernel", "tensor cores")


def explain(program: Program, height: int, width: int) -> list[str]:
    """A table with a row for each matrix product, and for each kernel that has none."""
    rows = [
        (
            launch.name,
            " x ".join(f"{side:,}" for side in launch.gemm) if launch.gemm else "none",
            launch.kernel,
            "yes" if launch.tensor_cores else "no",
        )
        for step in program.steps
        for launch in _launches(program, step, height, width)
    ]
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in (HEADINGS, *rows)]


def _launches(program: Program, step: Step, height: int, width: int) -> Iterator[Launch]:
    network, layout = step.operation, program.layouts[step.outputs[0]]
    if not isinstance(network, Network):
        yield from step.runner.explain(network, height, width, layout.channels if layout else 1)
        return
    for fusion, kernel in zip(network.fusions, network.kernels, strict=True):
        if not fusion.layers:
            yield Launch("encode" if fusion.encode else "decode", None, kernel.name, False)
        for layer in fusion.layers:
            rows, columns = network.grid(layer.stride, height, width)
            gemm = rows * columns, layer.out_channels, layer.in_channels * layer.side**2
            name = layer.name.removeprefix("layer ")
            used = f"{kernel.name} (FP8)" if layer.fp8 else kernel.name
            yield Launch(name, gemm, used, step.runner.on_tensor_cores)
