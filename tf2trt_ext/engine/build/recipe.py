"""All that an engine is built from, but for its profiles."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tf2trt_ext.ir import folding
from tf2trt_ext.target import DEFAULT_TARGET, Target

_MAX_INLINE_BYTES = 1024


@dataclass
class Recipe:
    network: bytes  # An ONNX model whose large constants lie in the weights file.
    read_weights: Callable[[int, int], bytes]
    tf32: bool
    workspace_bytes: int
    seldom_loops: frozenset[str] = frozenset()  # By their first outputs.
    target: Target = DEFAULT_TARGET  # What the network was lowered for.

    @cached_property
    def _folded(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """TensorRT picks its fastest kernels only for weights that are constants as they stand."""
        model = onnx.ModelProto.FromString(self.network)
        known = {tensor.name: self.array(tensor) for tensor in model.graph.initializer}
        kept, by_column = [], _weights_by_column(model.graph)
        for node in model.graph.node:
            is_foldable = node.op_type in folding.FOLDABLE_OPS and node.output[0] not in by_column
            if is_foldable and all(name in known for name in node.input):
                attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
                inputs = [known[name] for name in node.input]
                known[node.output[0]] = folding.compute(node.op_type, inputs, attrs)
            else:
                kept.append(node)
        graph = helper.make_graph(kept, model.graph.name, model.graph.input, model.graph.output)
        model.graph.CopyFrom(graph)
        read = {name for g in graphs_of(graph) for node in g.node for name in node.input}
        return model, {name: np.asarray(a, order="C") for name, a in known.items() if name in read}

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        # Whatever location the graph names, only the model's own weights file is ever read.
        place = {entry.key: entry.value for entry in tensor.external_data}
        content = self.read_weights(int(place["offset"]), int(place["length"]))
        if zlib.crc32(content) != int(place["checksum"]):
            raise ValueError("the model's weights file was altered")
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        return np.frombuffer(content, dtype).reshape(tensor.dims)

    def model(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """A copy of the folded model without its initializers, and those by name."""
        model, constants = self._folded
        return onnx.ModelProto.FromString(model.SerializeToString()), dict(constants)

    def open_loops(self) -> list[str]:
        """The loops that only their data ends. On made-up inputs, they may never do so."""
        graphs = graphs_of(onnx.ModelProto.FromString(self.network).graph)
        loops = (node for graph in graphs for node in graph.node if is_while_loop(node))
        return [loop.name for loop in loops if loop.output[0] not in self.seldom_loops]

    def digest(self) -> bytes:
        """The same for networks that differ only in the names of their nodes."""
        model, constants = self._folded
        digest = hashlib.sha256(without_node_names(model.SerializeToString()))
        digest.update(repr((self.tf32, self.workspace_bytes, sorted(self.seldom_loops))).encode())
        for name, array in constants.items():
            digest.update(repr((name, array.dtype.name, array.shape)).encode())
            digest.update(_raw(array))
        return digest.digest()

    def write(self, path: Path) -> None:
        write_model(*self.model(), path)


def _weights_by_column(graph: onnx.GraphProto) -> set[str]:
    """The Transposes through which a MatMul reads a weight."""
    transposed = {node.output[0] for node in graph.node if node.op_type == "Transpose"}
    nodes = (node for inner in graphs_of(graph) for node in inner.node)
    return transposed & {node.input[1] for node in nodes if node.op_type == "MatMul"}


def write_model(model: onnx.ModelProto, constants: dict[str, np.ndarray], path: Path) -> None:
    """Writes the model, and beside it a file of its large constants."""
    data_path = path.with_name(f"{path.name}.data")
    with data_path.open("wb") as data:
        for name, array in constants.items():
            if array.nbytes <= _MAX_INLINE_BYTES:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
                continue
            data.write(bytes(-data.tell() % 64))
            tensor = model.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": data_path.name, "offset": data.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            data.write(_raw(array))
    path.write_bytes(model.SerializeToString())


def without_node_names(network: bytes) -> bytes:
    """They hold TensorFlow's names, and mean nothing to the engine."""
    model = onnx.ModelProto.FromString(network)
    for graph in graphs_of(model.graph):
        for node in graph.node:
            node.ClearField("name")
    return bytes(model.SerializeToString(deterministic=True))


def with_weights_moved(network: bytes, offsets: Mapping[int, int]) -> bytes:
    """`offsets` has each array's new place in the weights file, by its old one."""
    model = onnx.ModelProto.FromString(network)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "offset":
                entry.value = str(offsets[int(entry.value)])
    return bytes(model.SerializeToString(deterministic=True))


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and the bodies of its loops and conditionals."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def is_while_loop(node: onnx.NodeProto) -> bool:
    """A Loop with a condition, unlike one that only counts."""
    return node.op_type == "Loop" and bool(node.input[1])


def _raw(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
