"""Speed on the CPU, beside other denoisers and other runtimes for our networks. Linux only.

    pip install onnx onnxruntime openvino mitsuba-oidn
    python -m benchmarks.cpu [FOLDER_OF_CLEAN_PICTURES] [--cores 2]

Everything is timed on one RGB picture with noise of sigma 25. `fast` and OpenCV are scored on 8 of
the folder's pictures, or without one on the project's sample photo.
"""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import pictures
from benchmarks.classical_peers import PEERS
from benchmarks.tables import print_table
from benchmarks.timing import Work, host_ms
from denoise import Pipeline, filters, read
from denoise.filters.neural import QUALITIES
from denoise.metrics import psnr

SIGMA = 25
HEIGHT, WIDTH = 1024, 1024
ROUNDS, SECONDS = 4, 0.5  # of repeats for each row
SCORED_PICTURES = 8
OPENCV_WINDOWS = {"patch": 7, "search": 21}  # its defaults
OPENCV_ROWS = ("OpenCV, default windows", "OpenCV, tuned")
# Its time depends on `search` alone. Tuning, which is slow, picks these on CBSD68.
SCIKIT_IMAGE = {"h": 0.47, "patch": 3, "search": 15}


def pin(count: int) -> str:
    """Keeps this thread, and all that it starts, on separate cores. Returns the CPU's name."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text(), cpu)
    chosen = list(cores.values())[:count]
    os.sched_setaffinity(0, chosen)
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "")
    return f"{len(chosen)} cores, {name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    folder, cores = options.folder, options.cores
    processor = pin(cores)
    # Libraries count the cores as they load.
    import cv2

    from benchmarks import cpu_peers

    cv2.setNumThreads(cores)
    sample = {"sample": read(pictures.SAMPLES / "coffee_clean.png").pixels}
    (pairs,) = pictures.gaussian_pairs(
        (pictures.load(folder) if folder else sample).values(), [SIGMA]
    )
    pairs = [pair.as_bytes() for pair in pairs]
    clean = pictures.repeated_sample("coffee_clean", HEIGHT, WIDTH)
    timed = pictures.with_noise(clean, SIGMA)
    opencv, scikit_image = PEERS["OpenCV"], PEERS["scikit-image"]
    with ThreadPoolExecutor(cores) as pool:
        tuned = opencv.tune(pairs, pool)
    pairs = pairs[:: -(-len(pairs) // SCORED_PICTURES)]

    ours: dict[str, filters.Filter] = {name: filters.Neural(name) for name in QUALITIES}
    ours |= {"dct": filters.DCT(sigma=SIGMA), "nlm": filters.NLM(sigma=SIGMA)}
    pipelines = {name: Pipeline([step], "cpu") for name, step in ours.items()}

    def works() -> Iterator[tuple[str, Work]]:
        for name, pipeline in pipelines.items():
            pipeline.prepare()
            yield f"`{name}`", partial(pipeline, timed)
        for name, settings in zip(OPENCV_ROWS, (tuned | OPENCV_WINDOWS, tuned), strict=True):
            yield name, partial(opencv.function, timed, SIGMA, **settings)
        yield "scikit-image", partial(scikit_image.function, timed, SIGMA, **SCIKIT_IMAGE)
        yield from cpu_peers.open_image_denoise(timed)
        for quality in "fast", "balanced":
            for name, work in cpu_peers.runtimes(quality, HEIGHT, WIDTH, cores):
                yield f"`{quality}` in {name}", work

    # In turns, so that a busy spell of the machine falls on all alike.
    named = dict(works())
    times = np.min([[host_ms(work, SECONDS) for work in named.values()] for _ in range(ROUNDS)], 0)
    rows = zip(named, (f"{1e3 * ms / (HEIGHT * WIDTH):.3f}" for ms in times), strict=True)
    print_table(f"{WIDTH}x{HEIGHT} RGB8 on {processor}", ("On the CPU", "s a megapixel"), rows)

    def decibels(results: Iterator[np.ndarray]) -> float:
        return float(np.mean([*map(psnr, (pair.clean for pair in pairs), results)]))

    fast = decibels(pipelines["fast"](pair.noisy) for pair in pairs)
    lead = fast - decibels(opencv.run(tuned, pair) for pair in pairs)
    print(f"\n`fast` is {lead:.2f} dB better than OpenCV, tuned.")
    print(f"\nOpenCV's tuned settings, with h in noise levels: {tuned}")


if __name__ == "__main__":
    main()
