"""What the project aims for, and whether a run of the benchmark meets it."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.traffic.cases import SAMPLES
from benchmarks.traffic.contenders import BARE, LOAD, MERGED, SAVED_MODEL, STREAMS, XLA
from benchmarks.traffic.conversion import BASELINE, PADDED, PLAIN
from benchmarks.traffic.measurements import LONG_RUN, MERGED_CLIENTS, THREADS
from benchmarks.traffic.results import Figure, Results
from benchmarks.workloads import WORKLOADS

_RATE = "calls_a_second"


@dataclass(frozen=True)
class Target:
    what: str
    figure: Figure
    most: float = math.inf
    least: float = -math.inf
    unit: str = "x"
    is_complete: bool = True  # A run that was cut short can miss its target, but not meet it.

    def cells(self) -> list[str]:
        figure = self.figure.text(0 if self.unit == " MiB" else 2, self.unit)
        bound = f"≤ {self.most:g}" if self.most < math.inf else f"≥ {self.least:g}"
        if math.isnan(self.figure.value):
            verdict = "not measured"
        elif not self.least <= self.figure.value <= self.most:
            verdict = "missed"
        else:
            verdict = "met" if self.is_complete else "run too short"
        return [self.what, figure, bound + self.unit, verdict]


def table(results: Results) -> list[list[str]]:
    lines = [["Model", "What", "Figure", "Target", "Result"]]
    for model in results.models:
        lines += [[model, *target.cells()] for target in _targets(results, model)]
    for row in results.wrong:
        what = f"{row['contender']}, {row['test']}: error"
        lines.append([row["model"], what, f"{row['error']:.1e}", "right answers", "missed"])
    return lines


def _targets(results: Results, model: str) -> Iterator[Target]:
    figure, is_main = functools.partial(results.figure, model), model in SAMPLES
    over_xla = figure(XLA, "batch 1") / figure(LOAD, "batch 1")
    yield Target("batch 1: speed over XLA float16", over_xla, least=2 if is_main else 1.2)
    if not is_main:
        return
    over_bare = figure(LOAD, "batch 1") / figure(BARE, "batch 1")
    yield Target("batch 1: time over the bare engine", over_bare, 1.15)
    large = figure(LOAD, "batch 32")
    if model == "ResNet50":
        yield Target("batch 32: time", large, 3.5, unit=" ms")
    else:
        yield Target("batch 32: time over the bare engine", large / figure(BARE, "batch 32"), 1.1)
    share = figure(LOAD, f"{THREADS} threads", _RATE) / figure(BARE, f"{STREAMS} threads", _RATE)
    yield Target(f"{THREADS} threads: rate over {STREAMS} bare streams", share, least=0.75)
    yield from _merged(results, model)
    for path in (LOAD, SAVED_MODEL):
        yield from _unsampled(
            results, model, path + (PADDED if WORKLOADS[model].pad_values else PLAIN)
        )
    yield from _saved_model(results, model)
    yield Target("new process: first answer", figure(LOAD, "new process", "seconds"), 3, unit=" s")
    if model == "ResNet50":
        gigabytes = figure(LOAD, "new process", "host_mb") / Figure.exactly(1e9 / 2**20)
        yield Target("new process: host memory", gigabytes, 1.2, unit=" GB")


def _merged(results: Results, model: str) -> Iterator[Target]:
    engine_rate = Figure.exactly(32 * 1000) / results.figure(model, BARE, "batch 32 on the GPU")
    for test in (f"{MERGED_CLIENTS} threads", f"{MERGED_CLIENTS} futures"):
        share, label = results.figure(model, MERGED, test, _RATE) / engine_rate, f"merged, {test}"
        yield Target(f"{label}: rows a second over the batch-32 engine", share, least=0.5)
        yield Target(f"{label}: 99th percentile over median", results.tail(model, MERGED, test), 2)


def _unsampled(results: Results, model: str, path: str) -> Iterator[Target]:
    label, test = f"unsampled, {path}", "unsampled"
    over_sampled = results.figure(model, path, test, "over_sampled")
    yield Target(f"{label}: time over the next larger sample", over_sampled, 1.3)
    yield Target(f"{label}: 99th percentile over median", results.tail(model, path, test), 3)
    growth = results.figure(model, path, "long run", "host_growth_mb")
    calls = results.row(model, path, "long run").get("calls", LONG_RUN)
    what = f"{label}: host memory growth in {calls:,} requests"
    yield Target(what, growth, 300, unit=" MiB", is_complete=calls >= LONG_RUN)


def _saved_model(results: Results, model: str) -> Iterator[Target]:
    figure, baseline = functools.partial(results.figure, model), SAVED_MODEL + BASELINE
    for test in ("batch 1", "batch 32"):
        speed = figure(baseline, test) / figure(SAVED_MODEL, test)
        yield Target(f"SavedModel, {test}: speed over the baseline", speed, least=1)
    test = f"{THREADS} threads"
    speed = figure(SAVED_MODEL, test, _RATE) / figure(baseline, test, _RATE)
    least = 1.25 if model == "ResNet50" else 1
    yield Target(f"SavedModel, {test}: rate over the baseline", speed, least=least)
