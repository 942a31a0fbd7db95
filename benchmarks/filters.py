"""The classical filters beside their peers: speed on a GPU, or quality on any device.

python benchmarks/filters.py speed [--skip-opencv]
python benchmarks/filters.py quality FOLDER_OF_CLEAN_PNGS [--device cpu] [--skip-peer]
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from denoise import Pipeline, filters  # noqa: E402
from denoise.metrics import psnr  # noqa: E402

SIGMA = 25
HEIGHT, WIDTH = 2160, 3840
FRAMES = 4  # in turn, so that no call finds its input in the cache
PEER_DECAYS = (0.4, 0.5, 0.6, 0.7)  # scikit-image's h, in sigmas


def load(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def as_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def milliseconds(work: Callable[[Any], object], frames: list[Any]) -> float:
    """The median time of a whole call on an idle card, Python's share included."""
    import cupy

    work(frames[0])
    times: list[float] = []
    while len(times) < 3 or (len(times) < 40 and sum(times) < 150):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        cupy.cuda.get_current_stream().synchronize()
        start.record()
        work(frames[len(times) % len(frames)])
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop))
    return statistics.median(times)


def speed(skip_opencv: bool) -> None:
    import cupy
    from cupyx.scipy import ndimage

    rng = np.random.default_rng(0)
    clean = np.tile(load(ROOT / "samples/coffee_clean.png"), (7, 9, 1))[:HEIGHT, :WIDTH]
    frame = as_bytes(clean + SIGMA * rng.standard_normal(clean.shape, np.float32))
    frames = [cupy.asarray(frame) for _ in range(FRAMES)]
    floats = [each.astype(np.float32) for each in frames]

    # Each row: our filter, CuPy's, and the target as a factor over CuPy or else in milliseconds.
    rows: dict[str, tuple[filters.Filter, Callable[[Any], Any] | None, float | None]] = {}
    for side, factor in ((15, 5), (31, 10)):
        kernel = rng.random((side, side), np.float32)
        kernel /= kernel.sum()
        convolve = partial(ndimage.convolve, weights=cupy.asarray(kernel[..., None]))
        rows[f"convolve {side}x{side}"] = filters.Convolve(kernel), convolve, factor
    blur = partial(ndimage.gaussian_filter, sigma=(3, 3, 0))
    rows["gaussian, sigma 3"] = filters.Gaussian(3), blur, 2
    for side in (3, 5):
        median = partial(ndimage.median_filter, size=(side, side, 1))
        rows[f"median {side}x{side}"] = filters.Median(side), median, 1
    rows["wiener 5x5"] = filters.Wiener(5, sigma=SIGMA), None, None
    rows["dct"] = filters.DCT(sigma=SIGMA), None, 5
    rows["dct, sigma estimated"] = filters.DCT(), None, None
    rows["nlm 5x5 in 13x13"] = filters.NLM(sigma=SIGMA), None, 10

    print(
        f"{WIDTH}x{HEIGHT} RGB on the {cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}"
    )
    print(f"{'ms':22}{'uint8':>8}{'float32':>9}{'CuPy uint8':>12}  target")
    for name, (step, peer, target) in rows.items():
        pipeline = Pipeline([step], "cuda")
        ours = milliseconds(pipeline, frames)
        line = f"{name:22}{ours:8.3f}{milliseconds(pipeline, floats):9.3f}"
        if peer and target:
            theirs = milliseconds(peer, frames)
            # CuPy truncates after each pass, where we round once.
            gap = int(abs(pipeline(frames[0]).astype(np.int16) - peer(frames[0])).max())
            verdict = "met" if theirs >= target * ours else "MISSED"
            line += f"{theirs:12.3f}  {theirs / ours:.1f}x for {target}x: {verdict}, gap {gap}"
        elif target:
            line += f"{'':12}  {target} ms: {'met' if ours <= target else 'MISSED'}"
        print(line, flush=True)

    if not skip_opencv:
        import cv2

        start = time.perf_counter()
        cv2.fastNlMeansDenoising(frame, None, 0.7 * SIGMA, 5, 13)
        seconds = time.perf_counter() - start
        print(f"OpenCV's nlm on {cv2.getNumThreads()} CPU threads: {1000 * seconds:.0f} ms")


def quality(folder: Path, device: str, skip_peer: bool) -> None:
    methods: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        f"{name}{suffix}": Pipeline([filters.parse(name, sigma=sigma)], device)
        for name in ("dct", "nlm")
        for suffix, sigma in (("", SIGMA), (", sigma estimated", None))
    }
    if not skip_peer:
        from skimage.restoration import denoise_nl_means

        peer = partial(denoise_nl_means, patch_size=5, patch_distance=6, channel_axis=2)
        for decay in PEER_DECAYS:
            method = partial(peer, h=decay * SIGMA, sigma=SIGMA, preserve_range=True)
            methods[f"scikit-image nlm, h {decay}"] = method

    rng = np.random.default_rng(0)
    cleans = [load(path) for path in sorted(folder.glob("*.png"))]
    if not cleans:
        sys.exit(f"{folder} holds no PNG files")
    floats = [(clean + SIGMA * rng.standard_normal(clean.shape)).astype("f4") for clean in cleans]
    print(f"{f'dB, {len(cleans)} pictures, sigma {SIGMA}':30}{'float':>8}{'8-bit':>8}")
    for name, work in methods.items():
        scores = [
            statistics.mean(map(psnr, cleans, (as_bytes(work(image)) for image in images)))
            for images in (floats, map(as_bytes, floats))
        ]
        print(f"{name:30}{scores[0]:8.2f}{scores[1]:8.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("speed")
    timing.add_argument("--skip-opencv", action="store_true")
    timing.set_defaults(command=speed)
    scoring = commands.add_parser("quality")
    scoring.add_argument("folder", type=Path)
    scoring.add_argument("--device", default="auto")
    scoring.add_argument("--skip-peer", action="store_true")
    scoring.set_defaults(command=quality)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
