"""Copies the stored results into the docs: python -m benchmarks.pages

A page has `<!-- table: NAME -->` before each table, and `<!-- end -->` after it.
"""

import re
from collections import ChainMap
from pathlib import Path

from benchmarks import latency_tables, library_tables
from benchmarks.latency_tables import Table
from benchmarks.layer_profile import table as layer_profile  # noqa: F401 - a page names it.
from benchmarks.results_file import FOLDER, read
from benchmarks.server import tables as server_tables
from benchmarks.traffic import tables as traffic_tables

ROOT = Path(__file__).parents[1]


def machines() -> Table:
    keys = ["gpu", "driver", "cores", "tensorflow", "tensorrt", "cublas", "cudnn"]
    runs: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(path.stem for path in FOLDER.glob("*.json")):
        if machine := read(name).get("machine"):
            runs.setdefault(tuple(machine[key] for key in keys), []).append(f"`{name}`")
    heads = ["Benchmarks", "GPU", "Driver", "Cores", "TensorFlow", "TensorRT", "cuBLAS", "cuDNN"]
    return [heads] + [[", ".join(names), *machine] for machine, names in runs.items()]


def nms() -> Table:
    rows = read("nms")["rows"]
    return [["Scores", "Batch", "TensorFlow", "tf2trt_ext", "Speed-up"]] + [
        [a["scores"], a["batch"], *(f"{row['median_ms']:.2f}" for row in (a, b))]
        + [f"{a['median_ms'] / b['median_ms']:.1f}x"]
        for a, b in zip(rows[::2], rows[1::2], strict=True)
    ]


def startup() -> Table:
    made, cold, warm, source = read("startup")["rows"]
    seconds = [made[step] for step in ("convert_s", "build_s", "save_s")]
    return [
        ["", "Unconverted", "Converted"],
        ["convert + build + save", "", " + ".join(f"{s:.1f}" for s in seconds) + " s"],
        ["first answer, cold cache", "", f"{cold['first_answer_s']:.1f} s"],
        ["first answer, warm cache", *(f"{r['first_answer_s']:.1f} s" for r in (source, warm))],
        ["all kernels compiled, cold cache", "", f"{cold['idle_s']:.1f} s"],
        ["on disk", *(f"{made[key] / 1e6:.0f} MB" for key in ("source_bytes", "converted_bytes"))],
        ["of that, the engine", "", f"{made['engine_bytes'] / 1e6:.0f} MB"],
        ["GPU memory", *(f"{row['gpu_bytes'] / 1e6:.0f} MB" for row in (source, warm))],
        [
            "of that, in TensorFlow's tensors",
            *(f"{row['tensorflow_gpu_bytes'] / 1e6:.0f} MB" for row in (source, warm)),
        ],
    ]


def soak() -> Table:
    load, memory = map(read("soak").get, ("threads", "memory"))
    table: Table = [
        ["What", "Result"],
        [f"requests from {load['threads']} threads, to two versions", f"{load['requests']:,}"],
        ["answers unlike their serial ones", load["wrong"]],
        ["fallbacks", load["fallback_calls"]],
        ["replays of CUDA graphs", f"{load['graph_calls']:,}"],
    ]
    for side in ("host", "GPU"):
        sizes = str(memory[f"{side.lower()}_mb"])[1:-1]
        table.append([f"{side} memory after each tenth of the loads, MiB", sizes])
    return table


def soak_load() -> Table:
    rows = {(row["part"], row["merged"]): row for row in read("soak_load")["rows"]}
    lines = [
        ("requests from 16 threads, to two versions", "requests", "requests"),
        ("answers unlike their serial ones", "requests", "wrong"),
        ("fallbacks", "requests", "fallback_calls"),
        ("calls of the engines", "requests", "engine_calls"),
        ("unloads with calls in flight", "unloads", "rounds"),
        ("wrong answers among those calls", "unloads", "wrong"),
        ("engines left loaded", "unloads", "engines"),
        ("exits with calls in flight", "exits", "rounds"),
        ("of those, with an error", "exits", "failed"),
    ]
    return [["What", "Not merged", "Merged"]] + [
        [
            what,
            *(
                f"{rows[part, m][key]:,}" if (part, m) in rows else "no result"
                for m in (False, True)
            ),
        ]
        for what, part, key in lines
    ]


def many_shapes() -> Table:
    last = {row["repeats"]: row for row in read("many_shapes")["rows"]}
    return [["Shapes", "Requests of each", "Greatest growth, MiB", "At the end, MiB"]] + [
        [f"{row[key]:,}" for key in ("shapes", "repeats", "peak_growth_mb", "host_growth_mb")]
        for row in last.values()
    ]


def conversion_cost() -> Table:
    return [["The job has", "Size", "Cost", "Ten times the size", "Cost", "Unit"]] + [
        [row["job"], *(cell for pair in row["costs"].items() for cell in pair), row["unit"]]
        for row in read("conversion_cost")["rows"]
    ]


def applications() -> Table:
    return [["Model", "Engines", "Nodes", "Left in TensorFlow", "Error"]] + [
        [name, row["engines"], row["nodes"], sum(row["left_in_tensorflow"].values())]
        + [f"{row['error']:.0e}"]
        for name, row in read("applications").items()
    ]


def _markdown(table: Table) -> list[str]:
    """Without the columns that have no figure."""
    columns = [column for column in zip(*table, strict=True) if set(column[1:]) != {"–"}]
    heads, *rows = zip(*columns, strict=True)
    return [f"| {' | '.join(map(str, row))} |" for row in (heads, ["---"] * len(heads), *rows)]


def _block(name: str) -> list[str]:
    modules = latency_tables, library_tables, traffic_tables, server_tables
    make = ChainMap(globals(), *map(vars, modules))[name]
    try:
        made = make()
    except FileNotFoundError:
        return ["This benchmark has no stored results yet."]
    return [made[0], "", *_markdown(made[1])] if isinstance(made, tuple) else _markdown(made)


def filled(page: str) -> str:
    def table(match: re.Match[str]) -> str:
        return "\n".join([f"<!-- table: {match[1]} -->", *_block(match[1]), "<!-- end -->"])

    return re.sub(r"<!-- table: (\w+) -->.*?<!-- end -->", table, page, flags=re.S)


if __name__ == "__main__":
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        path.write_text(filled(path.read_text()))
    latency_tables.draw(ROOT / "docs/latency.svg")
