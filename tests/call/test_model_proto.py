import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tf2trt_ext.call import model_proto


def test_the_fields_are_tensorflows():
    pending = [(model_proto.saved_model_class().DESCRIPTOR, SavedModel.DESCRIPTOR)]
    for ours, theirs in pending:
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            kind = field.TYPE_INT32 if other.type == field.TYPE_ENUM else other.type
            assert (field.number, field.type) == (other.number, kind), field.full_name
            if field.message_type:
                pending.append((field.message_type, other.message_type))
    assert {ours.name for ours, _ in pending} >= model_proto.SCHEMA.keys()


def test_other_fields_survive(one_engine):
    content = (one_engine / "saved_model.pb").read_bytes()
    again = model_proto.saved_model_class().FromString(content).SerializeToString()
    assert SavedModel.FromString(again) == SavedModel.FromString(content)


@pytest.mark.parametrize("dtype", model_proto.DTYPES)
def test_constants_are_read_as_tensorflow_reads_them(dtype):
    values = np.array([[0, 1, 3]]).astype(
        "S" if dtype == tf.string else model_proto.DTYPES[dtype][0]
    )
    for given, shape in ((values, (1, 3)), (values[0, 2], ()), (values[0, 1:], (2, 2))):
        tensor = tf.make_tensor_proto(given, tf.as_dtype(dtype), shape)
        ours, theirs = model_proto.array_of(tensor), tf.make_ndarray(tensor)
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


def test_only_bfloat16_pays_for_its_slow_import():
    script = """
import sys, tf2trt_ext.call.model, tf2trt_ext.call.model_proto as model_proto
assert model_proto.numpy_type(1) == "float32" and "ml_dtypes" not in sys.modules
assert model_proto.numpy_type(14).name == "bfloat16"
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
