"""Settings of the whole process, which a command may make and a library must not."""

import atexit
import gc
import os
import signal
import sys
from io import FileIO, TextIOWrapper
from pathlib import Path
from types import FrameType
from typing import Any, TextIO

_collection_is_paused = False


def stop_on_signals() -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) != signal.SIG_IGN:  # as a shell sets it for a background job
            signal.signal(number, _stop)


def _stop(number: int, _frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
    raise SystemExit(128 + number)


def mend_streams() -> None:
    if sys.stderr is None:  # closed by the shell
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name, in a narrow code page
    sys.stdout, sys.stderr = map(_outliving_its_reader, (sys.stdout, sys.stderr))


class _Pipe(FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _outliving_its_reader(stream: TextIO) -> TextIO:
    """The stream, made to drop what nobody reads, so that `| head` does not end a batch."""
    if stream is None or stream not in (sys.__stdout__, sys.__stderr__) or stream.isatty():
        return stream
    pipe = _Pipe(stream.fileno(), "w", closefd=False)
    return TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)


def start_and_end_quickly() -> None:
    """To be called before NumPy is imported."""
    # The CPU back end has threads of its own, and gives each one BLAS thread.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The driver takes time to open and to close each of its usual eight queues to the card.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "2")
    atexit.register(gc.freeze)  # spares the last collections their walk through every module
    # Imports make many objects and next to no garbage, so collections would only take time.
    global _collection_is_paused
    _collection_is_paused = True
    gc.disable()


def bare_paths() -> list[str]:
    """The arguments, if none is a flag. Not on Windows, where Typer expands wildcards."""
    words = sys.argv[1:]
    return words if os.name == "posix" and not any(word.startswith("-") for word in words) else []


def resume_collection() -> None:
    """To be called before the first picture is read."""
    if _collection_is_paused:
        gc.freeze()
        gc.enable()
