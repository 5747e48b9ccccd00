"""Each example asserts its own answers. Here they must come from an engine."""

import runpy
from pathlib import Path

import pytest

from tf2trt_ext import runtime_stats
from tf2trt_ext.testing.op_checks import fallback_forbidden

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.engine
@pytest.mark.parametrize("name", ["dynamic_reshape", "combined_nms", "conv3d"])
def test_example_runs_in_one_engine(name):
    with fallback_forbidden():
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    report = names["converter"].report().to_dict()
    assert (len(report["engines"]), report["left_in_tensorflow"]) == (1, [])
    assert runtime_stats()[-1]["engine_calls"]
