"""The results of benchmarks.latency, as tables and as a chart."""

import itertools
import math
from pathlib import Path
from typing import Any

from benchmarks import results_file
from benchmarks.latency import IN_ALL_PRECISIONS
from tf2trt_ext.passes.precision.policy import TF32_TOLERANCE, TOLERANCES

Table = list[list[Any]]

OURS, XLA, BARE, TF2ONNX = "tf2trt_ext FP16", "XLA float16", "bare engine", "tf2onnx engine"
PRECISIONS = ("FP32 without TF32", "FP32", "FP16", "BF16", "INT8", "FP8")
_LIMITS = {f"tf2trt_ext {mode}": limit for mode, limit in TOLERANCES.items()} | {
    "tf2trt_ext FP32": TF32_TOLERANCE,
    "tf2trt_ext FP32 without TF32": TOLERANCES["FP32"],
}


class Timings:
    def __init__(self) -> None:
        results = results_file.read("latency")
        self.accuracies = [row for row in results["rows"] if "accuracy" in row]
        self.rows = [row for row in results["rows"] if "median_ms" in row]
        cases = ((row["model"], row["batch"]) for row in self.rows if row["model"])
        self.cases = list(dict.fromkeys(cases))

    def best(self, model: str, batch: int, contender: str) -> dict[str, Any] | None:
        """The fastest way in which it gave the right answer."""
        limit = _LIMITS.get(contender, TOLERANCES["FP16"])
        rows = [
            row
            for row in self.rows
            if (row["model"], row["batch"], row["contender"]) == (model, batch, contender)
            and row.get("error", 0) <= limit
        ]
        return min(rows, key=lambda row: row["median_ms"], default=None)

    def ms(self, model: str, batch: int, contender: str) -> float:
        return (self.best(model, batch, contender) or {"median_ms": math.nan})["median_ms"]

    def speedup(self, model: str, batch: int, over: str) -> float:
        return self.ms(model, batch, over) / self.ms(model, batch, OURS)


def _factor(factor: float) -> str:
    if math.isnan(factor):
        return "–"
    return f"{factor:.1f}x" if factor >= 2 else f"{factor:.2f}x{' (slower)' * (factor < 1)}"


def _side_by_side(timings: Timings, *contenders: str) -> Table:
    table: Table = [["Model", "Batch", *contenders]]
    for case in timings.cases:
        rows = (timings.best(*case, contender) for contender in contenders)
        cells = [f"{r['median_ms']:.2f} ({r['p99_ms']:.2f})" if r else "–" for r in rows]
        table.append([*case, *cells])
    return table


def latency() -> Table:
    return _side_by_side(Timings(), "unconverted", XLA, OURS, BARE, TF2ONNX)


def float32() -> Table:
    return _side_by_side(Timings(), "XLA float32", "tf2trt_ext FP32")


def speedups() -> Table:
    timings = Timings()
    empty = timings.ms("", 1, "empty call")
    table: Table = [
        ["Model", "Batch", "Over unconverted", "Over XLA float16", "Engine over tf2onnx's"]
        + ["Beyond engine and empty call", "Error"]
    ]
    for case in timings.cases:
        factors = [timings.speedup(*case, over) for over in ("unconverted", XLA)]
        factors.append(timings.ms(*case, TF2ONNX) / timings.ms(*case, BARE))
        excess = timings.ms(*case, OURS) / (timings.ms(*case, BARE) + empty) - 1
        error = (timings.best(*case, OURS) or {"error": math.nan})["error"]
        table.append([*case, *map(_factor, factors), f"{excess:+.0%}", f"{error:.0e}"])
    return table


def threads() -> Table:
    rows = (row for row in Timings().rows if "calls_a_second" in row)
    return [["Model", "1 thread", "8 threads", "CUDA graph"]] + [
        [row["model"], *(f"{rate:.0f}" for rate in row["calls_a_second"].values())]
        + ["yes" if row["cuda_graph"] else "no"]
        for row in rows
    ]


def precisions() -> Table:
    timings = Timings()
    table: Table = [
        ["Model", "Precision", "Quantised layers", "Error", "Batch 1", "Batch 32"]
        + ["Over FP16, batch 32"]
    ]
    for model, precision in itertools.product(IN_ALL_PRECISIONS, PRECISIONS):
        if row := timings.best(model, 32, f"tf2trt_ext {precision}"):
            times = (f"{timings.ms(model, batch, row['contender']):.2f}" for batch in (1, 32))
            gain = timings.ms(model, 32, OURS) / row["median_ms"]
            identity = [model, precision, row["quantised"]]
            table.append([*identity, f"{row['error']:.1e}", *times, f"{gain:.2f}x"])
    return table


def accuracy() -> Table:
    rows = Timings().accuracies
    return [["Precision", "Quantised layers", "Accuracy"]] + [
        [row["precision"], row.get("quantised", 0), f"{row['accuracy']:.2f}%"] for row in rows
    ]


def draw(path: Path) -> None:
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams |= {"svg.hashsalt": "latency", "svg.fonttype": "none"}
    from matplotlib import pyplot

    timings = Timings()
    figure, axes = pyplot.subplots(figsize=(8, 6), layout="constrained")
    for offset, contender, colour in ((-0.2, XLA, "#999999"), (0.2, OURS, "#0072b2")):
        factors = [timings.ms(*c, "unconverted") / timings.ms(*c, contender) for c in timings.cases]
        places = [index + offset for index in range(len(factors))]
        bars = axes.barh(places, factors, 0.4, color=colour, label=contender)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.set_yticks(range(len(timings.cases)), [f"{m}, batch {b}" for m, b in timings.cases])
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as the unconverted SavedModel")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
