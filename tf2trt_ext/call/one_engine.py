"""Finds the signatures that are one engine, from the graph itself, so that nothing can be stale."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tf2trt_ext.call import model_proto
from tf2trt_ext.call.runner import TensorSpec
from tf2trt_ext.saved_model.keras_seeds import is_seed

_PASSING_OPS = ("Identity", "IdentityN", "NoOp")
_CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
_SEED_OPS = ("AssignAddVariableOp", "ReadVariableOp")
# An output is the engine's with this index, the input with this name, or a constant.
Origin = int | str | np.ndarray


@dataclass(frozen=True)
class EngineCall:
    """All that a signature does."""

    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    defaults: dict[str, np.ndarray]
    feeds: list[str]  # For each input of the engine, the signature's.
    origins: dict[str, Origin]
    op: Any  # The NodeDef of TRTEngineOpV2.
    name: str
    handle: str  # Its top-level TRTEngineHandle.
    result_types: list[np.dtype[Any]]
    engine_file: str  # Both are relative to assets/.
    weights_file: str
    seeds: set[str]  # The top-level variables of Keras that it advances, and does not use.


@dataclass
class _Met:
    """What a walk through a signature has come across."""

    engines: list[tuple[Any, list[Any]]] = field(default_factory=list)  # Each with its operands.
    seeds: set[str] = field(default_factory=set)


class _NotOneEngineError(Exception):
    pass


def find(meta_graph: Any) -> dict[str, EngineCall]:
    """By signature key. One that shares its engine or a seed with another kind is left out."""
    top_level = {node.name: node for node in meta_graph.graph_def.node}
    functions, found = model_proto.functions_of(meta_graph), {}
    for key in model_proto.signature_keys(meta_graph):
        try:
            found[key] = _engine_call(meta_graph, key, top_level, functions)
        except (_NotOneEngineError, LookupError, ValueError, RecursionError):
            continue  # If the graph is damaged, TensorFlow's loader will say how.
    others = [
        meta_graph.signature_def[k]
        for k in model_proto.signature_keys(meta_graph)
        if k not in found
    ]
    needed = {name for other in others for name in model_proto.needed_nodes(meta_graph, other)}
    return {key: call for key, call in found.items() if not needed & {call.handle, *call.seeds}}


def _engine_call(
    meta_graph: Any, key: str, top_level: Mapping[str, Any], functions: Mapping[str, Any]
) -> EngineCall:
    signature = meta_graph.signature_def[key]
    inputs, fed = {}, {}
    for name, info in sorted(signature.inputs.items()):
        node = top_level[info.name.removesuffix(":0")]
        _require(node.op.startswith("Placeholder") and node.name not in fed)
        _require("shape" in node.attr)
        inputs[name] = model_proto.spec_of(info.dtype, node.attr["shape"].shape)
        fed[node.name] = [name]
    met = _Met()
    scope = _Scope(top_level, fed, functions, met)
    outputs, origins = {}, {}
    for name, info in sorted(signature.outputs.items()):
        outputs[name] = model_proto.spec_of(info.dtype, info.tensor_shape)
        origins[name] = _origin(scope.value(info.name))
    ((op, (handle, *operands)),) = met.engines
    _require(all(isinstance(operand, str) for operand in operands))
    _require(getattr(handle, "op", None) == "TRTEngineHandle")
    loads = [node for node in top_level.values() if node.op == "TRTEngineLoad"]
    (load,) = (node for node in loads if node.input[0] == handle.name)
    name = load.attr["engine_name"].s.decode()
    _require(sum(node.attr["engine_name"] == load.attr["engine_name"] for node in loads) == 1)
    types = [*op.attr["OutT"].list.type, *op.attr["HostOutT"].list.type]
    ports = sorted(zip(op.attr["output_positions"].list.i, types, strict=True))
    result_types = [model_proto.numpy_type(dtype) for _, dtype in ports]
    _require(model_proto.DTYPES.keys() >= set(op.attr["weight_types"].list.type))
    assets = {a.tensor_info.name.removesuffix(":0"): a.filename for a in meta_graph.asset_file_def}
    positions = op.attr["input_positions"].list.i
    feeds = [name for _, name in sorted(zip(positions, operands, strict=True))]
    defaults = {name: model_proto.array_of(value) for name, value in signature.defaults.items()}
    files = assets[load.input[1]], assets[load.input[2]]
    return EngineCall(
        inputs,
        outputs,
        defaults,
        feeds,
        origins,
        op,
        name,
        handle.name,
        result_types,
        *files,
        met.seeds,
    )


def _require(condition: bool) -> None:
    if not condition:
        raise _NotOneEngineError


def _origin(value: Any) -> Origin:
    return value if isinstance(value, int | str) else _constant(value)


def _constant(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    _require(getattr(value, "op", None) == "Const")
    return model_proto.array_of(value.attr["value"].tensor)


class _Scope:
    """The nodes of a function or the top level. A value is an Origin, or the node that makes it."""

    def __init__(
        self,
        nodes: Mapping[str, Any],
        values: dict[str, list[Any]],
        functions: Mapping[str, Any],
        met: _Met,
    ) -> None:
        self._nodes, self._values = nodes, values
        self._functions, self._met = functions, met

    def value(self, reference: str) -> Any:
        name, *rest = reference.split(":")
        port = int(rest[-1]) if rest else 0
        if rest[:1] == ["host_outputs"]:
            port += len(self._nodes[name].attr["OutT"].list.type)
        return self._outputs(name)[port]

    def _outputs(self, name: str) -> list[Any]:
        if name not in self._values:
            self._values[name] = self._evaluate(self._nodes[name])
        return self._values[name]

    def _visit(self, names: Iterable[str]) -> None:
        for name in names:
            self._outputs(name)

    def _evaluate(self, node: Any) -> list[Any]:
        if node.op in ("Const", "TRTEngineHandle", "VarHandleOp", "HashTableV2"):
            _require(not node.input or node.op == "Const")
            self._visit(reference[1:] for reference in node.input)
            return [node]
        _require(node.op in (*_PASSING_OPS, *_CALL_OPS, *_SEED_OPS, "Fill", model_proto.ENGINE_OP))
        self._visit(reference[1:] for reference in node.input if reference[0] == "^")
        operands = [self.value(reference) for reference in node.input if reference[0] != "^"]
        if node.op == model_proto.ENGINE_OP:
            self._met.engines.append((node, operands))
            return list(node.attr["output_positions"].list.i)
        if node.op in _SEED_OPS:  # Keras advances a dropout's seed at inference too.
            _require(getattr(variable := operands[0], "op", None) == "VarHandleOp")
            _require(is_seed(variable.attr["shared_name"].s.decode()))
            self._met.seeds.add(variable.name)
            return []  # So a node that uses what was read fails its look-up.
        if node.op == "Fill":
            return [np.broadcast_to(_constant(operands[1]), _constant(operands[0]).tolist())]
        if node.op in _PASSING_OPS:
            return operands
        function = self._functions[node.attr["f"].func.name]
        arguments = zip(function.signature.input_arg, operands, strict=True)
        nodes = {each.name: each for each in function.node_def}
        inner = _Scope(nodes, {a.name: [x] for a, x in arguments}, self._functions, self._met)
        inner._visit(nodes)  # Also those that run only for their effects.
        return [inner.value(function.ret[arg.name]) for arg in function.signature.output_arg]
