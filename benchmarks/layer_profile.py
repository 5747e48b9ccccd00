"""Where BERT-base's engine spends its time in each precision, beside cuBLAS and XLA.

    python -m benchmarks.layer_profile [--folder FOLDER] [--output FILE]

It needs CuPy and a GPU that nothing else is using.
"""

import argparse
import collections
import functools
import json
import math
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs, results_file
from benchmarks.jobs import Steps
from benchmarks.timing import latency
from benchmarks.traffic import conversion
from benchmarks.traffic.cases import Case
from benchmarks.traffic.measurements import Run
from benchmarks.traffic.results import Figure
from benchmarks.workloads import Files

MODEL, BATCH = "BERT-base", 128
PRECISIONS = ("FP32", "FP16", "INT8", "FP8")
_BLOCKS, _LENGTH, _RUNS = 12, 128, 10
_WEIGHTS_OF_BLOCK = (768, 3 * 768), (768, 768), (768, 3072), (3072, 768)
# By the names that TensorRT-RTX gives its layers. The first that fits counts.
_KINDS = {"Weights": "Einsum#|Tensordot|_Fc", "Attention": "mha|/MatMul|SubExpSum", "The rest": ""}


def _case(files: Files) -> Case:
    files.wait()
    rows = np.arange(BATCH) % 32
    return Case({name: x[rows] for name, x in files.request(32).items()}, files.answer(32)[rows])


def _folder(files: Files, precision: str) -> Path:
    return files.folder / f"batch_{BATCH}_{precision}"


def convert(root: Path, precision: str) -> Steps:
    files = Files(root, MODEL)
    folder = _folder(files, precision)
    if folder.with_suffix(".ready").exists():
        return
    with jobs.making(folder.with_suffix(".ready")):
        from tf2trt_ext import TrtGraphConverterV2

        samples = [_case(files).request]
        converter = TrtGraphConverterV2(  # This benchmark checks the answers itself.
            files.source,
            use_dynamic_shape=True,
            dynamic_shape_profile_strategy="Optimal",
            precision_mode=precision,
            tolerance=math.inf,
        )
        converter.convert(files.calibration() if precision in ("INT8", "FP8") else None)
        converter.build(samples)
        converter.save(folder)
        folder.with_suffix(".json").write_text(json.dumps(converter.report().to_dict()))
    yield from ()


def engine(root: Path, precision: str) -> Steps:
    from benchmarks.bare_engine import ConvertedEngine

    files = Files(root, MODEL)
    case, folder = _case(files), _folder(files, precision)
    jobs.wait_for(folder.with_suffix(".ready"))
    report = json.loads(folder.with_suffix(".json").read_text())
    replay = ConvertedEngine(folder, report).replay(case.request)
    yield None
    row = {"contender": "engine", "precision": precision, "median_ms": latency(replay)["median_ms"]}
    yield row | {"error": case.whole_error(replay.answers()[0]), "layers": _layer_ms(replay)}


def _layer_ms(replay: Any) -> dict[str, float]:
    from tf2trt_ext.engine import tensorrt_api

    times = collections.defaultdict(list)

    class Profiler(tensorrt_api.module().IProfiler):  # type: ignore[misc]
        def report_layer_time(self, name: str, ms: float) -> None:
            times[name].append(ms)

    replay.context.profiler = Profiler()
    for _ in range(_RUNS):
        replay.enqueue()
        replay.stream.synchronize()
    return {name: round(float(np.median(each)), 4) for name, each in times.items()}


def cublas(precision: str) -> Steps:
    """The multiplications by the weights alone, without their biases and activations."""
    os.environ["CUPY_TF32"] = "1"
    import cupy

    dtype, random = {"FP32": "float32", "FP16": "float16"}[precision], np.random.default_rng(0)
    pairs = [
        [cupy.asarray(random.normal(size=shape), dtype) for shape in ((BATCH * _LENGTH, k), (n, k))]
        for k, n in _WEIGHTS_OF_BLOCK
    ]
    yield None
    times = latency(lambda: [(x @ weights.T).shape for x, weights in pairs * _BLOCKS])
    yield {"contender": "cuBLAS", "precision": precision, "median_ms": times["median_ms"]}


def xla(root: Path) -> Steps:
    from benchmarks.xla import warm_forms

    def warm(function: Any) -> Any:
        function(**case.request)
        return functools.partial(function, **case.request)

    files = Files(root, MODEL)
    case = _case(files)
    calls = warm_forms(files, "float32", warm)
    yield None
    for call in calls.values():
        row = {"contender": "XLA", "precision": "FP32", "median_ms": latency(call)["median_ms"]}
        yield row | {"error": case.whole_error(call()["output_0"].numpy())}


def table() -> list[list[str]]:
    """The stored results, for the docs."""
    rows = results_file.read("layer_profile")["rows"]

    def time_of(contender: str, precision: str) -> float:
        own = (r for r in rows if (r["contender"], r["precision"]) == (contender, precision))
        return min((row["median_ms"] for row in own), default=math.nan)

    lines = [["Precision", "Error", "Engine", "Over FP16", *_KINDS, "cuBLAS, weights", "XLA"]]
    for row in (row for row in rows if row["contender"] == "engine"):
        by_kind = dict.fromkeys(_KINDS, 0.0)
        for name, ms in row["layers"].items():
            by_kind[next(kind for kind in _KINDS if re.search(_KINDS[kind], name))] += ms
        times = [
            *by_kind.values(),
            *(time_of(each, row["precision"]) for each in ("cuBLAS", "XLA")),
        ]
        speed = time_of("engine", "FP16") / row["median_ms"]
        lines.append(
            [row["precision"], f"{row['error']:.1e}", f"{row['median_ms']:.2f}", f"{speed:.2f}x"]
            + [Figure.exactly(ms).text() for ms in times]
        )
    return lines


def plan(root: Path) -> list[jobs.Job]:
    planned: list[jobs.Job] = [(job, (root, p)) for job in (convert, engine) for p in PRECISIONS]
    return [*planned, (cublas, ("FP32",)), (cublas, ("FP16",)), (xla, (root,))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the models, as in benchmarks.traffic")
    results_file.add_option(parser, "layer_profile")
    arguments = parser.parse_args()
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(arguments.folder or temporary).absolute()
        rows = jobs.run([(conversion.export, (Run(root, 0, 0), MODEL)), *plan(root)], 480)
    results_file.write(arguments.output, rows=rows)


if __name__ == "__main__":
    main()
