"""What each tier does to what is not noise, and how well the controls work.

    python -m benchmarks.harm [SETS] [--data DATA] [--only hard|made] [--weights FILE]

It uses the hard pictures and development sets in DATA, pictures that it makes itself, and the
folders of clean 8-bit photos in SETS.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import hard_cases, hard_table, made_scenes, pictures, workers
from benchmarks.hard_cases import DATA, HARMLESS_DB
from benchmarks.made_scenes import Denoise, Figures
from benchmarks.pictures import with_noise
from benchmarks.tables import print_table
from denoise import backends, estimate_noise
from denoise.filters.neural import PRECISIONS, QUALITIES
from denoise.metrics import psnr

GIVEN_SIGMAS, ESTIMATED_SIGMAS, ESTIMATE_TOLERANCE = (15, 25, 50), (10, 25, 50), 0.1
MEAN_SIGMA, BORDER_SIGMA, GRAIN_SIGMA = 15, 25, 20
BANDS = {"Outermost pixels": (0, 0), "The next 7": (1, 7)}  # by their distance from the border
CUT = 64  # a multiple of every model's alignment, so that cutting moves no pixel within its cell


@dataclass(frozen=True)
class Findings:
    """What one tier does to one photo."""

    against_itself: float
    mean_shift: float
    border_losses: list[float]  # for each of BANDS
    non_blind_gains: list[float]  # for each of GIVEN_SIGMAS
    roughness: float  # at strength 2, over that at 1
    grain_gain: float


def border_losses(denoise: Denoise, noisy: np.ndarray, clean: np.ndarray) -> list[float]:
    """In dB: the same noisy pixels at the border of a cut-out, against inside the whole picture."""
    inner = np.s_[CUT:-CUT, CUT:-CUT]
    clean, inside, at_border = clean[inner], denoise(noisy)[inner], denoise(noisy[inner])
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in clean.shape[:2])
    depth = np.minimum.outer(down, across)
    return [
        psnr(clean[band][None], inside[band][None]) - psnr(clean[band][None], at_border[band][None])
        for band in ((depth >= first) & (depth <= last) for first, last in BANDS.values())
    ]


def with_grain(clean: np.ndarray, seed: int) -> np.ndarray:
    """The same white noise in every channel, which is far more like texture than a sensor's."""
    grain = np.random.default_rng(seed).normal(0, GRAIN_SIGMA, clean.shape[:2])
    return pictures.to_bytes((clean.T + grain.T).T)


def examine(
    tiers: list[Denoise], seed: int, clean: np.ndarray
) -> tuple[list[Findings], list[float]]:
    """Each tier's findings, and `estimate_noise`'s relative error at each of ESTIMATED_SIGMAS."""
    sigmas = {*GIVEN_SIGMAS, *ESTIMATED_SIGMAS, MEAN_SIGMA, BORDER_SIGMA}
    noisy = {sigma: with_noise(clean, sigma, seed) for sigma in sigmas}
    # At half the contrast, four sigmas from either limit, nothing is clipped.
    unclipped = with_noise(clean // 2 + 64, MEAN_SIGMA, seed)
    grainy = with_grain(clean, seed)

    def non_blind_gain(denoise: Denoise, sigma: int) -> float:
        return psnr(clean, denoise(noisy[sigma], sigma=sigma)) - psnr(clean, denoise(noisy[sigma]))

    def roughness(denoise: Denoise, strength: float) -> float:
        result = denoise(noisy[MEAN_SIGMA], strength=strength, dtype=np.float32)
        return float(np.abs(np.diff(result, axis=0)).mean())

    findings = [
        Findings(
            psnr(clean, denoise(clean)),
            np.abs((denoise(unclipped).astype(np.int16) - unclipped).mean((0, 1))).max(),
            border_losses(denoise, noisy[BORDER_SIGMA], clean),
            [non_blind_gain(denoise, sigma) for sigma in GIVEN_SIGMAS],
            roughness(denoise, 2) / roughness(denoise, 1),
            psnr(clean, denoise(grainy)) - psnr(clean, grainy),
        )
        for denoise in tiers
    ]
    return findings, [estimate_noise(noisy[sigma]) / sigma - 1 for sigma in ESTIMATED_SIGMAS]


def photo_figures(findings: list[Findings], sets: dict[str, list[int]]) -> Figures:
    for folder, members in sets.items():
        scores = np.array([findings[index].against_itself for index in members])
        label = f"Clean {folder} against itself: pictures under {HARMLESS_DB} dB, and the worst"
        yield label, f"{np.count_nonzero(scores < HARMLESS_DB)}, {scores.min():.1f}"
    worst = max(each.mean_shift for each in findings)
    yield "Largest shift of a channel's mean, levels", f"{worst:.2f}"
    losses = np.mean([each.border_losses for each in findings], axis=0)
    for band, loss in zip(BANDS, losses, strict=True):
        yield f"{band}: loss from being at the border, dB", f"{loss:.2f}"
    ratios = [each.roughness for each in findings]
    label = "Strength 2: roughness over that at 1, mean and largest"
    yield label, f"{np.mean(ratios):.2f}, {max(ratios):.2f}"
    gains = np.array([each.grain_gain for each in findings])
    label = f"Grain with no colour, sigma {GRAIN_SIGMA}: mean and least gain, dB"
    yield label, f"{gains.mean():.1f}, {gains.min():.1f}"
    by_sigma = np.transpose([each.non_blind_gains for each in findings])
    for sigma, gains in zip(GIVEN_SIGMAS, by_sigma, strict=True):
        label = f"Given sigma {sigma}: mean and least gain over blind, dB"
        yield label, f"{gains.mean():+.2f}, {gains.min():+.2f}"


def estimate_rows(errors: np.ndarray, sets: dict[str, list[int]]) -> Iterator[list[str]]:
    for folder, members in sets.items():
        cells = (
            f"{np.count_nonzero(np.abs(column) > ESTIMATE_TOLERANCE)}, {max(column, key=abs):+.1%}"
            for column in errors[members].T
        )
        yield [f"{folder}, {len(members)} pictures", *cells]


def print_columns(title: str, corner: str, columns: dict[str, dict[str, str]]) -> None:
    labels = next(iter(columns.values()))
    rows = ((label, *(column[label] for column in columns.values())) for label in labels)
    print_table(title, (corner, *columns), rows)


def take(denoise: Denoise, measure: Callable[[Denoise], Figures]) -> list[tuple[str, str]]:
    return list(measure(denoise))


def print_hard(title: str, tiers: dict[str, Denoise], data: Path, pool: Executor) -> None:
    if not (data / "eval" / "hard").is_dir():
        print(f"\nThe hard pictures are left out: {data} has no eval/hard (see --data).")
        return
    columns = pool.map(
        partial(take, measure=partial(hard_table.figures, data=data)), tiers.values()
    )
    print_columns(title, "Hard picture", dict(zip(tiers, map(dict, columns), strict=True)))


def print_made(title: str, tiers: dict[str, Denoise], pool: Executor) -> None:
    started = {
        name: pool.map(partial(take, run), made_scenes.MEASURES) for name, run in tiers.items()
    }
    columns = {name: dict(row for part in parts for row in part) for name, parts in started.items()}
    print_columns(title, "Made picture", columns)


def print_photos(
    title: str, tiers: dict[str, Denoise], folders: list[Path], pool: Executor
) -> None:
    photos = {
        folder / name: clean
        for folder in folders
        for name, clean in pictures.load(folder).items()
        if min(clean.shape[:2]) > 3 * CUT
    }
    if not photos:
        raise SystemExit(f"there is no clean photo of more than {3 * CUT} pixels a side")
    sets: dict[str, list[int]] = {}
    for index, path in enumerate(photos):
        sets.setdefault(path.parent.name, []).append(index)
    results = list(
        pool.map(partial(examine, [*tiers.values()]), range(len(photos)), photos.values())
    )
    by_tier = {name: [found[index] for found, _ in results] for index, name in enumerate(tiers)}

    print_columns(
        title, "Photos", {name: dict(photo_figures(found, sets)) for name, found in by_tier.items()}
    )
    print_table(
        f"`estimate_noise`: pictures off by over {ESTIMATE_TOLERANCE:.0%}, and the worst error",
        ("Estimated on", *(f"sigma {sigma}" for sigma in ESTIMATED_SIGMAS)),
        estimate_rows(np.array([errors for _, errors in results]), sets),
    )
    print(f"\nClean pictures under {HARMLESS_DB} dB\n")
    for name, found in by_tier.items():
        harmed = [
            f"{path.parent.name}/{path.name} {each.against_itself:.1f}"
            for path, each in zip(photos, found, strict=True)
            if each.against_itself < HARMLESS_DB
        ]
        print(f"- {name}: {', '.join(harmed) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="?", type=Path)
    parser.add_argument("--quality", nargs="+", choices=QUALITIES, default=QUALITIES)
    parser.add_argument("--weights", type=Path, metavar="FILE", help="in place of the tiers")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder that holds eval/hard")
    parser.add_argument("--only", choices=("hard", "made"), help="leave out the other table")
    parser.add_argument("--precision", choices=PRECISIONS, default=PRECISIONS[0])
    workers.add_options(parser)
    options = parser.parse_args()
    settings = {name: {"quality": name} for name in options.quality}
    if options.weights:
        settings = {options.weights.name: {"weights": options.weights}}
    tiers = {
        f"`{name}`": hard_cases.restorer(options.device, precision=options.precision, **each)
        for name, each in settings.items()
    }
    title = f"On {backends.get(options.device).description}"
    with workers.start(options.workers, tiers.values()) as pool:
        if options.only != "made":
            print_hard(title, tiers, options.data, pool)
        if options.only != "hard":
            print_made(title, tiers, pool)
        if options.sets:
            folders = [
                path
                for path in pictures.folders_in(options.sets)
                if any(path.glob("*.png")) and not pictures.has_real_noise(path)
            ]
            print_photos(title, tiers, folders, pool)


if __name__ == "__main__":
    main()
