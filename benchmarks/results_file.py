"""Where the benchmarks keep their figures."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import jobs

FOLDER = Path(__file__).with_name("results")


def add_option(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("--output", type=Path, default=FOLDER / f"{name}.json")


def describe_machine() -> Iterator[dict[str, Any]]:
    """As a job, so that the process that runs the jobs need not import TensorFlow."""
    from benchmarks import machine

    yield {"machine": machine.describe()}


def write(path: Path, **figures: Any) -> None:
    """With the machine that they are from."""
    path.write_text(json.dumps(next(describe_machine()) | figures, indent=1) + "\n")


def run_and_write(
    name: str, description: str | None, plan: Callable[[Path], list[jobs.Job]], patience: float
) -> None:
    """The command of a benchmark whose jobs share the GPU, and whose only option is --output."""
    parser = argparse.ArgumentParser(description=description)
    add_option(parser, name)
    output = parser.parse_args().output
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        rows = jobs.run(plan(Path(folder)), patience)
    write(output, rows=rows)


def stored(path: Path, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Passes the rows on, and rewrites the file after each. `describe_machine`'s is kept apart."""
    results: dict[str, Any] = {"rows": []}
    for row in rows:
        if "machine" in row:
            results = row | results
        else:
            results["rows"].append(row)
        path.write_text(json.dumps(results, indent=1) + "\n")
        if "machine" not in row:
            yield row


def read(name: str) -> Any:
    return json.loads((FOLDER / f"{name}.json").read_text())
