"""Baked variables that must stay in the checkpoint are not stored again for the fallback."""

import shutil
from types import SimpleNamespace

import pytest
import tensorflow as tf
import tf_keras

from tests import support
from tf2trt_ext.engine.engine_file import Section
from tf2trt_ext.engine.saved_engines import engines_in
from tf2trt_ext.saved_model import protos
from tf2trt_ext.saved_model.read import old_engines
from tf2trt_ext.saved_model.write import checkpoint
from tf2trt_ext.testing import random_array

pytestmark = pytest.mark.engine
SAMPLE, LARGER = ({"x": random_array(rows, 250, seed=rows)} for rows in (2, 3))
LOADERS = support.answers, support.session_answers


def copies_of(array, folder):
    """Outside the plans."""
    files = support.contents(folder)
    return sum(files[name].count(array.tobytes()) for name in files if ".engine" not in name)


def assert_whole(source, converted):
    """The engine answers the sample's shape, and the fallback another."""
    for run in LOADERS:
        support.assert_engines_agree(source, converted, [SAMPLE], run=run)
        support.assert_same(run(converted, [LARGER]), run(source, [LARGER]))


@pytest.fixture(scope="module")
def keras_2(tmp_path_factory):
    folder, layers = tmp_path_factory.mktemp("keras_2"), tf_keras.layers
    tf_keras.utils.set_random_seed(0)
    x = tf_keras.Input((250,), name="x")
    hidden = layers.Dense(301, "tanh", bias_initializer="normal")(x)
    model = tf_keras.Model(x, layers.Dense(7)(hidden * random_array(301)))
    model.save(str(folder / "source"))
    support.convert(folder / "source", folder / "out", [SAMPLE], minimum_segment_size=1)
    return SimpleNamespace(
        model=model, source=folder / "source", out=folder / "out", kernel=model.get_weights()[0]
    )


def test_every_loader_of_a_keras_2_model_reads_the_one_copy(keras_2, tmp_path):
    assert copies_of(keras_2.kernel, keras_2.out) == 1
    assert_whole(keras_2.source, keras_2.out)
    x, folder = LARGER["x"], str(keras_2.out)
    for loaded in (tf.saved_model.load(folder), tf_keras.models.load_model(folder, compile=False)):
        support.assert_same(loaded(x), keras_2.model(x))
    (engine,) = engines_in(keras_2.out)
    engine.write_onnx(tmp_path / "engine.onnx")
    assert copies_of(keras_2.kernel.T, tmp_path) == 1  # TensorRT gets it by column.


def test_in_16_bits_with_a_large_constant_just_before_the_output(tmp_path):
    """Choosing what to watch for overflow reads that constant, whose place in the file moves."""
    layers, x = tf_keras.layers, tf_keras.Input((250,), name="x")
    hidden = layers.Dense(301, "tanh", bias_initializer="normal")(x) * random_array(301)
    y = layers.Dense(700, bias_initializer="normal")(hidden) + random_array(700)
    tf_keras.Model(x, y).save(str(source := tmp_path / "source"))
    support.convert(source, tmp_path / "out", [SAMPLE], precision_mode="FP16")
    (engine,) = engines_in(tmp_path / "out")
    assert engine.file.has(Section.WATCH)
    engine.write_onnx(tmp_path / "engine.onnx")
    support.assert_engines_agree(source, tmp_path / "out", [SAMPLE], tolerance=1e-2)


@pytest.mark.parametrize("place", ["copy", "elsewhere"])
def test_loaded_and_saved_again(keras_2, tmp_path, place):
    model = tf.saved_model.load(str(shutil.copytree(keras_2.out, tmp_path / "copy")))
    tf.saved_model.save(model, str(tmp_path / place), model.signatures)
    assert_whole(keras_2.source, tmp_path / place)
    (engine,) = engines_in(tmp_path / place)
    engine.write_onnx(tmp_path / "engine.onnx")


def test_converted_again(keras_2, tmp_path):
    support.convert(keras_2.out, tmp_path / "out", [SAMPLE], minimum_segment_size=1)
    assert copies_of(keras_2.kernel, tmp_path / "out") == 1
    assert_whole(keras_2.source, tmp_path / "out")


def test_an_engine_that_stays_keeps_its_weights(keras_2, tmp_path, monkeypatch):
    monkeypatch.setattr(old_engines, "retire", lambda *_: None)  # As if another function ran it.
    support.convert(keras_2.out, tmp_path / "out", [SAMPLE], minimum_segment_size=1)
    shard, copy = keras_2.out / checkpoint.WEIGHTS_SHARD, tmp_path / "out/assets/tf2trt_1.weights"
    assert copy.read_bytes() == shard.read_bytes()
    assert copy.name in protos.asset_names(support.meta_graph(tmp_path / "out"))
    assert_whole(keras_2.source, tmp_path / "out")


def test_a_tf1_model_with_a_partitioned_variable(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 250), "x")
        variable = v1.get_variable("kernel", (250, 300))
        y = tf.tanh(x @ variable)
        bias = v1.get_variable("bias", (300,), partitioner=v1.fixed_size_partitioner(2))
        y += tf.convert_to_tensor(bias)
        session.run(v1.global_variables_initializer())
        kernel = session.run(variable)
        v1.saved_model.simple_save(session, str(tmp_path / "source"), {"x": x}, {"y": y})
    support.convert(tmp_path / "source", tmp_path / "out", [SAMPLE], minimum_segment_size=1)
    assert copies_of(kernel, tmp_path / "out") == 1
    run = support.session_answers
    support.assert_same(*(run(tmp_path / name, [SAMPLE, LARGER]) for name in ("out", "source")))
