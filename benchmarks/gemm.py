"""The networks' layers as plain GEMMs: a simple kernel, cuBLAS, cuTENSOR and im2col beside ours.

python -m benchmarks.gemm [--cutensor [--jit]]

The plain GEMMs are handed their matrix for nothing. Only "im2col + cuBLAS" and ours start from the
features, as a network must. Every result is checked against float64 on a sample of its cells.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import prod
from pathlib import Path

import cupy
import numpy as np

from benchmarks.pictures import HEIGHT, WIDTH
from benchmarks.tables import print_table
from benchmarks.timing import Work, gpu_ms
from denoise import models
from denoise.backends.cuda import discovery
from denoise.backends.cuda.convolution import ConvolutionKernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.network_kernel import NO_ENCODING, Addresses
from denoise.graph import Array
from denoise.graph.network import SLICE, Convolution

TILE, IM2COL_THREADS = 32, 256  # the tile is gemm.cu's
SECONDS = 0.05
CHECKED_CELLS = 512
# Results are about 1 in size. fp16 rounds once, after sums in fp32; TF32 would fail fp32's.
TOLERANCES = {"float32": 1e-4, "float16": 5e-3}
RANDOM_VALUES = 1_000_003  # a prime, so that repeating them makes no two cells alike

Fetch = Callable[[np.ndarray], np.ndarray]  # from cells to their computed (cells, outputs)
Method = tuple[str, Work, Fetch]
Contraction = Callable[[Array, Array, Array], Work]  # from a, b and c to the work of c = a b


@dataclass(frozen=True)
class Problem:
    layer: Convolution
    features: np.ndarray  # fp16 (rows, columns, inputs)

    @property
    def title(self) -> str:
        layer = self.layer
        return f"{layer.side}x{layer.side} {layer.in_channels}→{layer.out_channels}"

    @property
    def shape(self) -> tuple[int, int, int]:
        """M, N and K."""
        rows, columns, inputs = self.features.shape
        return rows * columns, self.layer.out_channels, inputs * self.layer.side**2

    @property
    def weight_matrix(self) -> np.ndarray:
        return self.layer.weights.transpose(2, 3, 1, 0).reshape(-1, self.layer.out_channels).copy()

    def teraflops(self, milliseconds: float) -> float:
        return 2 * prod(self.shape) / milliseconds / 1e9

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners and some random cells, with their outputs in float64."""
        height, width, _ = self.features.shape
        count, side = height * width, self.layer.side
        corners = [0, width - 1, count - width, count - 1]
        cells = np.append(np.random.default_rng(0).integers(count, size=CHECKED_CELLS), corners)
        down, across = np.indices((side, side)).reshape(2, 1, -1) - side // 2
        y, x = cells[:, None] // width + down, cells[:, None] % width + across
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        windows = self.features[y % height, x % width].astype(np.float64) * inside[..., None]
        return cells, windows.reshape(len(cells), -1) @ self.weight_matrix.astype(np.float64)

    def check(self, name: str, fetch: Fetch) -> None:
        cells, expected = self.sample()
        found = fetch(cells)
        tolerance = TOLERANCES[found.dtype.name]
        np.testing.assert_allclose(found, expected, 0, tolerance, err_msg=f"{name} on {self.title}")


def problems() -> Iterator[Problem]:
    """Each inner shape of `balanced` on a 4K frame, and the narrowest of `fast`."""
    shapes = {}
    for quality, chosen in (("fast", slice(1, 2)), ("balanced", slice(1, -1))):
        for layer in models.shipped(quality).layers[chosen]:
            shapes[layer.weights.shape] = HEIGHT // layer.stride, WIDTH // layer.stride
    rng = np.random.default_rng(0)
    values = rng.standard_normal(RANDOM_VALUES, np.float32).astype(np.float16)
    values = np.resize(values, max(prod(grid) * shape[1] for shape, grid in shapes.items()))
    for shape in sorted(shapes, key=lambda shape: (-shape[2], shape[1])):
        weights = rng.standard_normal(shape) / np.sqrt(prod(shape[1:]))
        layer = Convolution("layer", weights.astype(np.float16))
        size = (*shapes[shape], layer.in_channels)
        yield Problem(layer, values[: prod(size)].reshape(size))


def cutensor_contraction(a: Array, b: Array, c: Array, jit: bool) -> Work:
    """The fastest of cuTENSOR's plans for c = a b, with sums in fp32.

    CuPy's own `contraction` promises cuTENSOR only one element's alignment, which rules out wide
    loads. These descriptors promise the 256 bytes that every allocation has.
    """
    from cuda import pathfinder

    pathfinder.load_nvidia_dynamic_lib("cutensorMg")  # CuPy links to it, but does not load it
    from cupy.cuda import cutensor as api
    from cupyx import cutensor

    os.environ["CUTENSOR_DISABLE_PLAN_CACHE"] = "1"  # so that each algorithm makes its own plan
    handle, one, zero = cutensor._get_handle().ptr, np.ones(1, np.float32), np.zeros(1, np.float32)
    descriptors, operands = [], []
    for matrix, modes in ((a, "mk"), (b, "kn"), (c, "mn")):
        extents, strides = np.array([matrix.shape, (matrix.shape[1], 1)], np.int64)
        kind = api.R_16F if matrix.dtype == np.float16 else api.R_32F
        layout = extents.ctypes.data, strides.ctypes.data
        descriptors.append(cutensor.TensorDescriptor(handle, 2, *layout, kind, 256))
        operands += [descriptors[-1].ptr, cutensor.create_mode(*modes).data, api.OP_IDENTITY]
    operation = cutensor.OperationDescriptor()
    operation.create_contraction(handle, *operands, *operands[-3:-1], api.COMPUTE_DESC_32F)

    def planned(algorithm: int, jit_mode: int) -> Work:
        preference = cutensor.create_plan_preference(algorithm, jit_mode).ptr
        limit = api.estimateWorkspaceSize(handle, operation.ptr, preference, api.WORKSPACE_MAX)
        plan, size = cutensor.Plan(handle, operation.ptr, preference, limit), np.zeros(1, np.uint64)
        api.planGetAttribute(handle, plan.ptr, api.PLAN_REQUIRED_WORKSPACE, size.ctypes.data, 8)
        workspace = cupy.empty(size.item(), np.uint8)

        def work(alive: object = (descriptors, operation)) -> None:
            product = one.ctypes.data, a.data.ptr, b.data.ptr
            result = zero.ctypes.data, c.data.ptr, c.data.ptr
            api.contract(handle, plan.ptr, *product, *result, workspace.data.ptr, workspace.size)

        return work

    algorithms = api.ALGO_DEFAULT, api.ALGO_DEFAULT_PATIENT, api.ALGO_GETT, api.ALGO_TTGT
    settings = [(algorithm, api.JIT_MODE_NONE) for algorithm in algorithms]
    if jit:
        settings.append((api.ALGO_DEFAULT, api.JIT_MODE_DEFAULT))
    plans = []
    for setting in settings:
        try:
            plans.append(planned(*setting))
        except api.CuTensorError as error:
            if error.status != api.STATUS_NOT_SUPPORTED:  # not every algorithm takes every shape
                raise
    return min(plans, key=lambda work: gpu_ms(work, SECONDS / 10))


def peer_methods(
    problem: Problem, features: Array, kernels: cupy.RawModule, cutensor: Contraction | None
) -> Iterator[Method]:
    (m, n, k), (rows, columns, inputs) = problem.shape, features.shape
    a = features.reshape(m, k) if problem.layer.side == 1 else cupy.empty((m, k), np.float16)
    gather = partial(
        kernels.get_function("im2col"),
        (-(-m * k // SLICE // IM2COL_THREADS),),
        (IM2COL_THREADS,),
        (features, a, *map(np.int32, (rows, columns, inputs // SLICE))),
    )

    def im2col() -> None:
        if problem.layer.side == 3:
            gather()

    def from_features() -> None:
        im2col()
        a.dot(b, out=c)

    def method(name: str, work: Work, result: Array) -> Method:
        result.fill(np.nan)  # so that no method passes on the result of the one before
        return name, work, lambda cells: result.take(cupy.asarray(cells), axis=0).get()

    im2col()
    b, c = cupy.asarray(problem.weight_matrix), cupy.empty((m, n), np.float16)
    a32, b32, c32 = (matrix.astype(np.float32) for matrix in (a, b, c))
    simple = partial(
        kernels.get_function("simple_gemm"),
        (-(-m // TILE) * (n // TILE),),
        (TILE * TILE,),
        (a32, b32, c32, *map(np.int32, (m, n, k))),
    )
    yield method("simple fp32", simple, c32)
    yield method("cuBLAS fp32", partial(a32.dot, b32, out=c32), c32)
    if cutensor:
        yield method("cuTENSOR fp32", cutensor(a32, b32, c32), c32)
    yield method("cuBLAS fp16", partial(a.dot, b, out=c), c)
    if cutensor:
        yield method("cuTENSOR fp16", cutensor(a, b, c), c)
    yield method("im2col + cuBLAS fp16", from_features, c)


def our_method(problem: Problem, features: Array, device: CudaDevice) -> Method:
    m, n, _ = problem.shape
    step = ConvolutionKernel(problem.layer, device.card)
    slices = features.reshape(m, -1, SLICE).transpose(1, 0, 2).copy()
    weights = device.constant(step.pack_weights())
    result = cupy.full((n // SLICE, m, SLICE), np.nan, np.float16)
    addresses = Addresses(
        device.address(slices), device.address(weights), 0, device.address(result)
    )
    launch = step.bind(device, addresses, features.shape[:2], backwards=False)

    def work(alive: object = (slices, weights)) -> None:
        launch(NO_ENCODING, None)

    def fetch(cells: np.ndarray) -> np.ndarray:
        return result.take(cupy.asarray(cells), axis=1).get().transpose(1, 0, 2).reshape(-1, n)

    return "ours", work, fetch


def measure(
    problem: Problem, device: CudaDevice, kernels: cupy.RawModule, cutensor: Contraction | None
) -> dict[str, str]:
    """The table's row, by its headings."""
    row = {"Layer": problem.title, "M x N x K": " x ".join(f"{size:,}" for size in problem.shape)}

    def run(name: str, work: Work, fetch: Fetch) -> None:
        row[name] = f"{problem.teraflops(gpu_ms(work, SECONDS)):.0f}"
        problem.check(name, fetch)

    features = cupy.asarray(problem.features)
    for method in peer_methods(problem, features, kernels, cutensor):
        run(*method)
    run(*our_method(problem, features, device))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutensor", action="store_true", help="needs the package cutensor-cu13")
    parser.add_argument(
        "--jit", action="store_true", help="let cuTENSOR also compile a kernel for each shape"
    )
    options = parser.parse_args()
    cutensor = partial(cutensor_contraction, jit=options.jit) if options.cutensor else None
    device = CudaDevice(discovery.usable_card(None))
    kernels = cupy.RawModule(code=Path(__file__).with_suffix(".cu").read_text(encoding="utf-8"))
    chosen = list(problems())
    device.load(ConvolutionKernel(problem.layer, device.card).kernel for problem in chosen)
    rows = (measure(problem, device, kernels, cutensor) for problem in chosen)
    first = next(rows)
    title = f"TFLOP/s on {device.card.description}"
    print_table(title, list(first), (list(row.values()) for row in chain([first], rows)))


if __name__ == "__main__":
    main()
