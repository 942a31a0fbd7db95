"""The command line: `python -m training.sparse PHOTOS... --out FOLDER`."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

import torch

from training import score
from training.command import Runs, make_parser, run_trials
from training.dataset import load_dataset
from training.sparse.trainer import SparseRecipe, SparseTrainer


def _prepare(options: argparse.Namespace, device: torch.device) -> Runs:
    dataset = load_dataset(options.photos, device, textures=options.textures)
    test_sets = {folder.name: score.load_test_set(folder, device) for folder in options.score}
    return partial(SparseTrainer, dataset), lambda net: score.report(net, test_sets)


def main(arguments: Sequence[str]) -> None:
    purpose = "Make a photo model's sparse weights for mixed precision, as NAME.sparse.safetensors."
    run_trials(make_parser("training.sparse", purpose, SparseRecipe()), arguments, _prepare)


if __name__ == "__main__":
    main(sys.argv[1:])
