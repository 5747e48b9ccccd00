"""Runs jobs in waves of processes, which prepare side by side and then measure one by one.

XLA has measured up to 1.7 times slower where the two phases were mixed.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from benchmarks.timing import Row

# A job prepares, yields None, and then measures and yields its rows.
Steps = Iterator[Row | None]
Job = tuple[Callable[..., Steps], tuple[Any, ...]]

_AT_ONCE = (os.cpu_count() or 1) + 6  # Some only wait for another's files.


def run(jobs: Sequence[Job], patience: float) -> list[Row]:
    """The rows, in the order of the jobs. What is not prepared in `patience` seconds is left out.

    A job may wait for files that an earlier one makes as it prepares.
    """
    deadline = time.monotonic() + patience
    waves = (jobs[start : start + _AT_ONCE] for start in range(0, len(jobs), _AT_ONCE))
    return [row for wave in waves for row in _run_wave(wave, deadline)]


def wait_for(path: Path) -> None:
    """For a job that needs what another makes."""
    while not path.exists():
        time.sleep(0.2)


def _run_wave(jobs: Sequence[Job], deadline: float) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_started(job)) for job in jobs]
        for process, pipe in workers:
            if not pipe.poll(max(deadline - time.monotonic(), 0)):
                _end(process)
        for (function, arguments), (_, pipe) in zip(jobs, workers, strict=True):
            try:
                pipe.recv()
                pipe.send("measure")
                rows = pipe.recv()
            except (EOFError, OSError):
                print(f"No result from {function.__name__}{arguments}.", file=sys.stderr)
                continue
            print(*rows, sep="\n", flush=True)
            yield from rows


@contextlib.contextmanager
def _started(job: Job) -> Iterator[tuple[BaseProcess, Connection]]:
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    process = context.Process(target=_work, args=(job, far_end))
    process.start()
    far_end.close()
    try:
        yield process, pipe
    finally:
        _end(process)


def _end(process: BaseProcess) -> None:
    """Its children too. A process that is still starting has no group yet."""
    process.kill()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.join()


def _work(job: Job, pipe: Connection) -> None:
    os.setpgrp()
    steps = job[0](*job[1])
    next(steps)
    pipe.send("ready")
    pipe.recv()
    pipe.send(list(steps))
    pipe.poll(None)  # Its exit would disturb the next measurement.
