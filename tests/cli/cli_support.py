"""Running the command, in this process or its own, and tiny pictures to run it on."""

import io
import json
import os
import signal
import subprocess
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from denoise import write
from denoise.cli import main

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, str(ROOT / "cli.py"), "--device", "cpu"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits or links")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def records(self):
        """The --json lines, by their input's file name."""
        records = [json.loads(line) for line in self.out.splitlines()]
        by_name = {Path(record["input"]).name: record for record in records}
        assert len(by_name) == len(records)
        return by_name

    def only_error(self):
        """The one line of a run that failed."""
        assert self.status != 0
        (line,) = self.err.splitlines()
        assert line.startswith("denoise: error: ")
        return line


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with (
            warnings.catch_warnings(),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main(["--device", "cpu", *map(str, arguments)])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return Result(ended.value.code, out.getvalue(), err.getvalue())


def run_process(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=120, **options)


def noisy(shape=(24, 32, 3), dtype=np.uint8, seed=0):
    white = np.iinfo(dtype).max if np.dtype(dtype).kind == "u" else 1
    ramp = np.linspace(0.3, 0.7, np.prod(shape)).reshape(shape)
    return (white * (ramp + np.random.default_rng(seed).normal(0, 0.04, shape))).astype(dtype)


def save(path, pixels=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write(path, noisy() if pixels is None else pixels)
    return path


def tree(folder):
    """Every file under the folder, hidden ones included, with its content."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
