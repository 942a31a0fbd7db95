"""The command line: `python -m training.sparse PHOTOS... --out FOLDER`."""

import sys
from collections.abc import Sequence
from functools import partial

from training.__main__ import prepare
from training.command import make_parser, run_trials
from training.sparse.trainer import SparseRecipe, SparseTrainer


def main(arguments: Sequence[str]) -> None:
    purpose = "Make a photo model's sparse weights for mixed precision, as NAME.sparse.safetensors."
    parser = make_parser("training.sparse", purpose, SparseRecipe())
    run_trials(parser, arguments, partial(prepare, SparseTrainer))


if __name__ == "__main__":
    main(sys.argv[1:])
