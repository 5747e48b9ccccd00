"""Times Keras models from the JAX backend in FP16, beside the same from TensorFlow, and jax.jit.

Needs a GPU, CuPy and JAX for CUDA. Run: python -m benchmarks.jax_models [NAME ...]
With the name `tiny` and TF2TRT_EXECUTOR=onnxruntime it runs without them, as a trial.
"""

import argparse
import functools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs, results_file
from benchmarks.jobs import Steps
from benchmarks.timing import Row, latency
from benchmarks.workloads import FP16_FOR_SAMPLES, WORKLOADS

_MODELS = {name: WORKLOADS[name].make for name in ("ResNet50", "BERT-base", "ViT-B16")}
_TRIAL = {"tiny": lambda models: models.encoder(1, 32, 50)}
_BATCHES = (1, 32)
_ENVIRONMENTS = {
    "from TensorFlow": {"KERAS_BACKEND": "tensorflow"},
    "from JAX": {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"},
    "jax.jit": {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
}
_MAX_ENGINE_RATIO = 1.15
_MIN_SPEED_UPS = {1: 2.0, 32: 1.3}


def _model(name: str, folder: Path, contender: str) -> Any:
    """Keras takes its backend as it is imported. One job leaves its weights and answers."""
    os.environ.update(_ENVIRONMENTS[contender])
    import keras
    import tensorflow as tf

    from integration import models

    if contender == "jax.jit":
        tf.config.set_visible_devices([], "GPU")
        keras.config.set_dtype_policy("mixed_float16")
    make = functools.partial((_MODELS | _TRIAL)[name], models)
    if contender != "from TensorFlow":
        model = make()
        jobs.wait_for(folder / "ready")
        model.network.set_weights(list(np.load(folder / "weights.npz").values()))
        return model
    with jobs.making(folder / "ready"):
        model = make()
        np.savez(folder / "weights.npz", *model.network.get_weights())
        tf.config.experimental.enable_tensor_float_32_execution(False)
        for batch in _BATCHES:
            answer = model(*map(tf.constant, model.request(batch).values()))["output_0"]
            np.save(folder / f"answer_{batch}.npy", answer)
        tf.config.experimental.enable_tensor_float_32_execution(True)
    return model


def _host_to_host(folder: Path, batch: int, call: Callable[[], np.ndarray]) -> Row:
    from tf2trt_ext.check.error import relative_error

    error = relative_error(np.float32(call()), np.load(folder / f"answer_{batch}.npy"))
    return {"batch": batch, "error": float(f"{error:.2g}")} | latency(call, wait=lambda: None)


def converted(name: str, folder: Path, contender: str) -> Steps:
    model = _model(name, folder, contender)
    import tensorflow as tf

    import tf2trt_ext
    from integration import keras_on_jax
    from tf2trt_ext.testing.op_checks import fallback_forbidden

    source, output = folder / contender, folder / f"{contender} FP16"
    if contender == "from JAX":
        keras_on_jax.export(model, source)
    else:
        model.export(source)
    requests = {batch: model.request(batch) for batch in _BATCHES}
    converter = tf2trt_ext.TrtGraphConverterV2(source, **FP16_FOR_SAMPLES)
    converter.convert()
    converter.build(requests.values())
    converter.save(output)
    report = converter.report().to_dict()
    with fallback_forbidden(), tf2trt_ext.load(output) as loaded:
        replays = {}
        if tf.config.list_physical_devices("GPU") and len(report["engines"]) == 1:
            from benchmarks.bare_engine import ConvertedEngine

            engine = ConvertedEngine(output, report)
            replays = {batch: engine.replay(request) for batch, request in requests.items()}
        yield None
        for batch, request in requests.items():
            call = functools.partial(lambda given: loaded(**given)["output_0"], request)
            row = {"model": name, "contender": contender, "engines": len(report["engines"])}
            if replays:
                row["engine_ms"] = latency(replays[batch])["median_ms"]
            yield row | _host_to_host(folder, batch, call)


def jitted(name: str, folder: Path, contender: str) -> Steps:
    """With the weights as arguments, and as constants."""
    model = _model(name, folder, contender)
    import jax

    network = model.network
    weights = [
        [v.value.astype("float16") if v.ndim > 1 else v.value for v in variables]
        for variables in (network.trainable_variables, network.non_trainable_variables)
    ]

    def apply(weights: Any, *inputs: Any) -> Any:
        return network.stateless_call(*weights, list(inputs) if inputs[1:] else inputs[0])[0]

    forms = {
        "arguments": functools.partial(jax.jit(apply), weights),
        "constants": jax.jit(functools.partial(apply, weights)),
    }
    calls = {
        (form, batch): functools.partial(
            lambda f, given: np.asarray(f(*given)), function, list(model.request(batch).values())
        )
        for form, function in forms.items()
        for batch in _BATCHES
    }
    for call in calls.values():
        call()
    yield None
    for (form, batch), call in calls.items():
        row = {"model": name, "contender": contender, "weights": form}
        yield row | _host_to_host(folder, batch, call)


def plan(root: Path, names: Iterable[str]) -> list[jobs.Job]:
    return [
        (jitted if contender == "jax.jit" else converted, (name, root / name, contender))
        for name in names
        for contender in _ENVIRONMENTS
    ]


def verdicts(rows: list[Row]) -> Iterator[str]:
    """Of one model's rows."""
    for batch in _BATCHES:
        theirs, ours, jitted = (
            min(
                (row for row in rows if (row["contender"], row["batch"]) == (contender, batch)),
                key=lambda row: row["median_ms"],
            )
            for contender in _ENVIRONMENTS
        )
        speed_up = jitted["median_ms"] / ours["median_ms"]
        line = f"{ours['model']}, batch {batch}: {speed_up:.2f}x jax.jit"
        line += f" (target {_MIN_SPEED_UPS[batch]}x)"
        if "engine_ms" in ours:
            line += f"; its engine takes {ours['engine_ms'] / theirs['engine_ms']:.2f} of the time"
            line += f" of that from TensorFlow (at most {_MAX_ENGINE_RATIO})"
        yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these models")
    results_file.add_option(parser, "jax_models")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(_MODELS | _TRIAL):
        parser.error(f"no {', '.join(sorted(unknown))}; choose from {', '.join(_MODELS | _TRIAL)}")
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    names = arguments.names or list(_MODELS)
    with tempfile.TemporaryDirectory() as folder:
        rows = jobs.run(plan(Path(folder), names), 540)
    if kept := [row for row in rows if row["model"] not in _TRIAL]:
        results_file.write(arguments.output, rows=kept)
    for name in names:
        print(*verdicts([row for row in rows if row["model"] == name]), sep="\n")


if __name__ == "__main__":
    main()
