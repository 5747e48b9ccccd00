"""The jobs that make the models which the contenders load."""

import json
import math
import os
import sys
import time
from pathlib import Path

from benchmarks import jobs
from benchmarks.jobs import Steps
from benchmarks.traffic.cases import Cases
from benchmarks.traffic.measurements import Run
from benchmarks.workloads import WORKLOADS, Files

# The kinds of conversion, as they end a contender's name.
PLAIN, PADDED, BASELINE = "", " with pad_values", " of the baseline"
ONE_LENGTH = " for one length"
BASELINE_VARIABLE = "TF2TRT_BENCHMARK_BASELINE"


def export(run: Run, name: str) -> Steps:
    files = Files(run.root, name)
    if not (files.folder / "ready").exists():
        files.write()
    yield from ()


def convert(run: Run, name: str, kind: str) -> Steps:
    """In FP16. The model is then loaded once, which leaves its kernels in the cache."""
    files, seconds = Files(run.root, name), {}
    folder = _folder(files, kind)
    if folder.with_suffix(".ready").exists():
        return
    with jobs.making(folder.with_suffix(".ready")):
        choose_package(kind)
        import tensorflow as tf

        from tf2trt_ext import TrtGraphConverterV2

        cases = Cases(files, kind != PADDED)
        chosen = cases.one_of_each_batch() if kind == ONE_LENGTH else cases.samples()
        samples = [case.request for case in chosen]
        start = time.monotonic()
        # This benchmark checks the answers itself.
        converter = TrtGraphConverterV2(
            files.source, use_dynamic_shape=True, precision_mode="FP16", tolerance=math.inf
        )
        converter.convert()
        options = {"pad_values": files.workload.pad_values} if kind == PADDED else {}
        converter.build(samples, **options)
        converter.save(folder)
        folder.with_suffix(".json").write_text(json.dumps(converter.report().to_dict()))
        seconds["convert_s"] = round(time.monotonic() - start, 1)
        del converter
        loaded = tf.saved_model.load(str(folder))
        wait_until_idle()
        seconds["load_s"] = round(time.monotonic() - start - seconds["convert_s"], 1)
        del loaded
    yield {"model": name, "contender": f"conversion{kind}", "test": "cold cache"} | seconds


def kind_for_merging(name: str) -> str:
    """Samples of several lengths get no ladder of batch sizes without `pad_values`."""
    return ONE_LENGTH if WORKLOADS[name].pad_values else PLAIN


def converted(files: Files, kind: str = PLAIN) -> Path:
    """Waits for the model, and forbids its fallback."""
    os.environ["TF_TRT_ALLOW_ENGINE_NATIVE_SEGMENT_EXECUTION"] = "false"
    jobs.wait_for(_folder(files, kind).with_suffix(".ready"))
    return _folder(files, kind)


def choose_package(kind: str) -> None:
    """To be called before tf2trt_ext is imported."""
    if kind == BASELINE:
        os.chdir(checkout := os.environ[BASELINE_VARIABLE])  # For its builder's process.
        sys.path.insert(0, checkout)


def wait_until_idle() -> None:
    """The package's own would import TensorFlow, and the baseline has it in another module."""
    from tf2trt_ext import runtime_stats

    while any(engine["pending_jobs"] for engine in runtime_stats()):
        time.sleep(0.02)


def _folder(files: Files, kind: str) -> Path:
    return files.folder / f"converted{kind}".replace(" ", "_")
