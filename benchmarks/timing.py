"""The one way in which GPU work is timed, ours and the peers' alike."""

import statistics
import time
from collections.abc import Callable
from itertools import pairwise

import cupy

Work = Callable[[], object]
WARM_SECONDS, TIMED_SECONDS, MOST_RUNS = 0.05, 0.15, 200


def _warm_up(work: Work) -> int:
    """Runs the work until the card is warm, and returns how many runs to time."""
    for _ in range(3):
        work()
    cupy.cuda.Device().synchronize()
    start, runs = time.perf_counter(), 0
    while time.perf_counter() - start < WARM_SECONDS:
        work()
        cupy.cuda.Device().synchronize()
        runs += 1
    return max(5, min(MOST_RUNS, round(runs * TIMED_SECONDS / WARM_SECONDS)))


def gpu_ms(work: Work) -> float:
    """The median time between CUDA events, over runs queued back to back on the default stream."""
    events = [cupy.cuda.Event() for _ in range(_warm_up(work) + 1)]
    work()
    for event in events:
        event.record()
        work()
    cupy.cuda.Device().synchronize()
    return statistics.median(cupy.cuda.get_elapsed_time(*pair) for pair in pairwise(events))


def wall_ms(work: Work) -> float:
    """The median time from a call to its result, Python included."""
    times = []
    for _ in range(_warm_up(work)):
        start = time.perf_counter()
        work()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)
