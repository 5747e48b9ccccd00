"""The kinds of traffic that a contender gets, each of which gives a row."""

import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import memory
from benchmarks.jobs import Steps
from benchmarks.timing import Row
from benchmarks.traffic.cases import Call, Case, Cases, Request
from benchmarks.traffic.clients import Log, closed_loop, in_laps, open_loop, submitted

THREADS, MERGED_CLIENTS, LONG_RUN = 8, 64, 100_000
_UNSAMPLED_REQUESTS, _CHECKED_WHOLE = 2000, 32


@dataclass(frozen=True)
class Run:
    root: Path
    seconds: float  # Of one measurement.
    long_seconds: float

    def __str__(self) -> str:
        return self.root.name


class Contender:
    """A way to run a model. It is warm once it is made."""

    def __init__(
        self,
        run: Run,
        cases: Cases,
        label: str,
        call: Call,
        settle: Callable[[], None] = lambda: None,
    ) -> None:
        """`settle` waits for what the contender does in the background."""
        self._run, self._cases, self._label, self._call = run, cases, label, call
        self._settle = settle
        for case in [group[0] for group in cases.by_batch.values()] * 3:
            call(case.request)
        settle()
        gc.collect()
        gc.freeze()  # Or the clients' logs would set off a walk over all of TensorFlow's objects.

    def one_at_a_time(self) -> Iterator[Row]:
        for batch, cases in self._cases.by_batch.items():
            log = closed_loop([self._call], itertools.cycle(cases), self._run.seconds)
            yield self._row(f"batch {batch}", log, cases)

    def from_threads(self, count: int = THREADS, calls: Sequence[Call] = ()) -> Row:
        """At batch 1. `calls` gives each thread a call of its own."""
        calls, cases = calls or [self._call] * count, self._cases.by_batch[1]
        closed_loop(calls, itertools.cycle(cases), self._run.seconds / 5)
        self._settle()
        log = closed_loop(calls, itertools.cycle(cases), self._run.seconds)
        return self._row(f"{len(calls)} threads", log, cases)

    def in_flight(self, submit: Callable[[Request], Future], count: int) -> Row:
        cases, name = self._cases.by_batch[1], self._cases.files.workload.compared
        log = submitted(submit, name, cases, count, self._run.seconds)
        return self._row(f"{count} futures", log, cases)

    def at_rate(self, rate: int, clients: int = THREADS) -> Row:
        cases = self._cases.by_batch[1]
        log = open_loop([self._call] * clients, cases, self._run.seconds, rate)
        return self._row(f"{rate} a second", log, cases)

    def unsampled(self) -> Steps:
        """Timed from the first such request on. The long run then goes on beside the others."""
        cases, seconds = self._cases.unsampled(_UNSAMPLED_REQUESTS), self._run.seconds
        larger = [self._cases.next_larger_sample(case.shape) for case in cases]
        sampled_ms = {shape: self._median_ms(self._cases.of_shape(shape)) for shape in set(larger)}
        host, gpu = memory.on_host(), memory.on_whole_gpu()
        log = closed_loop([self._call], cases, 5 * seconds)
        ratios = log.ms / [sampled_ms[shape] for shape in larger[: len(log.ms)]]
        row = self._row("unsampled", log, cases)
        row["shapes"] = len({case.shape for case in cases[: len(log.ms)]})
        row["over_sampled"] = round(float(np.median(ratios)), 3)
        row["laps"]["over_sampled"] = [round(float(np.median(r)), 3) for r in in_laps(ratios)]
        yield row | {"gpu_growth_mb": memory.on_whole_gpu() - gpu}
        if self._run.long_seconds:
            yield None
            yield self._long_run(cases, host)

    def _median_ms(self, case: Case) -> float:
        for _ in range(3):
            self._call(case.request)
        self._settle()
        log = closed_loop([self._call], itertools.repeat(case), self._run.seconds / 5)
        return float(np.median(log.ms))

    def _long_run(self, cases: list[Case], host: int) -> Row:
        """Small batches come more often, or the copies alone would outlast the benchmark."""
        weights = np.array([case.shape[0] for case in cases]) ** -2.0
        picks = np.random.default_rng(1).choice(len(cases), LONG_RUN, p=weights / weights.sum())
        chosen = [cases[pick] for pick in picks]
        log = closed_loop([self._call] * THREADS, chosen, self._run.long_seconds)
        figures = {"calls": len(log.ms), "error": log.error, "host_mb": memory.on_host()}
        return self._identity("long run") | figures | {"host_growth_mb": figures["host_mb"] - host}

    def _row(self, test: str, log: Log, cases: Sequence[Case]) -> Row:
        errors = [case.whole_error(self._call(case.request)) for case in cases[:_CHECKED_WHOLE]]
        self._settle()
        return self._identity(test) | log.figures() | {"error": max(log.error, *errors)}

    def _identity(self, test: str) -> Row:
        return {"model": self._cases.files.name, "contender": self._label, "test": test}
