"""Sends requests from threads, and times and checks each."""

import collections
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from benchmarks.timing import Row
from benchmarks.traffic.cases import Call, Case, Request

LAPS = 5


class Log:
    """The calls, in the order in which they ended."""

    def __init__(self, begin: float, calls: list[tuple[float, float, float]]) -> None:
        ends, seconds, errors = np.array(sorted(calls)).T
        self.ends, self.ms, self.error = ends - begin, seconds * 1000, float(errors.max())

    def figures(self) -> Row:
        ends = in_laps(self.ends)
        durations = np.diff([0, *(lap[-1] for lap in ends)])
        median, p99, worst = np.percentile(self.ms, [50, 99, 100]).round(4).tolist()
        return {
            "calls": len(self.ms),
            "median_ms": median,
            "p99_ms": p99,
            "worst_ms": worst,
            "calls_a_second": round(len(self.ms) / float(self.ends[-1]), 1),
            "error": self.error,
            "laps": {
                "median_ms": [round(float(np.median(lap)), 4) for lap in in_laps(self.ms)],
                "p99_ms": [round(float(np.percentile(lap, 99)), 4) for lap in in_laps(self.ms)],
                "calls_a_second": (list(map(len, ends)) / durations).round(1).tolist(),
            },
        }


def in_laps(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, min(LAPS, len(values)))


def closed_loop(calls: Sequence[Call], cases: Iterable[Case], seconds: float) -> Log:
    """A client for each of `calls`, which sends its next request as soon as it has an answer."""
    return _send(calls, zip(itertools.repeat(None), cases), seconds)


def open_loop(calls: Sequence[Call], cases: Sequence[Case], seconds: float, rate: float) -> Log:
    """Requests fall due at random. Each is timed from then, however long it waits for a client."""
    gaps = np.random.default_rng(0).exponential(1 / rate, math.ceil(rate * seconds))
    return _send(calls, zip(gaps.cumsum().tolist(), itertools.cycle(cases)), 3 * seconds)


def submitted(
    submit: Callable[[Request], Future],
    name: str,
    cases: Sequence[Case],
    count: int,
    seconds: float,
) -> Log:
    """One thread keeps `count` requests in flight. `name` is that of the compared output."""
    now, log, upcoming = time.perf_counter, [], itertools.cycle(cases)
    begin, pending = now(), collections.deque()
    while pending or not log:
        while len(pending) < count and (now() - begin < seconds or not log):
            case = next(upcoming)
            pending.append((now(), case, submit(case.request)))
        start, case, future = pending.popleft()
        answer, end = future.result()[name], now()
        log.append((end, end - start, case.error(answer)))
    return Log(begin, log)


def _send(
    calls: Sequence[Call], arrivals: Iterable[tuple[float | None, Case]], seconds: float
) -> Log:
    """The clients share `arrivals`, which therefore is no generator."""
    now, log, begins = time.perf_counter, [], []
    all_started = threading.Barrier(len(calls), lambda: begins.append(now()))

    def client(call: Call) -> None:
        all_started.wait()
        (begin,) = begins
        for due, case in arrivals:
            start = now() if due is None else begin + due
            if due is not None and (early := start - now()) > 0:
                time.sleep(early)
            answer = call(case.request)
            end = now()
            log.append((end, end - start, case.error(answer)))
            if end - begin > seconds:
                break

    with ThreadPoolExecutor(len(calls)) as pool:
        others = [pool.submit(client, call) for call in calls[1:]]
        client(calls[0])
        for other in others:
            other.result()
    return Log(begins[0], log)
