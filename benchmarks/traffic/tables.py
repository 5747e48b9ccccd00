"""The results of benchmarks.traffic, as tables."""

import math
import statistics
from typing import Any

from benchmarks import results_file
from benchmarks.timing import Row
from benchmarks.traffic import contenders, targets
from benchmarks.traffic.cases import SAMPLES
from benchmarks.traffic.contenders import BARE, LOAD, MERGED, SAVED_MODEL, UNCONVERTED, XLA
from benchmarks.traffic.conversion import BASELINE
from benchmarks.traffic.results import Figure, Results
from benchmarks.workloads import HEADLINE_MODELS, WORKLOADS

Table = list[list[Any]]


def _results() -> Results:
    return Results(results_file.read("traffic")["rows"])


def _times(row: Row) -> str:
    return f"{row['median_ms']:.2f} ({row['p99_ms']:.2f})" if row else "–"


def headline() -> tuple[str, Table]:
    """A caption and a table, over those of the headline's models that have all their figures."""
    results, rivals = _results(), {"the unconverted SavedModel": UNCONVERTED, "XLA in float16": XLA}
    tests = "batch 1", "batch 32"

    def speedup(model: str, rival: str, test: str) -> float:
        return (results.figure(model, rival, test) / results.figure(model, LOAD, test)).value

    models = [m for m in HEADLINE_MODELS if all(results.row(m, LOAD, test) for test in tests)]
    table: Table = [["FP16 against", "Batch 1", "Batch 32"]]
    for label, rival in rivals.items():
        factors = [[speedup(model, rival, test) for model in models] for test in tests]
        if models and not math.isnan(sum(map(sum, factors))):
            means = map(statistics.geometric_mean, factors)
            table.append([label, *(Figure.exactly(mean).text(1, "x") for mean in means)])
    gpu = results_file.read("traffic")["machine"]["gpu"]
    caption = f"From NumPy arrays to NumPy arrays through `tf2trt_ext.load`, on an {gpu}."
    return f"{caption} The geometric mean over {', '.join(models)}:", table


def host_to_host() -> Table:
    results = _results()
    names = UNCONVERTED, XLA, SAVED_MODEL + BASELINE, SAVED_MODEL, LOAD, BARE
    table: Table = [["Model", "Batch", *names, "`load` over XLA"]]
    for model in results.models:
        for batch in WORKLOADS[model].batches:
            test = f"batch {batch}"
            speedup = results.figure(model, XLA, test) / results.figure(model, LOAD, test)
            times = (_times(results.row(model, name, test)) for name in names)
            table.append([model, batch, *times, speedup.text(2, "x")])
    return table


def many_clients() -> Table:
    results, rates = _results(), (contenders.RATE, contenders.MERGED_RATE)
    table: Table = [
        ["Model", "Path", "Clients", "Calls a second", "Time"]
        + [f"Time at {rate:,} a second" for rate in rates]
    ]
    paths = [(path, "8 threads") for path in (XLA, SAVED_MODEL + BASELINE, SAVED_MODEL, LOAD)]
    paths += [(BARE, "4 threads"), (MERGED, "64 threads"), (MERGED, "64 futures")]
    for model in SAMPLES:
        for path, clients in paths:
            if row := results.row(model, path, clients):
                rate = results.figure(model, path, clients, "calls_a_second").text(0)
                at_rates = (results.row(model, path, f"{r} a second") for r in rates)
                due = (_times(each if clients.endswith("threads") else {}) for each in at_rates)
                table.append([model, path, clients, rate, _times(row), *due])
    return table


def unsampled() -> Table:
    results = _results()
    table: Table = [
        ["Model", "Path", "Requests", "Shapes", "Time", "Slowest", "Over the next larger sample"]
        + ["GPU growth, MiB", "Long run, requests", "Host growth, MiB"]
    ]
    for row in (row for row in results.right if row["test"] == "unsampled"):
        path = row["model"], row["contender"]
        long_run = results.row(*path, "long run")
        table.append(
            [*path, f"{row['calls']:,}", row["shapes"], _times(row), f"{row['worst_ms']:.1f}"]
            + [
                results.figure(*path, "unsampled", "over_sampled").text(2, "x"),
                row["gpu_growth_mb"],
            ]
            + ([f"{long_run['calls']:,}", long_run["host_growth_mb"]] if long_run else ["–", "–"])
        )
    return table


def new_process() -> Table:
    results, digits = _results(), {"seconds": 2, "host_mb": 0, "gpu_mb": 0}
    return [["Model", "Seconds", "Host memory, MiB", "GPU memory, MiB"]] + [
        [model, *(results.figure(model, LOAD, "new process", k).text(d) for k, d in digits.items())]
        for model in SAMPLES
    ]


def traffic_targets() -> Table:
    return targets.table(_results())
