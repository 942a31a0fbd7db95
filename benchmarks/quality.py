"""PSNR and SSIM on a folder of test sets, beside OpenCV and scikit-image.

    python -m benchmarks.quality SETS [--methods fast balanced best opencv scikit-image]

Each folder in SETS holds pairs named `*_noisy.*` and `*_clean.*`, or clean 8-bit pictures, to which
Gaussian noise is added: unclipped, as papers do, and also clipped and rounded, as a PNG holds it.
Results are rounded to 8 bits. Our tiers are told nothing, except in the rows that say so.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from denoise import backends, denoise, read
from denoise.filters.neural import QUALITIES
from denoise.metrics import psnr, ssim

TOLD_SIGMA = 25
EXACT_DB = 70  # stands in for an unchanged picture's infinite PSNR
# A peer's strength, in multiples of the true noise level, and its patch size. The best is used.
PEER_SETTINGS = list(product((0.3, 0.45, 0.6, 0.75, 0.9, 1.1, 1.4, 1.8, 2.4), (3, 5, 7)))
TUNING_PICTURES, TUNING_SIDE = 8, 144


@dataclass(frozen=True)
class Trial:
    name: str
    pairs: list[tuple[np.ndarray, np.ndarray]]  # noisy and clean
    sigma: float | None = None  # what our tiers are told
    for_peers: bool = True


def to_bytes(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.uint8 else np.rint(values).clip(0, 255).astype(np.uint8)


def trials(folder: Path, sigmas: list[int]) -> Iterator[Trial]:
    pictures = {path.stem: to_bytes(read(path).pixels) for path in sorted(folder.iterdir())}
    if names := [stem.removesuffix("_noisy") for stem in pictures if stem.endswith("_noisy")]:
        yield Trial(folder.name, [(pictures[f"{n}_noisy"], pictures[f"{n}_clean"]) for n in names])
        return
    rng = np.random.default_rng(0)
    noises = [(rng.standard_normal(clean.shape, np.float32), clean) for clean in pictures.values()]
    for sigma in sigmas:
        pairs = [(clean + sigma * noise, clean) for noise, clean in noises]
        yield Trial(f"{folder.name}, σ {sigma}, unclipped", pairs, for_peers=False)
        pairs = [(to_bytes(noisy), clean) for noisy, clean in pairs]
        yield Trial(f"{folder.name}, σ {sigma}, 8-bit", pairs)
        if sigma == TOLD_SIGMA:
            yield Trial(f"{folder.name}, σ {sigma}, 8-bit, told", pairs, sigma, for_peers=False)
    yield Trial(
        f"{folder.name}, no noise", [(clean, clean) for _, clean in noises], for_peers=False
    )


def opencv(noisy: np.ndarray, h: float, level: float, patch: int) -> np.ndarray:
    import cv2

    if noisy.ndim == 2:
        return cv2.fastNlMeansDenoising(noisy, None, h, patch)
    # It works in Lab, where brightness has about half of the noise and colour can take more.
    bgr = cv2.fastNlMeansDenoisingColored(noisy[..., ::-1].copy(), None, 0.6 * h, h, patch)
    return bgr[..., ::-1]


def scikit_image(noisy: np.ndarray, h: float, level: float, patch: int) -> np.ndarray:
    from skimage.restoration import denoise_nl_means

    axis = -1 if noisy.ndim == 3 else None
    return denoise_nl_means(noisy, patch, 6, h, sigma=level, channel_axis=axis, preserve_range=True)


PEERS = {"opencv": opencv, "scikit-image": scikit_image}
Peer = Callable[[np.ndarray, float, float, int], np.ndarray]


def run_peer(peer: Peer, trial: Trial, pool: ThreadPoolExecutor) -> list[np.ndarray]:
    """The peer is given each picture's true noise level, and is tuned on the answers."""

    def run(setting: tuple[float, int], pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        (strength, patch), (noisy, clean) = setting, pair
        level = float(np.std(noisy.astype(np.float32) - clean))
        return to_bytes(peer(noisy, strength * level, level, patch))

    def middle(picture: np.ndarray) -> np.ndarray:
        top, left = (max(0, side - TUNING_SIDE) // 2 for side in picture.shape[:2])
        return picture[top : top + TUNING_SIDE, left : left + TUNING_SIDE].copy()

    spread = trial.pairs[:: max(1, len(trial.pairs) // TUNING_PICTURES)]
    crops = [(middle(noisy), middle(clean)) for noisy, clean in spread]

    def merit(setting: tuple[float, int]) -> float:
        return sum(psnr(pair[1], run(setting, pair)) for pair in crops)

    _, best = max(zip(pool.map(merit, PEER_SETTINGS), PEER_SETTINGS, strict=True))
    return list(pool.map(partial(run, best), trial.pairs))


def score(method: str, trial: Trial, device: str, pool: ThreadPoolExecutor) -> str:
    if method in QUALITIES:
        results = [
            denoise(noisy, method, sigma=trial.sigma, device=device) for noisy, _ in trial.pairs
        ]
    elif trial.for_peers:
        results = run_peer(PEERS[method], trial, pool)
    else:
        return ""
    cleans, results = [clean for _, clean in trial.pairs], list(pool.map(to_bytes, results))
    decibels = np.minimum(list(pool.map(psnr, cleans, results)), EXACT_DB)
    if trial.pairs[0][0] is trial.pairs[0][1]:
        return f"worst {decibels.min():.1f}, {(decibels < 45).sum()} under 45"
    return f"{decibels.mean():.2f} / {np.mean(list(pool.map(ssim, cleans, results))):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument(
        "--methods", nargs="+", choices=[*QUALITIES, *PEERS], default=[*QUALITIES, *PEERS]
    )
    parser.add_argument("--sigmas", nargs="+", type=int, default=[15, 25, 50])
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    folders = sorted(path for path in options.sets.iterdir() if path.is_dir())
    with ThreadPoolExecutor(backends.cpu_count()) as pool:
        print_table(
            f"PSNR in dB / SSIM, on {backends.get(options.device).description}",
            ("set", *options.methods),
            (
                (
                    trial.name,
                    *(score(name, trial, options.device, pool) for name in options.methods),
                )
                for folder in folders
                for trial in trials(folder, options.sigmas)
            ),
        )


if __name__ == "__main__":
    main()
