"""How contexts of data-centre TensorRT are called, by its documented contract."""

from types import SimpleNamespace

import pytest

from tf2trt_ext.engine import tensorrt_api
from tf2trt_ext.engine.run.tensorrt_engine import TensorRtContext


class NoDims:
    def __len__(self):
        return -1


class AdditionContext:
    """Of TensorRT 10.12, for an engine that adds two vectors."""

    def __init__(self):
        self.shapes, self.inferred = {}, 0

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        return True

    def get_tensor_shape(self, name):
        return self.shapes["a"] if self.shapes["a"] == self.shapes["b"] else NoDims()

    def infer_shapes(self):
        assert self.shapes["a"] == self.shapes["b"], "the real binding crashes the process"
        self.inferred += 1

    set_tensor_address = set_device_memory = execute_async_v3 = lambda *arguments: True


def context_of(raw, name="Unnamed Network 0", infer_shapes_crashes=True):
    engine = SimpleNamespace(
        engine=SimpleNamespace(
            name=name,
            get_tensor_shape=lambda name: [-1],
            get_device_memory_size_for_profile_v2=lambda profile: 0,
        ),
        inputs=["a", "b"],
        outputs=["y"],
        host_outputs=["y"],
        has_host_tensors=True,
        infer_shapes_crashes=infer_shapes_crashes,
    )
    return TensorRtContext(engine, raw, None, 0)


def test_shapes_are_inferred_only_once_they_are_known_to_fit():
    context = context_of(raw := AdditionContext())
    assert context.prepare([[2], [3]], [8, 16]) is None
    assert context.prepare([[3], [3]], [8, 16]) == ([[3]], 0)
    context.enqueue([24], 0, 0, 0)
    assert raw.inferred == 1  # It writes the outputs that lie on the host.


@pytest.mark.parametrize("crashes", [False, True])
def test_a_size_that_only_a_run_would_tell_is_not_allocated(crashes):
    raw = AdditionContext()
    raw.get_tensor_shape = lambda name: [-1]
    assert context_of(raw, infer_shapes_crashes=crashes).prepare([[3], [3]], [8, 16]) is None


@pytest.mark.parametrize(("name", "can"), [("Unnamed", True), (tensorrt_api.NOT_CAPTURABLE, False)])
def test_an_engine_with_control_flow_is_not_captured(name, can):
    assert context_of(AdditionContext(), name).can_capture(0) == can
