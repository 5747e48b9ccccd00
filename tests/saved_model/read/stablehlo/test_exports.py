"""Flax models that integration/libraries/flax_models.py has exported. These tests need no JAX."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

import tf2trt_ext
from tests import support
from tests.call.models import is_direct
from tf2trt_ext.check.error import relative_error
from tf2trt_ext.pipeline.merging import Merging, merging_of
from tf2trt_ext.testing import random_array

IS_TOO_OLD = xla.call_module_maximum_supported_version() < 10
pytestmark = [
    pytest.mark.engine,
    pytest.mark.skipif(IS_TOO_OLD, reason="this TensorFlow cannot run what JAX 0.10 exports"),
]

EXPORTS = Path(__file__).with_name("exports")


def request(name, batch, length, seed=0):
    if name == "resnet":
        return {"x": random_array(batch, 16, 12, 3, seed=seed)}
    ids = random_array(batch, length, dtype=np.int32, low=1, high=23, seed=seed)
    return {"x": np.int32(ids * (np.arange(length) < length - np.arange(batch)[:, None] % length))}


def answers_of(name, requests):
    """Some were exported for the CPU alone."""
    with tf.device("CPU:0"):
        return support.answers(EXPORTS / name, requests)


def assert_engine_agrees(name, converted, request, tolerance=None):
    with support.fallback_forbidden():
        answers = support.answers(converted, [request])
    support.assert_same(answers, answers_of(name, [request]), tolerance)


def convert(name, folder, **options):
    samples = [request(name, 1, 2), request(name, 5, 14)]
    options["dynamic_shape_profile_strategy"] = "Range"
    return support.convert(EXPORTS / name, folder, samples, **options)


@pytest.mark.parametrize("name", ["resnet", "encoder", "recurrent"])
def test_it_is_one_engine_with_the_original_as_its_fallback(name, tmp_path):
    report = convert(name, tmp_path / "out")
    assert (len(report["engines"]), report["left_in_tensorflow"]) == (1, [])
    requests = [request(name, 3, 9, seed) for seed in (1, 2)] + [request(name, 7, 17)]
    expected, other, too_large = answers_of(name, requests)
    assert relative_error(other["y"], expected["y"]) > 1e-2
    with support.fallback_forbidden(), tf2trt_ext.load(tmp_path / "out") as model:
        assert is_direct(model.signatures[support.DEFAULT])
        support.assert_same(model(**requests[0]), expected)
    with tf2trt_ext.load(tmp_path / "out") as model:
        support.assert_same(model(**requests[2]), too_large)
    functions = support.meta_graph(tmp_path / "out").graph_def.library.function
    (fallback,) = [f for f in functions if "native_segment" in f.signature.name]
    ops = {node.op for node in fallback.node_def} - {"Const", "Identity", "PreventGradient"}
    assert ops == {"XlaCallModule"}


def test_a_broken_shape_assertion_gives_the_sources_error(tmp_path):
    convert("resnet", tmp_path / "out")
    with pytest.raises(tf.errors.InvalidArgumentError, match=">= 1 for dimension variable 'b'"):
        support.load(tmp_path / "out")(request("resnet", 0, 0))


def test_the_fused_forms_are_found_and_float16_is_safe(tmp_path, monkeypatch):
    monkeypatch.setenv("TF2TRT_DUMP_DIR", str(tmp_path / "dump"))
    (engine,) = convert("encoder", tmp_path / "out", precision_mode="FP16")["engines"]
    assert engine["fp32_nodes"] == engine["forced_fp32_nodes"] == []
    first, *_, last = sorted((tmp_path / "dump").glob("*/*.onnx"))
    nodes = onnx.load(first, load_external_data=False).graph.node
    ops = [node.op_type for node in nodes]
    assert (ops.count("LayerNormalization"), ops.count("Gelu"), ops.count("Exp")) == (2, 1, 0)
    nodes = onnx.load(last, load_external_data=False).graph.node
    makers = {node.output[0]: node for node in nodes}
    (softmax,) = [node for node in nodes if node.op_type == "Softmax"]
    masking = makers[softmax.input[0]]
    assert (masking.op_type, makers[masking.input[1]].op_type) == ("Where", "MatMul")
    assert [node.op_type for node in nodes if softmax.output[0] in node.input] == ["MatMul"]
    # Its padded rows are masked whole, with float32's lowest number.
    assert_engine_agrees("encoder", tmp_path / "out", request("encoder", 4, 9, seed=3), 1e-2)


def test_batch_normalisation_is_folded(tmp_path, monkeypatch):
    monkeypatch.setenv("TF2TRT_DUMP_DIR", str(tmp_path / "dump"))
    convert("resnet", tmp_path / "out")
    last = max((tmp_path / "dump").glob("*/*.onnx"))
    nodes = onnx.load(last, load_external_data=False).graph.node
    convolved = {node.output[0] for node in nodes if node.op_type == "Conv"}
    assert [n.op_type for n in nodes if convolved.intersection(n.input)] == ["Relu", "Relu", "Add"]


@pytest.mark.parametrize("name", ["resnet", "encoder"])
def test_calls_may_be_merged(name):
    assert merging_of(EXPORTS / name, support.DEFAULT) == Merging(None, writes_state=False)


def test_a_converted_model_converts_again(tmp_path):
    convert("encoder", tmp_path / "once")
    samples = [request("encoder", 2, 6)]
    report = support.convert(tmp_path / "once", tmp_path / "twice", samples)
    assert (len(report["engines"]), report["left_in_tensorflow"]) == (1, [])
    assert_engine_agrees("encoder", tmp_path / "twice", request("encoder", 2, 6, 1))


def test_converting_needs_no_jax():
    code = f"""
import sys
sys.modules.update(jax=None, jaxlib=None)
import tf2trt_ext
converter = tf2trt_ext.TrtGraphConverterV2({str(EXPORTS / "encoder")!r})
converter.convert()
assert converter.report().to_dict()["left_in_tensorflow"] == []
"""
    subprocess.run([sys.executable, "-c", code], check=True)
