"""The command line: `python -m training PHOTOS... --out FOLDER`."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

import torch

from training import score
from training.command import Runs, make_parser, run_trials
from training.dataset import load_dataset
from training.recipe import Recipe
from training.trainer import Trainer


def prepare(trainer: type[Trainer], options: argparse.Namespace, device: torch.device) -> Runs:
    dataset = load_dataset(options.photos, device, textures=options.textures)
    test_sets = {folder.name: score.load_test_set(folder, device) for folder in options.score}
    return partial(trainer, dataset), lambda net: score.report(net, test_sets)


def main(arguments: Sequence[str]) -> None:
    purpose = "Train a denoiser on clean photos, with simulated noise."
    run_trials(make_parser("training", purpose, Recipe()), arguments, partial(prepare, Trainer))


if __name__ == "__main__":
    main(sys.argv[1:])
