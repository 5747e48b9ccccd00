"""Turns Graphs back into FunctionDefs."""

import collections
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.framework import kernels

from tf2trt_ext.ir.graph import ARGUMENT, Graph, Node, Tensor
from tf2trt_ext.saved_model import protos

CPU = "/device:CPU:0"
# Other suppressions are rewritten to this one. Given no boxes, its GPU kernel returns a scalar.
_FAULTY_ON_GPU = frozenset({"NonMaxSuppressionV4"})


class FunctionWriter:
    """Collects FunctionDefs, under names that a library does not have yet."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.functions: dict[str, FunctionDef] = {}
        self._taken = set(taken)
        self._counts: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)

    def write(self, graph: Graph, name: str, argument_names: Sequence[str] = ()) -> str:
        """Adds the graph, and the functions that its nodes need. Returns the name it got."""
        function = FunctionDef()
        function.signature.name = name = self.unused_name(name)
        references = self._write_arguments(graph, function, argument_names)
        for node in graph.nodes.values():
            if node.op != ARGUMENT:
                node = self._in_xla_call(graph, node, name) if _needs_xla(graph, node) else node
                self._write_node(graph, node, function, references)
        self._write_results(graph, function, references)
        self.functions[name] = function
        return name

    def unused_name(self, wanted: str) -> str:
        """It ends in a number, or TensorFlow could not fingerprint the model."""
        stem = re.sub(r"\W", "_", wanted, flags=re.ASCII)
        name = next(
            n for count in self._counts[stem] if (n := f"{stem}_{count}") not in self._taken
        )
        self._taken.add(name)
        return name

    @staticmethod
    def _write_arguments(
        graph: Graph, function: FunctionDef, names: Sequence[str]
    ) -> dict[Tensor, str]:
        references = {}
        specs = [graph.spec(Tensor(name)) for name in graph.arguments]
        for index, (name, spec) in enumerate(zip(graph.arguments, specs, strict=True)):
            label = names[index] if index < len(names) else graph.unused_name(f"trt_input_{index}")
            references[Tensor(name)] = label
            function.signature.input_arg.add(name=label, type=spec.dtype.as_datatype_enum)
            if spec.dtype != tf.resource:
                shapes = function.arg_attr[index].attr["_output_shapes"]
                shapes.CopyFrom(protos.shapes_attr([spec]))
        function.attr["_input_shapes"].CopyFrom(protos.shapes_attr(specs))
        return references

    def _write_node(
        self, graph: Graph, node: Node, function: FunctionDef, references: dict[Tensor, str]
    ) -> None:
        attrs = node.attrs | self._body_attrs(graph, node, function.signature.name)
        if node.outputs:
            attrs["_output_shapes"] = protos.shapes_attr(node.outputs)
        inputs = [references[tensor] for tensor in node.inputs]
        inputs += [f"^{name}" for name in node.controls if graph.nodes[name].op != ARGUMENT]
        device = CPU if node.op in _FAULTY_ON_GPU else node.device
        function.node_def.append(
            NodeDef(name=node.name, op=node.op, input=inputs, device=device, attr=attrs)
        )
        function.signature.is_stateful |= bool(protos.op_def(node.op).is_stateful)
        for port, (label, _) in enumerate(protos.output_ports(node.op, attrs)):
            references[Tensor(node.name, port)] = f"{node.name}:{label}"

    def _body_attrs(self, graph: Graph, node: Node, owner: str) -> dict[str, AttrValue]:
        if not node.bodies:
            return {}
        attrs = {
            key: protos.function_attr(self.write(body, f"{owner}_{key}"))
            for key, body in node.bodies.items()
        }
        specs = [graph.spec(tensor) for tensor in node.inputs]
        if node.op in protos.IF_OPS:
            return attrs | {"Tin": protos.types_attr(specs[1:])}
        return attrs | {
            "T": protos.types_attr(specs),
            "output_shapes": protos.shapes_attr(node.outputs),
        }

    @staticmethod
    def _write_results(graph: Graph, function: FunctionDef, references: dict[Tensor, str]) -> None:
        for index, tensor in enumerate(graph.results):
            # A node for each result, as in a traced function: the loaders expect one.
            name, spec = graph.unused_name(f"trt_result_{index}"), graph.spec(tensor)
            attrs = {"T": protos.type_attr(spec.dtype)}
            function.node_def.append(
                NodeDef(name=name, op="Identity", input=[references[tensor]], attr=attrs)
            )
            function.signature.output_arg.add(name=name, type=spec.dtype.as_datatype_enum)
            function.ret[name] = f"{name}:output:0"
        for name in dict.fromkeys(graph.effects):
            function.signature.control_output.append(name)
            function.control_ret[name] = name

    def _in_xla_call(self, graph: Graph, node: Node, owner: str) -> Node:
        inputs = [(tensor, graph.spec(tensor)) for tensor in node.inputs]
        callee = Graph(arguments=[f"{node.name}/operand_{i}" for i in range(len(inputs))])
        for name, (_, spec) in zip(callee.arguments, inputs, strict=True):
            callee.add(Node(name, ARGUMENT, outputs=[spec]))
        operands = [Tensor(name) for name in callee.arguments]
        callee.add(replace(node, inputs=operands, controls=[], device="", from_xla_call=False))
        callee.results, callee.effects = node.tensors, [node.name] if node.is_stateful else []
        name = self.write(callee, f"{owner}_xla")
        self.functions[name].attr["_XlaMustCompile"].b = True
        self.functions[name].attr["_noinline"].b = True
        call = protos.call_node(node.name, name, inputs, node.outputs)
        call.attrs["_XlaMustCompile"] = AttrValue(b=True)
        return replace(call, controls=node.controls, device=node.device)


def _needs_xla(graph: Graph, node: Node) -> bool:
    """Whether a node from a `jit_compile` call fails, or answers otherwise, outside XLA."""
    if not node.from_xla_call:
        return False
    if node.op == "Conv3D" and max(node.attr("dilations")) > 1:
        return True
    if node.op in ("Conv2D", "Conv3D"):  # The CPU's kernels fail on groups, and on NCHW.
        data, kernel = (graph.spec(tensor).shape for tensor in node.inputs)
        is_channels_first = node.attr("data_format").startswith("NC")
        return is_channels_first or data is None or kernel is None or data[-1] != kernel[-2]
    return "Random" in node.op or not has_cpu_kernel(node.op)


@functools.cache
def has_cpu_kernel(op: str) -> bool:
    return any(k.device_type == "CPU" for k in kernels.get_registered_kernels_for_op(op).kernel)
