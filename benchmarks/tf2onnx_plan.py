"""The usual way to a TensorRT plan without this package: through tf2onnx."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from tf2trt_ext.engine import tensorrt_api


class NoPlanError(RuntimeError):
    pass


def build(source: Path, onnx_path: Path, requests: list[dict[str, np.ndarray]]) -> bytes:
    """In float16, with an exact profile for each request."""
    trt = tensorrt_api.module()
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    model = _convert(source, onnx_path)
    builder = trt.Builder(logger)
    network, config = tensorrt_api.create_network(builder), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model):
        raise NoPlanError(f"TensorRT cannot parse its graph: {parser.get_error(0)}")
    for request in requests:
        profile = builder.create_optimization_profile()
        for name, array in request.items():
            profile.set_shape(name, *[array.shape] * 3)
        config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise NoPlanError("TensorRT cannot build its graph")
    return bytes(plan)


def _convert(source: Path, onnx_path: Path) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    command = [sys.executable, "-m", "tf2onnx.convert", "--opset", "18"]
    command += ["--saved-model", str(source), "--output", str(onnx_path)]
    without_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, capture_output=True, text=True, env=without_gpu)
    if result.returncode:
        raise NoPlanError(result.stderr[-300:])
    return convert_float_to_float16(onnx.load(onnx_path), keep_io_types=True).SerializeToString()
