"""This checkout's times beside another's, in turns: `python -m benchmarks.regression CHECKOUT`."""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.tables import print_table

HERE = Path(__file__).resolve().parents[1]
# It runs in each checkout, so it uses only what every release has.
FRAME_TIMES = """
import json, cupy
from benchmarks.pictures import noisy_frame
from benchmarks.timing import gpu_ms
from denoise import Pipeline, filters
frame = cupy.asarray(noisy_frame())
tiers = {tier: Pipeline([filters.Neural(tier)]) for tier in ("fast", "balanced", "best")}
print(json.dumps({f"4K, `{tier}`": gpu_ms(lambda: run(frame)) for tier, run in tiers.items()}))
"""


def run_python(checkout: Path, *arguments: str) -> tuple[str, float]:
    """What it printed, and the milliseconds from start to exit."""
    paths = os.pathsep.join([str(checkout), *filter(None, [os.environ.get("PYTHONPATH")])])
    started, environment = time.perf_counter(), os.environ | {"PYTHONPATH": paths}
    printed = subprocess.check_output([sys.executable, *arguments], cwd=checkout, env=environment)
    return printed.decode(), 1000 * (time.perf_counter() - started)


def times_of(checkout: Path, scratch: str) -> dict[str, float]:
    times: dict[str, float] = json.loads(run_python(checkout, "-c", FRAME_TIMES)[0])
    commands = {
        "`--help`": ["--help"],
        "A small PNG": ["samples/coffee_noisy.png", f"{scratch}/a.png"],
    }
    for name, arguments in commands.items():
        times[name] = min(run_python(checkout, "cli.py", *arguments)[1] for _ in range(2))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checkouts = options.checkout.resolve(), HERE
        for each in checkouts:  # an installed package has its bytecode
            compileall.compile_dir(each / "denoise", quiet=1)
        rounds = [[times_of(each, scratch) for each in checkouts] for _ in range(options.rounds)]
    rows = []
    for name in rounds[0][0]:
        other, own = (median(each[index][name] for each in rounds) for index in (0, 1))
        rows.append([name, f"{other:.4g}", f"{own:.4g}", f"{100 * (own / other - 1):+.1f}"])
    print_table("Medians of the rounds", ["ms", "the other", "this one", "change, %"], rows)


if __name__ == "__main__":
    main()
