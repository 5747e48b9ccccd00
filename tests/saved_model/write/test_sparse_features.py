"""What lies between strings and sparse ops stays on the CPU, and nothing heavy does."""

import numpy as np
import pytest
import tensorflow as tf

from benchmarks import ranker_model
from tests import support
from tf2trt_ext.testing import random_array

pytestmark = pytest.mark.engine

TEXTS = tf.TensorSpec([None], tf.string, "texts")


def ops_by_device(folder):
    """Of the function that calls the engine."""
    functions = support.meta_graph(folder).graph_def.library.function
    (nodes,) = (f.node_def for f in functions if any(n.op == "TRTEngineOpV2" for n in f.node_def))
    return [{node.op for node in nodes if node.device == d} for d in ("/device:CPU:0", "")]


def layers(x):
    for _ in range(3):
        x = tf.tanh(x @ random_array(4, 4))
    return x


def converted(folder, function, request, **options):
    source = support.export(folder / "source", function, TEXTS)
    support.convert(source, folder / "out", [request], **options)
    support.assert_engines_agree(source, folder / "out", [request], tolerance=1e-4)
    return ops_by_device(folder / "out")


def test_a_rankers_columns_reach_the_gpu_only_for_their_embeddings(tmp_path):
    ranker_model.export(tmp_path / "source", 1, [24, 12])
    samples = [ranker_model.examples(batch, 1) for batch in (1, 16)]
    support.convert(tmp_path / "source", tmp_path / "out", samples)
    on_cpu, free = ops_by_device(tmp_path / "out")
    assert on_cpu >= {"Where", "SparseReshape", "SparseFillEmptyRows", "Unique", "SparseToDense"}
    strings = {"ParseExampleV2", "StringToHashBucketFast", "LookupTableFindV2", "LookupTableSizeV2"}
    assert free - strings - {"Const", "Identity"} == {
        *("ReadVariableOp", "GatherV2", "SparseSegmentMean", "TRTEngineOpV2")
    }


def test_a_lookup_in_a_small_constant_table_is_not_moved(tmp_path):
    def function(texts):
        ids, rows = tf.unique(tf.strings.to_hash_bucket_fast(texts, 2))
        return layers(tf.sparse.segment_sum(tf.gather(random_array(2, 4), ids), rows, rows * 0))

    request = {"texts": np.array([b"a", b"b", b"c"], object)}
    on_cpu, free = converted(tmp_path, function, request, op_denylist=["GatherV2"])
    assert "Unique" in on_cpu and {"GatherV2", "SparseSegmentSum"} <= free - on_cpu


def test_dense_floats_are_not_moved(tmp_path):
    def function(texts):
        ids, _ = tf.unique(tf.strings.to_hash_bucket_fast(texts, 9))
        numbers = tf.math.lgamma(tf.strings.to_number(texts))
        return {"ids": ids, "y": layers(tf.reshape(numbers, [-1, 4]))}

    request = {"texts": np.array([b"1.5", b"2.5", b"3", b"4"], object)}
    on_cpu, free = converted(tmp_path, function, request)
    assert "Unique" in on_cpu and "Lgamma" in free - on_cpu


def test_a_device_that_the_model_names_is_kept(tmp_path):
    def function(texts):
        ids = tf.strings.to_hash_bucket_fast(texts, 9)
        with tf.device("GPU:0"):
            ids, _ = tf.unique(ids)
        return {"ids": ids, "y": layers(tf.reshape(tf.strings.to_number(texts), [-1, 4]))}

    request = {"texts": np.array([b"1.5", b"2.5", b"3", b"4"], object)}
    on_cpu, free = converted(tmp_path, function, request)
    assert "Unique" not in on_cpu | free
