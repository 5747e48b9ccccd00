"""The process in which TensorRT parses and builds, since a builder can abort.

It answers each line of JSON on its standard input with one on its standard output. Before the
answer, it may send lines that have the key "progress".
"""

import json
import os
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tf2trt_ext.engine import tensorrt_api

Message = dict[str, Any]

_OUT_OF_MEMORY = re.compile(r"out ?of ?memory", re.IGNORECASE)
# With these layers, the host decides what runs next.
_NOT_CAPTURABLE = ("LOOP_OUTPUT", "CONDITIONAL_OUTPUT", "NON_ZERO", "NMS")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then kills us.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # TensorRT prints.
    errors: list[str] = []
    logger = _collecting_logger(errors)

    def send(message: Message) -> None:
        answers.write(json.dumps(message) + "\n")
        answers.flush()

    for line in sys.stdin:
        errors.clear()
        send(_serve(json.loads(line), logger, errors, _progress_monitor(send)))


def _collecting_logger(errors: list[str]) -> Any:
    trt = tensorrt_api.module()

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        def log(self, severity: Any, text: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                errors.append(text)

    return Logger()


def _progress_monitor(send: Callable[[Message], None]) -> Any:
    trt = tensorrt_api.module()
    phases: dict[str, list[int]] = {}  # The steps done and in all, from the outermost phase on.

    class Monitor(trt.IProgressMonitor):  # type: ignore[name-defined]
        def phase_start(self, name: str, parent: str | None, steps: int) -> None:
            phases[name] = [0, steps]
            # The builder spends its time in phases of one step, whose parent tells more.
            counted = [(phase, counts) for phase, counts in phases.items() if counts[1] > 1]
            for phase, (done, total) in counted[-1:]:
                send({"progress": f"{phase}, step {done + 1} of {total}"})

        def step_complete(self, name: str, step: int) -> bool:
            if name in phases:
                phases[name][0] = step + 1
            return True  # Go on.

        def phase_finish(self, name: str) -> None:
            phases.pop(name, None)

    return Monitor()


def _serve(job: Message, logger: Any, errors: list[str], monitor: Any) -> Message:
    trt = tensorrt_api.module()
    for library in job["plugin_libraries"]:
        tensorrt_api.load_plugin_library(library)
    try:
        builder = trt.Builder(logger)
    except TypeError as error:  # The bindings' word for a null pointer.
        return {"gpu_error": errors[0] if errors else str(error)}
    network = tensorrt_api.create_network(builder)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(Path(job["network"]).read_bytes(), job["network"]):
        first = parser.get_error(0)
        return {"error": first.desc(), "node": first.node_name()}
    inputs = [network.get_input(i) for i in range(network.num_inputs)]
    for index, tensor in enumerate(inputs):  # The parser renames one that is a loop's condition.
        tensor.name = f"input_{index}"
    if "samples" in job:
        return {"narrow": _narrow_layers(network, inputs, job["samples"])}
    if "plan" not in job:
        return {"shape_tensors": [i for i, tensor in enumerate(inputs) if tensor.is_shape_tensor]}
    config = builder.create_builder_config()
    config.progress_monitor = monitor
    tensorrt_api.configure(config, job["tf32"], job["workspace_bytes"])
    tensorrt_api.set_gpus(config, job["capabilities"], job["compatibility"])
    if not tensorrt_api.is_rtx():
        _attach_timings(config, Path(job["timings"]).read_bytes())
        layers = (network.get_layer(i) for i in range(network.num_layers))
        if any(layer.type.name in _NOT_CAPTURABLE for layer in layers):
            network.name = tensorrt_api.NOT_CAPTURABLE
    try:
        for corners in job["profiles"]:
            config.add_optimization_profile(_profile(builder, inputs, corners))
    except (RuntimeError, ValueError) as error:  # The bindings raise the first.
        return {"error": errors[0] if errors else str(error)}
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        if not tensorrt_api.is_rtx() and (lack := next(filter(_OUT_OF_MEMORY.search, errors), "")):
            return {"gpu_error": lack}
        return {"error": errors[0] if errors else "it gave no reason"}
    try:
        Path(job["plan"]).write_bytes(plan)
        if not tensorrt_api.is_rtx():
            Path(job["timings"]).write_bytes(config.get_timing_cache().serialize())
    except OSError as error:
        return {"errno": error.errno}
    return {}


def _narrow_layers(network: Any, inputs: list[Any], samples: list[Any]) -> list[str]:
    """The names of those that are narrow for some sample, or may be. It spoils the network."""
    layers = [network.get_layer(i) for i in range(network.num_layers)]
    suspects = [layer for layer in layers if _is_convolution_or_batch(layer) and _is_narrow(layer)]
    ports = [(layer, i, layer.get_input(i)) for layer in layers for i in range(layer.num_inputs)]
    found, arrays = set(), []  # A constant does not copy its array.
    for shapes, values in samples if suspects else ():
        for index, tensor in enumerate(inputs):
            if str(index) not in values:
                tensor.shape = shapes[index]
                continue
            arrays.append(np.array(values[str(index)], tensorrt_api.module().nptype(tensor.dtype)))
            constant = network.add_constant(shapes[index], arrays[-1]).get_output(0)
            for layer, port, operand in ports:
                if operand is not None and operand.name == tensor.name:
                    layer.set_input(port, constant)
        found |= {layer.name for layer in suspects if _is_narrow(layer)}
    return sorted(found)


def _is_convolution_or_batch(layer: Any) -> bool:
    """A batch of products has one axis of right operands."""
    if layer.type.name == "MATRIX_MULTIPLY":
        batch = _sizes(layer.get_input(1))[:-2]
        return len(batch) == 1 and batch != [1]
    return bool(layer.type.name == "CONVOLUTION")


def _is_narrow(layer: Any) -> bool:
    """Whether it gives one pixel, or one row for each product. -1 may be any size."""
    sizes = _sizes(layer.get_output(0))
    if sizes and layer.type.name == "MATRIX_MULTIPLY":
        return sizes[1] <= 1
    return all(size <= 1 for size in sizes[2:])


def _sizes(tensor: Any) -> list[int]:
    dims = tensor.shape  # Its rank is -1 if TensorRT refuses a sample, which len() does not take.
    return [dims[axis] for axis in range(dims.__len__())]


def _attach_timings(config: Any, saved: bytes) -> None:
    """Starts afresh if TensorRT finds that they are of another version or GPU."""
    for content in (saved, b""):
        timings = config.create_timing_cache(content)
        if timings is not None and config.set_timing_cache(timings, ignore_mismatch=False):
            return


def _profile(builder: Any, inputs: list[Any], corners: Message) -> Any:
    profile = builder.create_optimization_profile()
    shapes, values = zip(*(corners[key] for key in ("min", "opt", "max")), strict=True)
    for index, tensor in enumerate(inputs):
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *(v.get(str(index), []) for v in values))
        else:
            profile.set_shape(tensor.name, *(corner[index] for corner in shapes))
    return profile


if __name__ == "__main__":
    main()
