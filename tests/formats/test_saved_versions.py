"""Each folder here is a model that a release saved, in the format version of its name.

They never change. For a new version, add one: python -m tests.formats.test_saved_versions FOLDER
"""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tests.networks import file_in
from tf2trt_ext.engine.run import backends
from tf2trt_ext.testing.op_checks import fallback_forbidden, tf32_off

VERSIONS = sorted(Path(__file__).parent.glob("version_*"))
KERNEL = np.sin(np.arange(24 * 36, dtype=np.float32)).reshape(24, 36) / 8


def request(rows, width):
    x = np.cos(np.arange(rows * 24, dtype=np.float32) * 0.7).reshape(rows, 24)
    return {"x": x, "target": np.int32([-1, width])}


def expected(request):
    return {"output_0": np.tanh(request["x"] @ KERNEL).reshape(request["target"])}


def save(folder):
    kernel = tf.Variable(KERNEL)
    specs = tf.TensorSpec([None, 24], name="x"), tf.TensorSpec([2], tf.int32, "target")
    with tempfile.TemporaryDirectory() as source, tf32_off():
        support.export(source, lambda x, target: tf.reshape(tf.tanh(x @ kernel), target), *specs)
        samples = [request(1, 2), request(6, 12)]
        support.convert(source, folder, samples, dynamic_shape_profile_strategy="Range")


def test_the_current_version_is_kept(tmp_path):
    save(tmp_path / "new")
    (file,) = tmp_path.glob("new/assets/*.engine")
    version = int.from_bytes(file.read_bytes()[8:16], "little")
    assert [folder.name for folder in VERSIONS] == [f"version_{n + 1}" for n in range(version)]


@pytest.mark.engine
@pytest.mark.parametrize("run", [support.answers, support.session_answers])
@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_engine_and_fallback_answer(folder, run):
    inside, outside = request(3, 4), request(9, 18)
    with fallback_forbidden():
        support.assert_same(run(folder, [inside]), [expected(inside)], 1e-4)
    support.assert_same(run(folder, [outside]), [expected(outside)], 1e-4)


@pytest.mark.engine
@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_it_converts_again(folder, tmp_path):
    wider = request(9, 18)
    support.convert(folder, tmp_path / "again", [wider])
    with fallback_forbidden():
        support.assert_same(support.answers(tmp_path / "again", [wider]), [expected(wider)], 1e-4)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_plan_of_version_1_loads_with_the_advice_to_convert_again(folder, monkeypatch, caplog):
    monkeypatch.delenv(backends.EXECUTOR_VARIABLE, raising=False)
    monkeypatch.setattr(backends, "TensorRtEngine", lambda plan, kernels: plan)  # It needs a GPU.
    blueprint = SimpleNamespace(file=file_in(folder)[0])
    assert backends.choose_backend().load(blueprint, b"plan") == b"plan"
    assert ("Convert the model again" in caplog.text) == (folder.name == "version_1")


if __name__ == "__main__":
    save(sys.argv[1])
