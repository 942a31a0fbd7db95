"""Clips and stacks: what neighbouring frames gain, what they could spoil, and what they cost.

python -m benchmarks.frames [quality] [cases] [peers] [speed]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import tifffile

from benchmarks import frame_cases as cases
from benchmarks.frame_cases import SIGMA, Restore
from benchmarks.frame_peers import PEERS, Settings, run_peer, tuned
from benchmarks.hard_cases import DATA, TWO_PHOTON_PEAK
from benchmarks.pictures import HEIGHT, WIDTH, Pair, folders_in, load, repeated_sample, with_noise
from benchmarks.tables import print_table
from benchmarks.timing import Work, gpu_ms, host_ms
from denoise import Pipeline, backends, filters
from denoise.graph import Tile
from denoise.graph.encoding import Settings as NetworkSettings
from denoise.graph.levels import BYTE_LEVELS
from denoise.graph.measurements import Measurements
from denoise.graph.merging import MOST_RADIUS, Neighbours
from denoise.graph.motion import BuildPyramid, EstimateMotion
from denoise.metrics import psnr
from denoise.models import shipped
from denoise.pipeline.neighbours import run

PARTS = ("quality", "cases", "peers", "speed")
Clips = dict[str, Pair]
Tiers = dict[str, tuple[Restore, Restore]]  # with neighbours, and with each frame alone


def load_clip(folder: Path) -> np.ndarray:
    return np.stack(list(load(folder).values()))


def scores(results: np.ndarray, clean: np.ndarray) -> np.ndarray:
    return np.array([psnr(*pair, 255) for pair in zip(clean, results, strict=True)])


def each_alone(pipeline: Pipeline, clip: np.ndarray) -> np.ndarray:
    return np.stack([pipeline(frame) for frame in clip])


def quality(tiers: Tiers, clips: Clips) -> Iterator[list[str]]:
    for tier, restores in tiers.items():
        together, alone = (
            np.array([scores(restore(noisy), clean) for noisy, clean in clips.values()])
            for restore in restores
        )
        gains = together - alone
        figures = alone.mean(), together.mean(), gains.mean(), gains.mean(1).min(), gains.min()
        yield [f"`{tier}`", *(f"{figure:.2f}" for figure in figures)]


def harm(restore: Restore, alone: Restore, clips: Clips, data: Path) -> dict[str, str]:
    cleans = [clean[:4, 112:368, 300:556] for _, clean in clips.values()]
    pictures, found = [clean[0] for clean in cleans[::2]], {}
    leaks = map(partial(cases.leak_across_cut, restore), cleans[::2], cleans[1::2])
    found["Leak across a cut, worst of 4"] = f"{max(map(abs, leaks)):.1%}"
    for contrast in 60, 120:
        kept, ghosts = zip(
            *(cases.fast_object(restore, p, contrast) for p in pictures), strict=True
        )
        found[f"Fast object of contrast {contrast}: kept"] = f"{np.mean(kept):.0%}"
        found[f"Fast object of contrast {contrast}: worst ghost"] = f"{max(ghosts):.1%}"
    for width in 1, 1.5, 2, 3:
        height = np.mean([cases.flash_height(restore, each, width) for each in pictures])
        found[f"Flash of width {width}: height kept"] = f"{height:.1%}"
    height = np.mean([cases.flash_height(restore, each, 1, in_colour=True) for each in pictures])
    found["Flash of width 1, in colour: height kept"] = f"{height:.1%}"
    stills = {
        "still scene": with_noise(cases.still(pictures[0]), SIGMA),
        "real dark clip": load_clip(data / "photos/low_light_clip"),
    }
    for name, clip in stills.items():
        ratio = cases.flicker(restore(clip)) / cases.flicker(alone(clip))
        found[f"Flicker left, {name}"] = f"{ratio:.0%}"
    stack = tifffile.imread(data / "eval/hard/two_photon.tif")
    unseen = np.delete(stack, range(7, 14), axis=0).mean(axis=0)
    found["Two-photon frame, dB"] = f"{psnr(unseen, restore(stack[7:14])[3], TWO_PHOTON_PEAK):.2f}"
    return found


def peers(clips: Clips) -> Iterator[list[str]]:
    """Each is tuned on the answers: on the middle of every clip."""
    middles = [Pair(*(x[3:8, 176:304, 363:491] for x in pair)) for pair in clips.values()]

    def score(name: str, pairs: list[Pair], settings: Settings) -> float:
        return float(np.mean([scores(run_peer(name, settings, x), clean) for x, clean in pairs]))

    for name in PEERS:
        settings = tuned(name, partial(score, name, middles))
        shown = ", ".join(f"{key} {value}" for key, value in settings.items())
        yield [f"`{name}`", f"{score(name, list(clips.values()), settings):.2f}", shown]


def panning_clip(height: int, width: int) -> list[np.ndarray]:
    scene, count = repeated_sample("coffee_clean", height + 32, width + 64), 2 * MOST_RADIUS + 1
    return [with_noise(scene[2 * t :, 5 * t :][:height, :width], SIGMA, t) for t in range(count)]


def gpu_times(tier: str, clip: list[np.ndarray]) -> dict[str, float]:
    backend, pipeline = backends.get("cuda"), Pipeline([filters.Neural(tier)], "cuda")
    frame, *others = frames = [backend.xp.asarray(each) for each in clip]
    own, *pyramids = (run(backend, BuildPyramid(), each)[0] for each in frames)
    merges = shipped(f"frames_{tier}").merges
    radius = max(merge.furthest for merge in merges)
    estimate = partial(run, backend, EstimateMotion(), own, pyramids[: 2 * radius])
    offsets = tuple(n for n in range(-radius, radius + 1) if n)
    neighbours = Neighbours(offsets, tuple(others[: 2 * radius]), estimate()[0])
    rest = NetworkSettings(BYTE_LEVELS), backend.send(Measurements()), Tile.whole(*frame.shape[:2])

    def stream(dtype: type) -> Work:
        return pipeline.stream(cycle([each.astype(dtype) for each in frames])).__next__

    works: dict[str, Work] = {
        "`stream`, uint8": stream(np.uint8),
        "Its pyramid": partial(run, backend, BuildPyramid(), frame),
        "Its motion": estimate,
        "Its warping and merging": lambda: [
            run(backend, m, frame, neighbours, *rest) for m in merges
        ],
        "A frame alone, uint8": partial(pipeline, frame),
        "`stream`, float32": stream(np.float32),
    }
    return {name: gpu_ms(work, 0.3) for name, work in works.items()}


def print_by_tier(title: str, corner: str, found: dict[str, dict[str, str]]) -> None:
    names = next(iter(found.values()))
    rows = ([name, *(column[name] for column in found.values())] for name in names)
    print_table(title, [corner, *(f"`{tier}`" for tier in found)], rows)


def print_speed(tiers: Tiers, device: str) -> None:
    if (backend := backends.get(device)).name.startswith("cuda"):
        clip = panning_clip(HEIGHT, WIDTH)
        times = {t: {k: f"{ms:.2f}" for k, ms in gpu_times(t, clip).items()} for t in tiers}
        print_by_tier(backend.description, "4K frame, ms", times)
        return
    stack = np.stack(panning_clip(720, 1280) * 2)
    rows = (
        [f"`{tier}`", *(f"{host_ms(partial(f, stack), 0) / len(stack):.0f}" for f in restores)]
        for tier, restores in tiers.items()
    )
    print_table(backend.description, ["720p frame, ms", "with neighbours", "alone"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tiers", nargs="+", default=["fast", "balanced"])
    parser.add_argument(
        "--weights", type=Path, help="a frame model to score in place of the tier's"
    )
    options = parser.parse_args()
    cleans = {each.name: load_clip(each) for each in folders_in(options.data / "eval/clips")}
    clips = {
        name: Pair(with_noise(clean, SIGMA, seed), clean)
        for seed, (name, clean) in enumerate(cleans.items())
    }
    tiers: Tiers = {}
    for tier in options.tiers:
        together = Pipeline([filters.Neural(tier, weights=options.weights)], options.device)
        alone = Pipeline([filters.Neural(tier)], options.device)
        tiers[tier] = partial(together, time_axis=0), partial(each_alone, alone)

    if "quality" in options.parts:
        headings = ["Clips, dB", "alone", "with neighbours", "gain", "worst clip", "worst frame"]
        print_table(f"Sigma {SIGMA}", headings, quality(tiers, clips))
    if "cases" in options.parts:
        found = {tier: harm(*restores, clips, options.data) for tier, restores in tiers.items()}
        print_by_tier("What neighbours could spoil", "Case", found)
    if "peers" in options.parts:
        print_table(f"FFmpeg at sigma {SIGMA}", ["Filter", "dB", "settings"], peers(clips))
    if "speed" in options.parts:
        print_speed(tiers, options.device)


if __name__ == "__main__":
    main()
