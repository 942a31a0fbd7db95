"""PSNR and SSIM on a folder of test sets, beside OpenCV and scikit-image.

    python -m benchmarks.quality SETS [--copy-peers docs/quality.md]

Each folder in SETS holds pairs named `*_noisy.*` and `*_clean.*`, or clean 8-bit pictures, to which
Gaussian noise is added: unclipped, as papers do, and also clipped and rounded, as a PNG holds it.
Results are rounded to 8 bits. Our tiers are told nothing.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import pictures, workers
from benchmarks.classical_peers import PEERS, Peer
from benchmarks.pictures import Pair
from benchmarks.tables import print_table, read_table
from denoise import backends, denoise
from denoise.filters.neural import PRECISIONS, QUALITIES
from denoise.metrics import psnr, ssim

REAL_NOISE, GAUSSIAN_NOISE = "Real noise", "Set, sigma, input"  # the tables' first headings

Method = Callable[[Pair], np.ndarray]
Trials = Iterator[tuple[str, list[Pair]]]


def real_trials(folders: list[Path]) -> Trials:
    for folder in filter(pictures.has_real_noise, folders):
        yield folder.name, pictures.real_pairs(folder)


def gaussian_trials(folders: list[Path], sigmas: list[int]) -> Trials:
    for folder in folders:
        if not pictures.has_real_noise(folder):
            noisy = pictures.gaussian_pairs(pictures.load(folder).values(), sigmas)
            for sigma, pairs in zip(sigmas, noisy, strict=True):
                yield f"{folder.name}, {sigma}, unclipped", pairs
                yield f"{folder.name}, {sigma}, 8-bit", [pair.as_bytes() for pair in pairs]


def blind(denoise: Callable[[np.ndarray], np.ndarray], pair: Pair) -> np.ndarray:
    return denoise(pair.noisy)


def measure(methods: list[Method], pair: Pair) -> list[tuple[float, float]]:
    results = (pictures.to_bytes(method(pair)) for method in methods)
    return [(psnr(pair.clean, result), ssim(pair.clean, result)) for result in results]


def score(methods: list[Method], pairs: list[Pair], pool: Executor) -> list[str]:
    """A cell for each method."""
    means = np.mean(list(pool.map(partial(measure, methods), pairs)), axis=0)
    return [f"{decibels:.2f} / {similarity:.3f}" for decibels, similarity in means]


def peer_cell(peer: Peer, pairs: list[Pair], pool: Executor) -> str:
    if pairs[0].noisy.dtype != np.uint8 and not peer.takes_floats:
        return "8-bit only"
    return score([partial(peer.run, peer.tune(pairs, pool))], pairs, pool)[0]


def main() -> None:
    methods = [*QUALITIES, *PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--sigmas", nargs="+", type=int, default=[15, 25, 50])
    parser.add_argument("--precision", choices=PRECISIONS, default=PRECISIONS[0])
    workers.add_options(parser)
    parser.add_argument(
        "--copy-peers",
        type=Path,
        metavar="PAGE",
        help="take the peers' cells, which need minutes, from this page's tables where it has them",
    )
    options = parser.parse_args()
    folders = pictures.folders_in(options.sets)
    tiers = {
        f"`{name}`": partial(
            denoise, quality=name, device=options.device, precision=options.precision
        )
        for name in QUALITIES
        if name in options.methods
    }
    peers = {name: peer for name, peer in PEERS.items() if name in options.methods}

    def rows(corner: str, trials: Trials) -> Iterator[list[str]]:
        known = read_table(options.copy_peers, corner) if options.copy_peers else {}
        for label, pairs in trials:
            cells = score([partial(blind, tier) for tier in tiers.values()], pairs, pool)
            for name, peer in peers.items():
                cells.append(known.get(label, {}).get(name) or peer_cell(peer, pairs, pool))
            yield [label, *cells]

    title = f"PSNR in dB / SSIM, on {backends.get(options.device).description}"
    with workers.start(options.workers, tiers.values()) as pool:
        for corner, trials in (
            (REAL_NOISE, real_trials(folders)),
            (GAUSSIAN_NOISE, gaussian_trials(folders, options.sigmas)),
        ):
            print_table(title, (corner, *tiers, *peers), rows(corner, trials))


if __name__ == "__main__":
    main()
