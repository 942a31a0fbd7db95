"""Speed on a GPU, per frame and per layer, beside PyTorch and the card's ceilings, in one run.

python -m benchmarks.speed [--quality fast balanced best] [--layers balanced]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cupy
import numpy as np
import torch

from benchmarks import layers, peers
from benchmarks.tables import print_table
from benchmarks.timing import gpu_ms, wall_ms
from denoise import Pipeline, filters, models, read
from denoise.backends.cuda import discovery
from denoise.backends.cuda.backend import CudaBackend
from denoise.backends.cuda.device import CudaDevice
from denoise.filters.neural import QUALITIES
from training import network

HEIGHT, WIDTH = 2160, 3840
SAMPLE = Path(__file__).parents[1] / "samples" / "coffee_noisy.png"


@cache
def backend(path: str | None) -> CudaBackend:
    return CudaBackend(CudaDevice(replace(discovery.usable_card(None), path=path)))


def noisy_frame() -> np.ndarray:
    """A real picture, repeated: a card draws less power, and runs faster, on flat data."""
    sample = read(SAMPLE).pixels
    return np.pad(sample, ((0, HEIGHT - len(sample)), (0, WIDTH - sample.shape[1]), (0, 0)), "wrap")


def ceilings() -> tuple[float, float]:
    """TFLOP/s of cuBLAS on a large fp16 GEMM, and TB/s of a copy, reads and writes counted."""
    side = 8192
    a, b = peers.random(side, side), peers.random(side, side)
    gemm = 2 * side**3 / gpu_ms(lambda: a @ b) / 1e9
    return gemm, 2 * a.nbytes / gpu_ms(lambda: a.copy_(b)) / 1e9


def frame_times(quality: str, frame: np.ndarray) -> Iterator[tuple[str, float]]:
    card, resident = discovery.usable_card(None), cupy.asarray(frame)
    for path, capabilities in discovery.PATHS.items():
        if card.capability in capabilities:
            pipeline = Pipeline([filters.Neural(quality)], backend(path))
            yield f"ours, {path}", gpu_ms(partial(pipeline, resident))
    pipeline = Pipeline([filters.Neural(quality)], backend(card.path))
    yield "ours, NumPy array to NumPy array", wall_ms(partial(pipeline, frame))

    def load() -> network.UNet:
        net = network.load(models.SHIPPED / f"{quality}.safetensors")
        peers.on_gpu(net)
        return net

    features = peers.features_of(torch.from_numpy(frame).cuda())
    yield "PyTorch eager", gpu_ms(partial(load(), features))
    for name, fuse_add in (("ReLU", False), ("ReLU and addition", True)):
        work = partial(peers.fuse(load(), fuse_add), features)
        yield f"PyTorch, CUDA graph, cuDNN fusing {name}", gpu_ms(peers.as_graph(work))
    if quality == "best":
        yield "DRUNet, PyTorch eager", gpu_ms(peers.drunet(HEIGHT, WIDTH))


def print_frame(quality: str, frame: np.ndarray, gemm_ceiling: float) -> None:
    macs = models.shipped(quality).macs_per_pixel
    floor = 2 * macs * HEIGHT * WIDTH / gemm_ceiling / 1e9
    times = dict(frame_times(quality, frame))
    print_table(
        f"{quality}: {macs / 1e3:.0f} kMAC a pixel, {floor:.2f} ms at the GEMM ceiling",
        (f"{WIDTH}x{HEIGHT} RGB8", "ms", "times eager's speed"),
        ((name, f"{ms:.2f}", f"{times['PyTorch eager'] / ms:.2f}") for name, ms in times.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", nargs="*", choices=QUALITIES, default=QUALITIES)
    parser.add_argument("--layers", nargs="*", choices=QUALITIES, default=["balanced"])
    options = parser.parse_args()

    card, frame = discovery.usable_card(None), noisy_frame()
    gemm, copy = ceilings()
    print(card.description)
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    print(f"ceilings: fp16 GEMM {gemm:.0f} TFLOP/s, copy {copy:.2f} TB/s")
    for quality in options.quality:
        print_frame(quality, frame, gemm)

    small = cupy.asarray(frame[:512, :512])
    pipelines = {
        name: Pipeline([filters.Neural(name)], backend(card.path)) for name in options.quality
    }
    print_table(
        "512x512 RGB8 on the GPU, Python included",
        ("quality", "ms"),
        ((name, f"{wall_ms(partial(run, small)):.3f}") for name, run in pipelines.items()),
    )
    for quality in options.layers:
        measured = layers.rows(backend(card.path).device, models.shipped(quality), frame)
        print_table(f"{quality}, each step alone", layers.HEADINGS, measured)


if __name__ == "__main__":
    main()
