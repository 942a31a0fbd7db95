"""Jobs on a dask.distributed cluster whose workers see the same files at the same paths."""

import functools
import importlib.util
import logging
import pickle
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

from denoise.batch.devices import Devices
from denoise.batch.job import FileOptions, Job, Outcome
from denoise.batch.plan import replaces_its_input
from denoise.batch.work import Worker, describe_failure
from denoise.errors import DenoiseError, DenoiseWarning, InputError
from denoise.filters import Filter

_CONNECT_SECONDS = 10
_choosing_worker = threading.Lock()


def run(
    jobs: Sequence[Job],
    filters: Sequence[Filter],
    device: str,
    options: FileOptions,
    scheduler: str,
    finished: Callable[[Outcome], None],
) -> None:
    """Do the jobs, a task each. The scheduler gives a dead worker's tasks to the others."""
    if importlib.util.find_spec("distributed") is None:
        raise InputError("--scheduler needs: pip install 'dask[distributed]' (the 'dask' extra)")
    for job in jobs:
        if job.source is None or job.target is None:
            raise InputError("--scheduler works on files, not on '-'")
        if replaces_its_input(job):
            # A task whose worker dies runs again, and would denoise its own result.
            raise InputError(f"{job.name}: --scheduler cannot replace its inputs")

    from distributed import Client, as_completed

    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DenoiseError(f"{scheduler}: cannot reach a Dask scheduler: {error}") from error
    with client:
        if not client.nthreads():
            warnings.warn(f"{scheduler} has no workers yet; waiting", DenoiseWarning, stacklevel=1)
        setup = pickle.dumps((client.id, filters, device, options))
        futures = client.map(_process, [_absolute(job) for job in jobs], setup=setup, pure=False)
        waiting = dict(zip(futures, jobs, strict=True))
        for future in as_completed(futures, loop=client.loop):
            job = waiting[future]
            try:
                outcome = replace(future.result(), job=job)
            except Exception as error:  # its workers kept dying, or have no such device
                outcome = Outcome(job, "failed", describe_failure(job, error))
            finished(outcome)


def _absolute(job: Job) -> Job:
    """Workers have their own working directories."""
    paths = {name: getattr(job, name) for name in ("source", "target", "reference", "sheet")}
    return replace(job, **{name: path and path.absolute() for name, path in paths.items()})


def _process(job: Job, setup: bytes) -> Outcome:
    with _choosing_worker:
        worker = _worker(setup)
    return worker.process(job)


@functools.lru_cache(maxsize=4)
def _worker(setup: bytes) -> Worker:
    """Kept for one run, so that the next does not inherit a failure to start."""
    _run, filters, device, options = pickle.loads(setup)
    return Worker(Devices(filters, device, logging.getLogger("denoise").warning), options)
