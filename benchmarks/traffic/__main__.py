"""Serves each model in each way, from NumPy to NumPy, and sets the figures beside their targets.

    python -m benchmarks.traffic [--models ResNet50 ...] [--output FILE]
    python -m benchmarks.pages

It needs CuPy and a GPU that nothing else is using, and is planned for 16 cores and 128 GB.
"""

import argparse
import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import jobs, results_file
from benchmarks.timing import Row
from benchmarks.traffic import contenders, conversion, targets
from benchmarks.traffic.cases import SAMPLES
from benchmarks.traffic.conversion import BASELINE, PADDED, PLAIN
from benchmarks.traffic.first_answer import first_answer
from benchmarks.traffic.measurements import Run
from benchmarks.traffic.results import Results
from benchmarks.workloads import HEADLINE_MODELS, WORKLOADS

CONTENDERS = ("load", "bare", "merged", "saved-model", "xla", "unconverted", "new-process")


def plan(run: Run, name: str, chosen: Sequence[str], has_baseline: bool) -> list[jobs.Job]:
    is_main, kinds = name in SAMPLES, [PLAIN] + [PADDED] * bool(WORKLOADS[name].pad_values)
    with_baseline = kinds + [BASELINE] * (has_baseline and is_main)
    by_choice: dict[str, list[jobs.Job]] = {
        "load": [(contenders.load, (run, name, kind)) for kind in kinds],
        "bare": [(contenders.bare, (run, name))],
        "merged": [(contenders.merged, (run, name))] * is_main,
        "saved-model": [(contenders.saved_model, (run, name, kind)) for kind in with_baseline],
        "xla": [(contenders.xla, (run, name))],
        "unconverted": [(contenders.unconverted, (run, name))] * (name in HEADLINE_MODELS),
        "new-process": [(first_answer, (run, name))] * is_main,
    }
    planned: list[jobs.Job] = [(conversion.export, (run, name))]
    converted = dict.fromkeys([*with_baseline, conversion.kind_for_merging(name)])
    planned += [(conversion.convert, (run, name, kind)) for kind in converted]
    return planned + [job for choice in chosen for job in by_choice[choice]]


def _line(row: Row) -> str:
    identity = [row[key] for key in ("model", "contender", "test")]
    figures = [f"{k}={v:.4g}" for k, v in row.items() if isinstance(v, int | float)]
    return f"{' | '.join(identity)}: {' '.join(figures)}"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=WORKLOADS, default=list(SAMPLES | WORKLOADS))
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    add("--seconds", type=float, default=1, help="for each measurement")
    add("--long-seconds", type=float, default=180, help="for the long runs; 0 leaves them out")
    add("--patience", type=float, default=240, help="seconds for preparing")
    add("--folder", type=Path, help="keeps the models and the cache for another run")
    add("--baseline", type=Path, help="a compiled checkout, whose SavedModel path runs too")
    results_file.add_option(parser, "traffic")
    return parser.parse_args()


def main() -> None:
    arguments, start = _arguments(), time.monotonic()
    rows: list[Row] = []
    # A run that is stopped still ends its jobs, and judges what it has.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as temporary:
        root = Path(arguments.folder or temporary).absolute()
        for failure in root.glob("*/*.failed"):
            failure.unlink()
        os.environ.update(TF_FORCE_GPU_ALLOW_GROWTH="true", TF2TRT_CACHE_DIR=str(root / "cache"))
        if arguments.baseline:
            os.environ[conversion.BASELINE_VARIABLE] = str(arguments.baseline.absolute())
        run = Run(root, arguments.seconds, arguments.long_seconds)
        planned: list[jobs.Job] = [(results_file.describe_machine, ())]
        for name in arguments.models:
            planned += plan(run, name, arguments.contenders, bool(arguments.baseline))
        limits = arguments.patience, 20 + 20 * run.seconds, 15 + run.long_seconds
        for row in results_file.stored(arguments.output, jobs.run_wave(planned, *limits)):
            print(f"{time.monotonic() - start:3.0f} s  {_line(row)}", flush=True)
            rows.append(row)
    for line in targets.table(Results(rows)):
        print(*line, sep=" | ")


if __name__ == "__main__":
    main()
