"""Time and peak memory from small images to huge ones. Linux only; the card must be otherwise idle.

python -m benchmarks.memory [--device cpu] [--megapixels 1 25 100 400]
"""

import argparse
import resource
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.tables import print_table
from denoise import Pipeline, backends, filters
from denoise.filters.neural import QUALITIES


def measure(pipeline: Pipeline, megapixels: int, dtype: str) -> tuple[str, ...]:
    backend = backends.get(str(pipeline.device))
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    image = np.empty((height, height * 3 // 2, 3), dtype)
    rows = np.random.default_rng(0).integers(90, 140, (61, *image.shape[1:]), np.uint8)
    for top in range(len(rows)):
        image[top :: len(rows)] = rows[top]
    on_card = [0]

    def watch(done: int, total: int) -> None:
        if backend.name != "cpu":
            free, size = backend.xp.cuda.runtime.memGetInfo()
            on_card.append(size - free)

    backend.release()
    start = time.perf_counter()
    result = pipeline(image, progress=watch)
    seconds = time.perf_counter() - start
    # The process's peak so far, which is this image's as long as the sizes grow.
    on_host = (
        1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - image.nbytes - result.nbytes
    )
    return (
        f"{seconds:.2f}",
        f"{megapixels / seconds:.2f}",
        f"{max(on_card) / 1e9:.2f}",
        f"{on_host / 1e9:.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--quality", choices=QUALITIES, default="balanced")
    parser.add_argument("--dtype", default="uint8")
    parser.add_argument("--megapixels", nargs="+", type=int, default=[1, 25, 100, 400])
    options = parser.parse_args()
    pipeline = Pipeline([filters.Neural(options.quality)], options.device)
    pipeline.prepare()

    def rows() -> Iterator[tuple[object, ...]]:
        for megapixels in sorted(options.megapixels):
            yield megapixels, *measure(pipeline, megapixels, options.dtype)

    print_table(
        f"{options.quality}, RGB {options.dtype}, on {backends.get(options.device).description}",
        (
            "MP",
            "s",
            "MP/s",
            "GB on the card, driver included",
            "GB on the host beyond input and result",
        ),
        rows(),
    )


if __name__ == "__main__":
    main()
