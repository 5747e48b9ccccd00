"""The tables for models of other libraries: Hugging Face, JAX, detectors and rankers."""

from collections.abc import Iterable
from typing import Any

from benchmarks.latency_tables import Table
from benchmarks.results_file import read
from benchmarks.timing import Row


def _fastest(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], dict[str, Row]]:
    """For each case, the fastest row of each contender."""
    cases: dict[tuple[Any, ...], dict[str, Row]] = {}
    for row in rows:
        case = cases.setdefault(tuple(row[key] for key in keys), {})
        best = case.get(row["contender"], row)
        case[row["contender"]] = min(best, row, key=lambda each: each["median_ms"])
    return cases


def _ms(row: Row, key: str = "median_ms") -> str:
    return f"{row[key]:.2f}"


def _speed_up(before: Row, after: Row) -> str:
    return f"{before['median_ms'] / after['median_ms']:.2f}x"


def _hugging_face(model: str) -> list[Row]:
    return [row for row in read("hugging_face")["rows"] if row["model"] == model]


def hugging_face_bert() -> Table:
    return [["Batch", "From Keras", "From Hugging Face"]] + [
        [*case, _ms(rows["Keras"]), _ms(rows["Hugging Face"])]
        for case, rows in _fastest(_hugging_face("BERT-base"), "batch").items()
    ]


def hugging_face_gpt2() -> Table:
    heads = ["Batch", "Run by", "Tokens a second", "Tokens equal to TensorFlow's", "Worst choice"]
    return [heads] + [
        [row["batch"], row["contender"], f"{row['tokens_per_s']:,}", f"{row['equal_tokens']:.0%}"]
        + [f"{row['worst_choice']:.3f}"]
        for row in sorted(_hugging_face("GPT-2"), key=lambda row: row["batch"])
    ]


def jax_models() -> Table:
    heads = ["Model", "Batch", "Engine from TensorFlow", "Engine from JAX"]
    table: Table = [[*heads, "`load`", "`jax.jit`", "Speed-up"]]
    for case, rows in _fastest(read("jax_models")["rows"], "model", "batch").items():
        ours, jitted = rows["from JAX"], rows["jax.jit"]
        engines = (_ms(row, "engine_ms") for row in (rows["from TensorFlow"], ours))
        table.append([*case, *engines, _ms(ours), _ms(jitted), _speed_up(jitted, ours)])
    return table


def detectors() -> Table:
    table: Table = [["Model", "Engines", "Unconverted", "Converted", "Speed-up", "Error"]]
    for row in read("detectors")["rows"]:
        before, after = row["unconverted_ms"], row["converted_ms"]
        times = f"{before:.1f}", f"{after:.1f}", f"{before / after:.1f}x"
        table.append([row["model"], row["engines"], *times, f"{row['error']:.0e}"])
    return table


def ranker() -> Table:
    heads = ["Columns", "Batch", "Unconverted", "One engine", "Speed-up", "With small engines too"]
    table: Table = [heads]
    for case, rows in _fastest(read("ranker")["rows"], "columns", "batch").items():
        source, ours, small = rows["source"], rows["cost rule"], rows["minimum_segment_size=7"]
        with_small = f"{_ms(small)}, in {small['engines']} engines"
        table.append([*case, _ms(source), _ms(ours), _speed_up(source, ours), with_small])
    return table
