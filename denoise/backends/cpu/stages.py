"""Runs a list of kernels on every core, with no return to Python between them.

A small network's layer takes about a millisecond on 16 cores. Passing the GIL round, or waking the
threads for each layer, takes longer than that.
"""

import ctypes
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import cache, cached_property
from typing import Any

import numpy as np

from denoise.backends.cpu.jit import Processor, compile_ir, pack
from denoise.backends.threads import pool

# A thread that waits for longer than this, about a millisecond, leaves its core to others.
SPINS, SLEEP_SECONDS = 20_000, 1e-4

# A stage's row of the table, which is as long as two cache lines so that counters share none.
KERNEL, ARGUMENTS, PIECES, TAKEN, DONE, ROW = 0, 1, 2, 3, 4, 16

# Takes pieces from each stage's counter, and then waits until all of them are done. It returns
# false if it tires of waiting. All its state is in the table, so it can simply be called again.
_WORKER = """
define i32 @kernel(ptr %table, i64 %stages, ptr %scratch, i64 %spins) nounwind {{
start:
  br label %stage
stage:
  %index = phi i64 [0, %start], [%following, %next]
  %kernel_at = getelementptr [{ROW} x i64], ptr %table, i64 %index, i64 {KERNEL}
  %arguments_at = getelementptr [{ROW} x i64], ptr %table, i64 %index, i64 {ARGUMENTS}
  %pieces_at = getelementptr [{ROW} x i64], ptr %table, i64 %index, i64 {PIECES}
  %taken_at = getelementptr [{ROW} x i64], ptr %table, i64 %index, i64 {TAKEN}
  %done_at = getelementptr [{ROW} x i64], ptr %table, i64 %index, i64 {DONE}
  br label %take
take:
  %piece = atomicrmw add ptr %taken_at, i64 1 monotonic
  %pieces = load atomic i64, ptr %pieces_at monotonic, align 8
  %is_left = icmp slt i64 %piece, %pieces
  br i1 %is_left, label %work, label %wait
work:
  %kernel = load ptr, ptr %kernel_at
  %arguments = load ptr, ptr %arguments_at
  call void %kernel(ptr %arguments, i64 %piece, ptr %scratch)
  atomicrmw add ptr %done_at, i64 1 release
  br label %take
wait:
  %spun = phi i64 [0, %take], [%more, %spin]
  %done = load atomic i64, ptr %done_at acquire, align 8
  %is_done = icmp sge i64 %done, %pieces
  br i1 %is_done, label %next, label %spin
spin:
  {pause}
  %more = add i64 %spun, 1
  %is_patient = icmp slt i64 %more, %spins
  br i1 %is_patient, label %wait, label %tired
next:
  %following = add i64 %index, 1
  %goes_on = icmp slt i64 %following, %stages
  br i1 %goes_on, label %stage, label %finished
tired:
  ret i32 0
finished:
  ret i32 1
}}
"""


class Stage:
    """A kernel from `jit.build`, to be called for each piece, with `scratch` floats of its own."""

    def __init__(self, kernel: int, arguments: Any, pieces: int, scratch: int = 0) -> None:
        self.kernel, self.arguments, self.pieces, self.scratch = kernel, arguments, pieces, scratch
        self._table = pack(arguments)

    @cached_property
    def row(self) -> tuple[int, int, int]:
        return self.kernel, self._table.ctypes.data, self.pieces


def run_stages(stages: Sequence[Stage], scratch: np.ndarray) -> None:
    """One after another, on a thread for each row of `scratch`."""
    assert all(stage.scratch <= scratch.shape[1] for stage in stages)
    table, worker = np.zeros((len(stages), ROW), np.int64), _worker()
    table[:, :TAKEN] = [stage.row for stage in stages]

    def work(own: np.ndarray, _kept_alive: object = stages) -> None:
        while not worker(table.ctypes.data, len(table), own.ctypes.data, SPINS):
            time.sleep(SLEEP_SECONDS)

    threads = []
    try:
        for own in scratch[: table[:, PIECES].max()]:
            threads.append(pool().submit(work, own))
        for thread in threads:
            thread.result()
    finally:
        # After Ctrl-C, the threads must stop before their memory is used again.
        for row in reversed(table):
            row[PIECES] = 0
        wait(threads)


@cache
def _worker() -> Callable[..., int]:
    """It releases the GIL."""
    processor = Processor.here()
    pause = "call void @llvm.x86.sse2.pause()" if "+sse2" in processor.features else ""
    columns = {"KERNEL": KERNEL, "ARGUMENTS": ARGUMENTS, "PIECES": PIECES, "TAKEN": TAKEN}
    text = _WORKER.format(**columns, DONE=DONE, ROW=ROW, pause=pause)
    pointer, integer = ctypes.c_void_p, ctypes.c_int64
    function = ctypes.CFUNCTYPE(ctypes.c_int32, pointer, integer, pointer, integer)
    return function(compile_ir(text, processor))
