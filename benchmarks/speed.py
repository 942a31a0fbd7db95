"""Speed on a GPU, per frame and per layer, beside PyTorch and the card's ceilings, in one run.

python -m benchmarks.speed [--quality fast balanced best] [--layers fast balanced best]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import cupy
import numpy as np
import torch

from benchmarks import layers, peers
from benchmarks.pictures import HEIGHT, WIDTH, noisy_frame
from benchmarks.tables import print_table
from benchmarks.timing import gpu_ms, wall_ms
from denoise import Pipeline, filters, models
from denoise.backends.cuda import discovery
from denoise.backends.cuda.backend import CudaBackend
from denoise.backends.cuda.device import CudaDevice
from denoise.filters.neural import QUALITIES
from training import network

FLOOR = "The arithmetic alone, at cuBLAS's rate"
OURS = "Ours, GPU array to GPU array"
FORCED = "Forced onto `{}`"
FROM_HOST = "NumPy array to NumPy array"
SMALL = "Ours at 512x512, GPU to GPU, Python included"
EAGER = "PyTorch eager"
FUSED = "PyTorch in a CUDA graph, cuDNN fusing ReLU"
BOUND = "The same, fusing the addition too"

Times = dict[str, dict[str, float]]  # by network, then by the way it was run


@cache
def backend(path: str | None) -> CudaBackend:
    return CudaBackend(CudaDevice(replace(discovery.usable_card(None), path=path)))


def ceilings() -> tuple[float, float]:
    """TFLOP/s of cuBLAS on a large fp16 GEMM, and TB/s of a copy, reads and writes counted."""
    side = 8192
    a, b = peers.random(side, side), peers.random(side, side)
    gemm = 2 * side**3 / gpu_ms(lambda: a @ b) / 1e9
    return gemm, 2 * a.nbytes / gpu_ms(lambda: a.copy_(b)) / 1e9


def frame_times(quality: str, frame: np.ndarray, ceiling: float) -> Iterator[tuple[str, float]]:
    yield FLOOR, 2 * models.shipped(quality).macs_per_pixel * HEIGHT * WIDTH / ceiling / 1e9
    card, resident = discovery.usable_card(None), cupy.asarray(frame)
    pipeline = Pipeline([filters.Neural(quality)], backend(card.path))
    yield OURS, gpu_ms(partial(pipeline, resident))
    yield "The same in uint16", gpu_ms(partial(pipeline, cupy.asarray(frame * np.uint16(257))))
    yield "The same in float16", gpu_ms(partial(pipeline, (resident / 255).astype(np.float16)))
    yield "The same in float32", gpu_ms(partial(pipeline, cupy.asarray(frame / np.float32(255))))
    if card.has_fp8:
        mixed = Pipeline([filters.Neural(quality, precision="mixed")], backend(card.path))
        yield "Bytes in mixed precision", gpu_ms(partial(mixed, resident))
    for path, capabilities in discovery.PATHS.items():
        if card.capability in capabilities and path != card.path:
            forced = Pipeline([filters.Neural(quality)], backend(path))
            yield FORCED.format(path), gpu_ms(partial(forced, resident))
    yield FROM_HOST, wall_ms(partial(pipeline, frame))

    def load() -> network.Network:
        net = network.load(models.SHIPPED / f"{quality}.safetensors")
        peers.on_gpu(net)
        return net

    features = peers.features_of(torch.from_numpy(frame).cuda())
    yield EAGER, gpu_ms(partial(load(), features))
    for name, fuse_add in ((FUSED, False), (BOUND, True)):
        work = partial(peers.run_fused, load(), features, fuse_add)
        yield name, gpu_ms(peers.as_graph(work))
    yield SMALL, wall_ms(partial(pipeline, cupy.asarray(frame[:512, :512])))


def published_times() -> Times:
    # A graph would save nothing here: every layer outlasts the next one's launch.
    return {
        name: {
            EAGER: gpu_ms(make(HEIGHT, WIDTH)),
            "cuDNN fusing ReLU": gpu_ms(make(HEIGHT, WIDTH, fused=True)),
        }
        for name, make in peers.PUBLISHED.items()
    }


def print_steps(qualities: list[str], frame: np.ndarray) -> None:
    cuda = backend(discovery.usable_card(None).path)
    found: dict[str, tuple[object, ...]] = {}
    for quality in qualities:
        for row in layers.rows(cuda, models.shipped(quality), frame):
            found.setdefault(str(row[0]), (f"`{quality}`", *row))
    print_table("Each step alone", ("first in", *layers.HEADINGS), found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", nargs="*", choices=QUALITIES, default=QUALITIES)
    parser.add_argument("--layers", nargs="*", choices=QUALITIES, default=QUALITIES)
    options = parser.parse_args()

    frame = noisy_frame()
    gemm, copy = ceilings()
    print(discovery.usable_card(None).description)
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    print(f"ceilings: fp16 GEMM {gemm:.0f} TFLOP/s, copy {copy:.2f} TB/s")

    title = f"A {WIDTH}x{HEIGHT} RGB8 frame"
    ours = {quality: dict(frame_times(quality, frame, gemm)) for quality in options.quality}
    print_table(
        title,
        ("4K frame, ms", *(f"`{quality}`" for quality in ours)),
        (
            (way, *(f"{ways[way]:.{3 if way == SMALL else 2}f}" for ways in ours.values()))
            for way in next(iter(ours.values()), ())
        ),
    )
    published = published_times()
    print_table(
        title,
        ("Published network, ms", *published["DRUNet"]),
        ((name, *(f"{ms:.2f}" for ms in ways.values())) for name, ways in published.items()),
    )
    print_steps(options.layers, frame)


if __name__ == "__main__":
    main()
