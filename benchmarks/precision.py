"""What mixed precision loses beside fp16: `python -m benchmarks.precision [--data DATA]`.

It needs the data folder, and a card with FP8 unless `--device cpu` is to simulate one.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import hard_cases, pictures, render_sets
from benchmarks.frame_cases import SIGMA as CLIP_SIGMA
from benchmarks.hard_cases import Restore
from benchmarks.pictures import with_noise
from benchmarks.simulated_fp8 import SimulatedFp8
from benchmarks.tables import print_table
from denoise import backends, denoise
from denoise.filters.neural import PRECISIONS, QUALITIES
from denoise.metrics import psnr

SIGMA, MOSAIC_SIGMA = 25, 10
Score = Callable[[Restore], list[float]]  # each picture's PSNR


def score_pairs(pairs: list[pictures.Pair], restore: Restore, **options: object) -> list[float]:
    return [psnr(clean, restore(noisy, **options)) for noisy, clean in pairs]


def score_renders(renders: list[render_sets.Render], restore: Restore) -> list[float]:
    return [
        render_sets.psnr(restore(each.colour, albedo=each.albedo, normal=each.normal), each.clean)
        for each in renders
    ]


def score_clips(clips: list[np.ndarray], restore: Restore) -> list[float]:
    results = (restore(with_noise(clip, CLIP_SIGMA), time_axis=0) for clip in clips)
    return [
        psnr(*pair) for both in zip(clips, results, strict=True) for pair in zip(*both, strict=True)
    ]


def as_bayer(picture: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(picture.shape[:2])
    return picture[rows, columns, rows % 2 + columns % 2]


def sets(data: Path) -> Iterator[tuple[str, Score]]:
    folder = data / "eval"
    for name in hard_cases.REAL_SETS:
        yield name, partial(score_pairs, pictures.real_pairs(folder / name))
    cleans = {
        name: [*pictures.load(folder / name).values()] for name in ("kodak24", "cbsd68", "set12")
    }
    for name, photos in cleans.items():
        pairs = [pictures.Pair(with_noise(clean, SIGMA), clean) for clean in photos]
        yield f"{name} at sigma {SIGMA}", partial(score_pairs, pairs)
    yield "renders", partial(score_renders, render_sets.load(folder / "renders"))
    clips = [
        np.stack([*pictures.load(each).values()]) for each in pictures.folders_in(folder / "clips")
    ]
    yield "clips", partial(score_clips, clips)
    pairs = [pictures.Pair(with_noise(as_bayer(x), MOSAIC_SIGMA), x) for x in cleans["kodak24"]]
    yield "kodak24 as noisy mosaics", partial(score_pairs, pairs, cfa="RGGB", demosaic=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=hard_cases.DATA)
    parser.add_argument("--quality", nargs="+", choices=QUALITIES, default=QUALITIES)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    backend: Any = SimulatedFp8() if options.device == "cpu" else backends.get("cuda")
    if not backend.networks.has_fp8:
        parser.error(f"{backend.description} has no FP8")
    tiers: dict[str, list[Restore]] = {
        f"`{tier}`": [
            partial(denoise, quality=tier, device=backend, precision=each) for each in PRECISIONS
        ]
        for tier in options.quality
    }

    def losses(score: Score, restores: list[Restore]) -> str:
        exact, mixed = (np.array(score(each)) for each in restores)
        return f"{np.mean(exact - mixed):.3f}, {np.max(exact - mixed):.2f}"

    hard = hard_cases.load(options.data)

    def failures(restores: list[Restore]) -> str:
        trials = zip(*(hard_cases.run(each, hard) for each in restores), strict=True)
        return ", ".join(a.name for a, b in trials if a.is_good and not b.is_good) or "none"

    def rows() -> Iterator[list[str]]:
        for name, score in sets(options.data):
            yield [name, *(losses(score, each) for each in tiers.values())]
        yield ["Hard pictures that fail only when mixed", *map(failures, tiers.values())]

    print_table(backend.description, ["Mean and largest loss, dB", *tiers], rows())


if __name__ == "__main__":
    main()
