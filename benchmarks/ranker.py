"""Times a ranker with feature columns: its source, the cost rule's engines, and small ones too.

    python -m benchmarks.ranker [--output FILE]

The requests are no samples, and their lists have other lengths from call to call.
"""

import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs, results_file, timing

_LAYERS = (1024, 512, 256)
_FEATURES = (2, 8)  # Of each of five kinds.
_BATCHES = (1, 32, 256)
_REQUESTS = 64
_CONVERSIONS: dict[str, dict[str, Any] | None] = {
    "source": None,
    "cost rule": {},
    "minimum_segment_size=7": {"minimum_segment_size": 7},
}


def ranker(root: Path, features: int, contender: str) -> jobs.Steps:
    import tensorflow as tf

    from benchmarks import ranker_model
    from tf2trt_ext import TrtGraphConverterV2, runtime_stats
    from tf2trt_ext.check.error import relative_error
    from tf2trt_ext.testing.op_checks import wait_until_idle

    folder = root / f"{features} {contender}"
    ranker_model.export(folder, features, _LAYERS)
    source = tf.saved_model.load(str(folder))
    if (options := _CONVERSIONS[contender]) is not None:
        converter = TrtGraphConverterV2(folder, precision_mode="FP16", **options)
        converter.convert()
        converter.build([ranker_model.examples(batch, features) for batch in _BATCHES])
        converter.save(folder := folder.with_name(f"{folder.name} converted"))
    model = tf.saved_model.load(str(folder))

    def call(requests: Any, loaded: Any = model) -> Any:
        return loaded.signatures["serving_default"](examples=next(requests))["score"].numpy()

    def calls(counter: str) -> int:
        return sum(int(str(engine[counter])) for engine in runtime_stats())

    traffic = {
        batch: itertools.cycle(
            [tf.constant(ranker_model.examples(batch, features, n + 1)) for n in range(_REQUESTS)]
        )
        for batch in _BATCHES
    }
    errors = {}
    for batch, requests in traffic.items():
        *_, answers, expected = (
            np.concatenate([call(requests, loaded) for _ in range(_REQUESTS)])
            for loaded in (model, model, model, source)  # The first rounds warm it up.
        )
        errors[batch] = float(f"{relative_error(answers, expected):.2g}")
    wait_until_idle()
    yield None
    counters = ("engine_calls", "graph_calls", "fallback_calls")
    for batch, requests in traffic.items():
        before = {counter: calls(counter) for counter in counters}
        times = timing.latency(functools.partial(call, requests))
        row = {"columns": 5 * features, "contender": contender, "batch": batch}
        row |= {"engines": len(runtime_stats()), "error": errors[batch]} | times
        yield row | {counter: calls(counter) - before[counter] for counter in counters}


def plan(root: Path) -> list[jobs.Job]:
    return [(ranker, (root, *case)) for case in itertools.product(_FEATURES, _CONVERSIONS)]


if __name__ == "__main__":
    results_file.run_and_write("ranker", __doc__, plan, 480)
