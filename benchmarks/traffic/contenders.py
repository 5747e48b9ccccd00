"""Each way of serving a model, as a job.

Each imports only what it needs, and pauses at its end, so as to unload beside the others.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from benchmarks.jobs import Steps
from benchmarks.timing import latency
from benchmarks.traffic import conversion
from benchmarks.traffic.cases import SAMPLES, Call, Case, Cases
from benchmarks.traffic.conversion import BASELINE, PADDED, converted, wait_until_idle
from benchmarks.traffic.measurements import MERGED_CLIENTS, Contender, Run
from benchmarks.workloads import Files

LOAD, MERGED, SAVED_MODEL = "load", "load, merged", "SavedModel"
BARE, XLA, UNCONVERTED = "bare engine", "XLA float16", "unconverted"
STREAMS, RATE, MERGED_RATE = 4, 500, 5000


def load(run: Run, name: str, kind: str) -> Steps:
    import tf2trt_ext

    cases = Cases(Files(run.root, name), kind != PADDED)
    model = tf2trt_ext.load(converted(cases.files, kind))
    call = _of_arrays(model, cases)
    yield from _all_traffic(Contender(run, cases, LOAD + kind, call, wait_until_idle), name, kind)


def merged(run: Run, name: str) -> Steps:
    import tf2trt_ext

    cases = Cases(Files(run.root, name))
    folder = converted(cases.files, conversion.kind_for_merging(name))
    model = tf2trt_ext.load(folder, max_batch_size=cases.batches[-1])
    if not model.signatures["serving_default"].max_batch_size:
        raise RuntimeError(f"The calls of {name} are not merged.")
    contender = Contender(run, cases, MERGED, _of_arrays(model, cases), wait_until_idle)
    yield None
    yield next(contender.one_at_a_time())
    yield contender.from_threads(MERGED_CLIENTS)
    yield contender.in_flight(lambda request: model.submit(**request), MERGED_CLIENTS)
    for rate in (RATE, MERGED_RATE):
        yield contender.at_rate(rate, MERGED_CLIENTS)
    yield None


def saved_model(run: Run, name: str, kind: str) -> Steps:
    conversion.choose_package(kind)
    import tensorflow as tf

    import tf2trt_ext  # noqa: F401

    cases = Cases(Files(run.root, name), kind != PADDED)
    loaded = tf.saved_model.load(str(converted(cases.files, kind)))
    call = _of_tensors(loaded.signatures["serving_default"], cases)
    contender = Contender(run, cases, SAVED_MODEL + kind, call, wait_until_idle)
    yield from _all_traffic(contender, name, kind)


def _all_traffic(contender: Contender, name: str, kind: str) -> Steps:
    yield None
    if kind != PADDED:
        yield from contender.one_at_a_time()
    if name in SAMPLES and kind != PADDED:
        yield contender.from_threads()
        yield contender.at_rate(RATE)
    if name in SAMPLES and kind != BASELINE:
        yield from contender.unsampled()
    yield None


def unconverted(run: Run, name: str) -> Steps:
    import tensorflow as tf

    cases = Cases(Files(run.root, name))
    loaded = tf.saved_model.load(str(cases.files.source))
    call = _of_tensors(loaded.signatures["serving_default"], cases)
    contender = Contender(run, cases, UNCONVERTED, call)
    yield None
    yield from contender.one_at_a_time()
    yield None


def xla(run: Run, name: str) -> Steps:
    from benchmarks.xla import warm_forms

    def warm(function: Callable[..., Any]) -> Contender:
        cases = Cases(files)
        return Contender(run, cases, XLA, _of_tensors(function, cases))

    files = Files(run.root, name)
    forms = warm_forms(files, "float16", warm)
    yield None
    for weights, contender in forms.items():
        yield from (row | {"weights": weights} for row in contender.one_at_a_time())
        if name in SAMPLES:
            yield contender.from_threads() | {"weights": weights}
    yield None


def bare(run: Run, name: str) -> Steps:
    from benchmarks.bare_engine import ConvertedEngine
    from benchmarks.pinned_replay import PinnedReplay

    cases = Cases(Files(run.root, name))
    folder = converted(cases.files)
    report = json.loads(folder.with_suffix(".json").read_text())
    if len(report["engines"]) != 1:
        print(f"{name} has no bare engine, as it is not one engine.", file=sys.stderr)
        return
    engine = ConvertedEngine(folder, report)

    def on_new_stream(case: Case) -> tuple[Any, Call]:
        replay = engine.replay(case.request)
        pinned, names = PinnedReplay(replay, len(engine.names)), engine.names
        errors = [case.whole_error(y) for y in pinned([case.request[n] for n in names])]
        compared = errors.index(min(errors))
        return replay, lambda request: pinned([request[n] for n in names])[compared]

    (single, *_), (large, *_) = cases.by_batch.values()
    streams = [on_new_stream(single)[1] for _ in range(STREAMS if name in SAMPLES else 1)]
    on_gpu, for_large = on_new_stream(large)
    first = engine.names[0]
    contender = Contender(
        run, cases, BARE, lambda r: (for_large, streams[0])[len(r[first]) == 1](r)
    )
    yield None
    # First, while the GPU still holds the inputs of `large`.
    error = min(map(large.whole_error, on_gpu.answers()))
    test = f"batch {cases.batches[-1]} on the GPU"
    yield {"model": name, "contender": BARE, "test": test, "error": error} | latency(on_gpu)
    yield from contender.one_at_a_time()
    if name in SAMPLES:
        yield contender.from_threads(calls=streams)
    yield None


def _of_arrays(model: Callable[..., Any], cases: Cases) -> Call:
    compared = cases.files.workload.compared
    return lambda request: model(**request)[compared]


def _of_tensors(function: Callable[..., Any], cases: Cases) -> Call:
    compared = cases.files.workload.compared
    return lambda request: {key: y.numpy() for key, y in function(**request).items()}[compared]
