"""Signatures that are one engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf2trt_ext
from tests import support
from tests.call.models import KERNEL, batch, expected, is_direct
from tf2trt_ext.call.fallback import FALLBACK_VARIABLE
from tf2trt_ext.testing import random_array

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("engines_only")]
ROWS = tf.TensorSpec((None, 6), tf.float32, "x")

SCRIPT = """
import sys, threading, numpy as np, tf2trt_ext
model = tf2trt_ext.load(sys.argv[1], max_batch_size=8)
x = np.load(sys.argv[2])
np.save(sys.argv[2], model(x=x)["y"])
assert tf2trt_ext.runtime_stats()[0]["engine_calls"] == 1
assert "tensorflow" not in sys.modules
if sys.argv[3] == "miss":
    assert model(x=np.ones((99, 6), "float32"))["y"].shape == (99, 300)
    (stats,) = tf2trt_ext.runtime_stats()
    assert stats["fallback_causes"] == {"outside the profiles": 1}

def call_for_ever():
    while True:
        model(x=x)

for _ in range(6):
    threading.Thread(target=call_for_ever, daemon=True).start()
for _ in range(20):
    model.submit(x=x).add_done_callback(lambda future: print(len(future.result()), flush=True))
"""


@pytest.mark.parametrize("mode", ["hit", "miss"])
def test_a_process_needs_no_tensorflow_and_exits_with_calls_in_flight(one_engine, tmp_path, mode):
    request, file = batch(3, seed=4), tmp_path / "array.npy"
    np.save(file, request["x"])
    command = [sys.executable, "-c", SCRIPT, one_engine, file, mode]
    variables = os.environ | {FALLBACK_VARIABLE: str(mode == "miss")}
    done = subprocess.run(command, capture_output=True, text=True, env=variables, timeout=120)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert done.stdout.count("1") == 20
    support.assert_same({"y": np.load(file)}, expected(request))


def test_a_miss_is_answered_counted_and_logged_once(one_engine, tmp_path, monkeypatch, capfd):
    model = tf2trt_ext.load(shutil.copytree(one_engine, tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    with pytest.raises(tf.errors.AbortedError, match="outside its profiles.*forbids"):
        model(**batch(99))
    monkeypatch.delenv(FALLBACK_VARIABLE)
    for request in (batch(99, seed=1), batch(3, seed=2), batch(70, seed=3)):
        support.assert_same(model(**request), expected(request))
    (stats,) = tf2trt_ext.runtime_stats()
    assert (stats["engine_calls"], stats["fallback_causes"]) == (1, {"outside the profiles": 2})
    assert capfd.readouterr().err.count("TensorFlow answers in place") == 1
    model.close()
    assert not tf2trt_ext.runtime_stats()


def test_a_fallback_without_its_weights_says_so(one_engine, tmp_path):
    (shutil.copytree(one_engine, tmp_path / "copy") / "assets/tf2trt.weights").write_bytes(b"")
    if tf.config.list_physical_devices("GPU"):  # ONNX Runtime needs the weights to load at all.
        assert is_direct(tf2trt_ext.load(tmp_path / "copy").signatures["serving_default"])
    with pytest.raises(tf.errors.DataLossError, match="weights file"):
        tf2trt_ext.load(tmp_path / "copy")(**batch(99))


def test_outputs_of_every_origin_belong_to_the_caller(tmp_path):
    def function(count, x, unused):
        y = tf.tanh(x @ KERNEL * 0.1)
        return {"a": count * 3 + tf.argmax(y, 1, tf.int32), "y": y, "again": y, "x": x} | {
            "names": tf.constant(["p", "q"]),
            "sevens": tf.fill((2, 3), np.float16(7)),
        }

    def request(size, seed):
        return batch(size, seed) | {"count": np.arange(size, dtype="int32"), "unused": np.int64(1)}

    specs = tf.TensorSpec([None], tf.int32, "count"), ROWS, tf.TensorSpec([], tf.int64, "unused")
    source = support.export(tmp_path / "source", function, *specs)
    support.convert(
        source, tmp_path / "out", [request(1, 0), request(8, 0)], minimum_segment_size=1
    )
    model, given = tf2trt_ext.load(tmp_path / "out"), request(5, 1)
    assert is_direct(model.signatures["serving_default"])
    first, second = model(**given), model(**given)
    (wanted,) = support.answers(source, [given])
    assert first.pop("names").tolist() == wanted.pop("names").tolist()
    support.assert_same(first, wanted)
    arrays = [*first.values(), *second.values(), given["x"]]
    assert all(array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_each_engine_of_a_model_with_both_kinds_of_signature_loads_once(tmp_path):
    root = tf.Module()
    root.kernel = tf.Variable(KERNEL)
    plain = tf.function(lambda x: {"y": tf.tanh(x @ root.kernel * 0.1) + 1}, input_signature=[ROWS])
    text = tf.function(
        lambda x: plain(tf.strings.to_number(x)),
        input_signature=[tf.TensorSpec((None, 6), tf.string, "x")],
    )
    tf.saved_model.save(root, str(tmp_path / "source"), {"a": plain, "b": plain, "text": text})
    samples = {
        "a": [batch(1), batch(8)],
        "text": [{"x": batch(n)["x"].astype("S")} for n in (1, 8)],
    }
    support.convert(
        tmp_path / "source",
        tmp_path / "out",
        samples,
        minimum_segment_size=1,
        input_saved_model_signature_key="a",
    )
    signatures, request = tf2trt_ext.load(tmp_path / "out").signatures, batch(3, seed=5)
    assert [is_direct(each) for each in signatures.values()] == [True, True, False]
    for key, x in (("a", request["x"]), ("b", request["x"]), ("text", request["x"].astype(str))):
        support.assert_same(signatures[key](x=x), expected(request))
    assert sorted(engine["engine_calls"] for engine in tf2trt_ext.runtime_stats()) == [1, 2]


def test_an_effect_beside_the_engine_is_kept(tmp_path):
    calls = tf.Variable(0)

    def function(x):
        calls.assign_add(1)
        return {"y": tf.tanh(x @ KERNEL)}

    source = support.export(tmp_path / "source", function, ROWS)
    support.convert(source, tmp_path / "out", [batch(2)], minimum_segment_size=1)
    assert not is_direct(tf2trt_ext.load(tmp_path / "out").signatures["serving_default"])


@pytest.mark.parametrize("is_read", [False, True])
def test_a_dropouts_seed_needs_tensorflow_only_if_a_signature_reads_it(tmp_path, is_read):
    layer, request = keras.layers.GRU(4, dropout=0.2), {"x": random_array(2, 5, 3)}
    wanted = {"y": layer(request["x"]).numpy()}
    root = tf.Module()
    root.weights = [variable.value for variable in layer.variables]
    spec = tf.TensorSpec((None, 5, 3), name="x")
    functions = {"serving_default": tf.function(lambda x: {"y": layer(x)}, input_signature=[spec])}
    if is_read:
        seed = layer.cell.seed_generator.state
        functions["seed"] = tf.function(lambda: {"y": seed.value + 0}, input_signature=[])
    tf.saved_model.save(root, str(tmp_path / "source"), functions)
    report = support.convert(tmp_path / "source", tmp_path / "out", {"serving_default": [request]})
    assert "AssignAddVariableOp" in support.left_ops(report)
    with support.fallback_forbidden(), tf2trt_ext.load(tmp_path / "out") as model:
        assert is_direct(model.signatures["serving_default"]) != is_read
        before = model.signatures["seed"]()["y"] if is_read else None
        support.assert_same(model(**request), wanted)
        assert not is_read or (model.signatures["seed"]()["y"] != before).any()


def test_a_model_that_was_changed_and_saved_again_gives_its_new_answer(one_engine, tmp_path):
    inner = tf.saved_model.load(str(one_engine))
    predict = inner.signatures["serving_default"]
    support.export(tmp_path, lambda x: {"y": -predict(x=x)["y"]}, ROWS, inner=inner)
    request = batch(3, seed=6)
    support.assert_same(tf2trt_ext.load(tmp_path)(**request), {"y": -expected(request)["y"]})


def test_a_model_without_a_plan_is_built_by_the_op(dense, tmp_path):
    support.convert(dense, tmp_path, minimum_segment_size=1)
    model = tf2trt_ext.load(tmp_path)
    support.assert_same(model(**batch(3)), expected(batch(3)))
    assert [engine["engine_calls"] for engine in tf2trt_ext.runtime_stats()] == [1]


def test_a_model_of_the_first_format():
    folder = Path(__file__).parents[1] / "formats" / "version_1"
    request = {"x": random_array(3, 24, seed=7), "target": np.array([-1, 4], "int32")}
    model = tf2trt_ext.load(folder)
    support.assert_same(model(**request), support.answers(folder, [request])[0])
    assert is_direct(model.signatures["serving_default"])
