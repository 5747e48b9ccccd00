"""Replaces each segment of a graph with a TRTEngineOpV2 node."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tf2trt_ext.ir.graph import ARGUMENT, Graph, Node, Segment, Spec, Tensor, topological_order
from tf2trt_ext.saved_model import modules, protos
from tf2trt_ext.saved_model.extract import extract
from tf2trt_ext.saved_model.functions import FunctionWriter
from tf2trt_ext.saved_model.operands import drop_unread_operands
from tf2trt_ext.saved_model.write import sparse_features

HANDLE = Spec(tf.resource, ())


@dataclass(frozen=True)
class Replacement:
    name: str
    segment: Segment
    shape_tensors: Sequence[int]  # Indices into the segment's inputs.
    resident_inputs: Sequence[int]
    edge_type: Callable[[tf.DType], tf.DType]  # The type in which a tensor meets the engine.


@dataclass
class Splicer:
    replacements: Mapping[Graph, Sequence[Replacement]]
    writer: FunctionWriter
    # Puts an array into the weights file, and gives its offset, length and checksum.
    store: Callable[[np.ndarray], tuple[int, int, int]]

    def engines_in(self, graph: Graph) -> list[Replacement]:
        """Those of the graph and of the functions of its loops and conditionals."""
        bodies = [body for node in graph.nodes.values() for body in node.bodies.values()]
        return [*self.replacements.get(graph, ()), *(e for b in bodies for e in self.engines_in(b))]

    def splice(self, graph: Graph, engines: Sequence[Replacement]) -> Graph:
        """A copy with ops for segments, which takes a handle for each of `engines` as well."""
        replacements = self.replacements.get(graph, ())
        taken = {graph.nodes[name].module for each in replacements for name in each.segment.nodes}
        result = Graph(arguments=list(graph.arguments))
        handles = {}
        for engine in engines:
            node = Node(graph.unused_name(f"{engine.name}_handle"), ARGUMENT, outputs=[HANDLE])
            result.arguments.append(result.add(node).name)
            handles[engine.name] = Tensor(node.name)
        owners: dict[str, str] = {}
        moved: dict[Tensor, Tensor] = {}
        for engine in replacements:
            op = self._add_op(graph, result, engine, handles[engine.name], moved)
            owners |= dict.fromkeys(engine.segment.nodes, op.name)
        for node in graph.nodes.values():
            if node.name not in owners:
                result.add(self._with_engines_inside(node, handles))
        for node in result.nodes.values():
            node.inputs = [moved.get(tensor, tensor) for tensor in node.inputs]
            controls = dict.fromkeys(owners.get(name, name) for name in node.controls)
            node.controls = [name for name in controls if name != node.name]
        result.results = [moved.get(tensor, tensor) for tensor in graph.results]
        result.effects = [owners.get(name, name) for name in graph.effects]
        if left := [name for name in modules.members(graph) if name not in taken]:
            result = _with_calls(graph, result, left, moved)
        order = topological_order({name: n.predecessors for name, n in result.nodes.items()})
        assert len(order) == len(result.nodes), "the segmenter made a cycle"
        result.nodes = {name: result.nodes[name] for name in order}
        result.drop_dead_nodes()
        # A loop need not be fed the weights that the engines in its body have baked in.
        drop_unread_operands(result, graph.weights.__contains__)
        sparse_features.keep_on_cpu(result)
        return result

    def _with_engines_inside(self, node: Node, handles: Mapping[str, Tensor]) -> Node:
        engines = [engine for body in node.bodies.values() for engine in self.engines_in(body)]
        copy = replace(node)
        if engines:
            copy.inputs = node.inputs + [handles[engine.name] for engine in engines]
            copy.bodies = {key: self.splice(body, engines) for key, body in node.bodies.items()}
            if node.op in protos.WHILE_OPS:
                body = copy.bodies["body"]
                body.results += map(Tensor, body.arguments[-len(engines) :])
                copy.outputs = node.outputs + [HANDLE] * len(engines)
            copy.op = node.op.removeprefix("Stateless")
        return copy

    def _add_op(
        self,
        graph: Graph,
        result: Graph,
        engine: Replacement,
        handle: Tensor,
        moved: dict[Tensor, Tensor],
    ) -> Node:
        segment = engine.segment
        op = Node(graph.unused_name(engine.name), "TRTEngineOpV2", [handle])
        op.controls = [name for member in segment.nodes for name in graph.nodes[member].controls]
        inputs, outputs = (
            [Spec(engine.edge_type(spec.dtype), spec.shape) for spec in map(graph.spec, tensors)]
            for tensors in (segment.inputs, segment.outputs)
        )
        device_in, host_in = _by_location(inputs, engine.shape_tensors)
        # What reads a lone bool, such as an Assert or an If, wants it on the host.
        flags = [i for i, spec in enumerate(outputs) if spec == Spec(tf.bool, ())]
        device_out, host_out = _by_location(outputs, flags)
        for i in device_in + host_in:
            tensor, name = segment.inputs[i], f"{op.name}/input_{i}"
            op.inputs.append(_cast(result, name, tensor, graph.spec(tensor), inputs[i].dtype))
        for port, i in enumerate(device_out + host_out):
            tensor, name = segment.outputs[i], f"{op.name}/output_{i}"
            op.outputs.append(outputs[i])
            dtype = graph.spec(tensor).dtype
            moved[tensor] = _cast(result, name, Tensor(op.name, port), outputs[i], dtype)
        op.attrs = self._fallback_attrs(graph, engine, inputs, outputs) | {
            "InT": protos.types_attr([inputs[i] for i in device_in]),
            "HostInT": protos.types_attr([inputs[i] for i in host_in]),
            "OutT": protos.types_attr([outputs[i] for i in device_out]),
            "HostOutT": protos.types_attr([outputs[i] for i in host_out]),
            "input_positions": protos.ints_attr(device_in + host_in),
            "output_positions": protos.ints_attr(device_out + host_out),
            "output_shapes": protos.shapes_attr(op.outputs),
        }
        return result.add(op)

    def _fallback_attrs(
        self, graph: Graph, engine: Replacement, inputs: list[Spec], outputs: list[Spec]
    ) -> dict[str, AttrValue]:
        segment = engine.segment
        function, weights = extract(graph, segment.nodes, segment.inputs, segment.outputs)
        _cast_at_edges(function, inputs, outputs)
        specs = [graph.spec(tensor) for tensor in weights]
        places = [self.store(graph.constants[tensor]) for tensor in weights]
        name = self.writer.write(function, f"{engine.name}_native_segment")
        return {
            "segment_func": protos.function_attr(name),
            "weight_types": protos.types_attr(specs),
            "weight_shapes": protos.shapes_attr(specs),
            "weight_offsets": protos.ints_attr([offset for offset, _, _ in places]),
            "weight_checksums": protos.ints_attr([checksum for _, _, checksum in places]),
        }


def _with_calls(
    graph: Graph, spliced: Graph, names: list[str], moved: Mapping[Tensor, Tensor]
) -> Graph:
    """A module that no engine holds runs as it did in the source."""
    for name in names:
        module = graph.modules[name]
        call = replace(module.call, inputs=[moved.get(t, t) for t in module.call.inputs])
        spliced.modules[name] = replace(module, call=call)
    result, _ = modules.restored(replace(spliced, constants=graph.constants), names)
    return replace(result, constants={})


def _by_location(specs: list[Spec], for_host: Sequence[int]) -> tuple[list[int], list[int]]:
    """Indices on the device, and on the host, where TensorFlow keeps every int32."""
    on_host = [i for i, spec in enumerate(specs) if spec.dtype == tf.int32 or i in for_host]
    return [i for i in range(len(specs)) if i not in on_host], on_host


def _cast(graph: Graph, name: str, tensor: Tensor, spec: Spec, dtype: tf.DType) -> Tensor:
    if spec.dtype == dtype:
        return tensor
    return Tensor(graph.add(protos.cast_node(graph.unused_name(name), tensor, spec, dtype)).name)


def _cast_at_edges(function: Graph, inputs: list[Spec], outputs: list[Spec]) -> None:
    """Gives the fallback the engine's types, which truncate_long_and_double may have narrowed."""
    for index, spec in enumerate(inputs):
        argument = function.nodes[function.arguments[index]]
        if (dtype := argument.outputs[0].dtype) != spec.dtype:
            narrow = Node(function.unused_name(f"{argument.name}/narrow"), ARGUMENT, outputs=[spec])
            function.arguments[index] = narrow.name
            function.add(protos.cast_node(argument.name, Tensor(narrow.name), spec, dtype))
            function.nodes = {narrow.name: narrow} | function.nodes
    function.results = [
        _cast(function, f"narrow_result_{i}", tensor, function.spec(tensor), spec.dtype)
        for i, (tensor, spec) in enumerate(zip(function.results, outputs, strict=True))
    ]
