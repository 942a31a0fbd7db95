"""The command line that every model's training shares."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from training import network
from training.loop import Loop
from training.recipe import Recipe

Scores = dict[str, dict[str, float]]  # by test set, and then by name
# How to start a run with a recipe, and how to score the network that it ends with.
Runs = tuple[Callable[[Any], Loop], Callable[[network.Network], Scores]]


def make_parser(program: str, purpose: str, defaults: Recipe) -> argparse.ArgumentParser:
    settings = " ".join(f"{key}={value}" for key, value in asdict(defaults).items())
    parser = argparse.ArgumentParser(
        prog=f"python -m {program}",
        description=purpose,
        epilog=f"Settings and their defaults: {settings}",
    )
    parser.set_defaults(defaults=defaults)
    add = parser.add_argument
    add("photos", nargs="+", type=Path, help="folders of clean photos")
    add("--textures", nargs="+", default=[], type=Path, metavar="FOLDER", help="clean textures")
    add("--out", type=Path, required=True, help="folder for NAME.safetensors")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="for every run")
    add(
        "--trial",
        nargs="+",
        action="append",
        metavar=("NAME", "KEY=VALUE"),
        help="a run with settings of its own; repeatable. Default: one run, named after its tier",
    )
    add("--score", nargs="+", default=[], type=Path, metavar="FOLDER", help="test sets")
    add("--checkpoints", type=Path, metavar="FOLDER", help="save NAME.pt here, and resume from it")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cuda", "cpu"])
    return parser


def _recipes(options: argparse.Namespace) -> dict[str, Recipe]:
    shared = options.defaults.changed(options.set)
    recipes: dict[str, Recipe] = {}
    for name, *settings in options.trial or [[shared.tier]]:
        if "=" in name or name in recipes:
            raise ValueError(f"each --trial starts with a name of its own, not {name!r}")
        recipe = shared.changed(settings)
        earlier = [(options.out / f"{other}.safetensors").resolve() for other in recipes]
        for weights in filter(None, (recipe.start, recipe.teacher)):
            if not Path(weights).is_file() and Path(weights).resolve() not in earlier:
                raise ValueError(f"{weights}: no such file")
        recipes[name] = recipe
    return recipes


def _lineage(recipe: Recipe, command: str) -> str:
    """`command`, after those that made the weights which it starts from or distils."""
    earlier = [network.training_command(path) for path in (recipe.start, recipe.teacher) if path]
    commands = [part for chain in (*earlier, command) for part in chain.split(" && ") if part]
    return " && ".join(dict.fromkeys(commands))


def run_trials(
    parser: argparse.ArgumentParser,
    arguments: Sequence[str],
    prepare: Callable[[argparse.Namespace, torch.device], Runs],
) -> None:
    """Train, export and score each trial. `prepare` loads the data once for all of them."""
    options, started = parser.parse_args(arguments), time.perf_counter()
    command = f"{parser.prog} {shlex.join(arguments)}"
    try:
        recipes = _recipes(options)
        for folder in filter(None, (options.out, options.checkpoints)):
            folder.mkdir(parents=True, exist_ok=True)
        start, score = prepare(options, torch.device(options.device))
        print(f"data ready in {time.perf_counter() - started:.1f} s", flush=True)
        for name, recipe in recipes.items():
            print(name, flush=True)
            checkpoint = options.checkpoints and options.checkpoints / f"{name}.pt"
            weights = options.out / f"{name}.safetensors"
            net = _train(start(recipe), checkpoint, weights, _lineage(recipe, command))
            for title, scores in score(net).items() if options.score else ():
                figures = ", ".join(f"{key} {value:.2f}" for key, value in scores.items())
                print(f"  {title}: {figures}", flush=True)
            print(f"  done at {time.perf_counter() - started:.1f} s", flush=True)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


def _train(loop: Loop, checkpoint: Path | None, weights: Path, command: str) -> network.Network:
    if checkpoint and checkpoint.exists():
        loop.resume(checkpoint)
        print(f"  resumed at step {loop.steps}", flush=True)
    loop.run(checkpoint)
    loop.export(weights, command)
    return loop.net
