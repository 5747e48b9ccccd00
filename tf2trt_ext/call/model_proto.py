"""Reads saved_model.pb without TensorFlow, whose own proto modules import all of it.

The messages have the names and numbers of TensorFlow's, and only the fields that a call needs. So
the functions here take TensorFlow's messages too. Other fields survive a serialisation.
"""

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tf2trt_ext.call.runner import TensorSpec

ENGINE_OP = "TRTEngineOpV2"
# A field is name=number:type, with * before a repeated type and % before the values of a map.
SCHEMA = {
    "SavedModel": "meta_graphs=2:*MetaGraphDef",
    "MetaGraphDef": "meta_info_def=1:MetaInfoDef graph_def=2:GraphDef "
    "signature_def=5:%SignatureDef asset_file_def=6:*AssetFileDef",
    "MetaInfoDef": "tags=4:*string",
    "SignatureDef": "inputs=1:%TensorInfo outputs=2:%TensorInfo defaults=4:%TensorProto",
    "TensorInfo": "name=1:string dtype=2:int32 tensor_shape=3:TensorShapeProto",
    "AssetFileDef": "tensor_info=1:TensorInfo filename=2:string",
    "GraphDef": "node=1:*NodeDef library=2:FunctionDefLibrary",
    "FunctionDefLibrary": "function=1:*FunctionDef",
    "FunctionDef": "signature=1:OpDef node_def=3:*NodeDef ret=4:%string",
    "OpDef": "name=1:string input_arg=2:*ArgDef output_arg=3:*ArgDef",
    "ArgDef": "name=1:string type=3:int32",
    "NodeDef": "name=1:string op=2:string input=3:*string attr=5:%AttrValue",
    "AttrValue": "list=1:ListValue s=2:bytes i=3:int64 shape=7:TensorShapeProto "
    "tensor=8:TensorProto func=10:NameAttrList",
    "ListValue": "i=3:*int64 type=6:*int32 shape=7:*TensorShapeProto func=9:*NameAttrList",
    "NameAttrList": "name=1:string",
    "TensorShapeProto": "dim=2:*Dim unknown_rank=3:bool",
    "Dim": "size=1:int64",
    "TensorProto": "dtype=1:int32 tensor_shape=2:TensorShapeProto tensor_content=4:bytes "
    "float_val=5:*float double_val=6:*double int_val=7:*int32 string_val=8:*bytes "
    "int64_val=10:*int64 bool_val=11:*bool half_val=13:*int32",
}
# By TensorFlow's DataType: NumPy's type, and the field that lists a tensor's values.
DTYPES: dict[int, tuple[Any, str]] = {
    1: (np.float32, "float_val"),
    2: (np.float64, "double_val"),
    3: (np.int32, "int_val"),
    4: (np.uint8, "int_val"),
    5: (np.int16, "int_val"),
    6: (np.int8, "int_val"),
    7: (object, "string_val"),
    9: (np.int64, "int64_val"),
    10: (np.bool_, "bool_val"),
    14: ("bfloat16", "half_val"),
    17: (np.uint16, "int_val"),
    19: (np.float16, "half_val"),
}


@functools.cache
def saved_model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="saved_model_subset.proto")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for field in fields.split():
            label, number, kind = field.replace("=", ":").split(":")
            if kind.startswith("%"):
                entry = message.nested_type.add(name=f"{label.title().replace('_', '')}Entry")
                entry.options.map_entry = True
                _add_field(entry, "key", 1, "string")
                _add_field(entry, "value", 2, kind[1:])
                kind = f"*{name}.{entry.name}"
            _add_field(message, label, int(number), kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("SavedModel"))


def _add_field(message: Any, name: str, number: int, kind: str) -> None:
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
    if (kind := kind.removeprefix("*")).islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"


def meta_graph_of(saved_model: Any, tags: Collection[str] | None) -> Any:
    """Without tags, the only graph, or else the one for serving."""
    graphs = saved_model.meta_graphs
    wanted = {"serve"} if tags is None else set(tags)
    for graph in graphs:
        if set(graph.meta_info_def.tags) == wanted or (tags is None and len(graphs) == 1):
            return graph
    known = " or ".join(str(sorted(graph.meta_info_def.tags)) for graph in graphs)
    raise ValueError(f"The model has no graph with the tags {sorted(wanted)}. Give tags={known}.")


def signature_keys(meta_graph: Any) -> list[str]:
    return sorted(key for key in meta_graph.signature_def if not key.startswith("__saved_model_"))


def functions_of(meta_graph: Any) -> dict[str, Any]:
    return {each.signature.name: each for each in meta_graph.graph_def.library.function}


def needed_nodes(meta_graph: Any, signature: Any) -> dict[str, Any]:
    """The top-level nodes that a signature may run."""
    top_level = {node.name: node for node in meta_graph.graph_def.node}
    pending, nodes = [info.name for info in signature.outputs.values()], {}
    if not all(pending):  # A sparse or ragged output names its parts elsewhere.
        return top_level
    while pending:
        name = pending.pop().removeprefix("^").partition(":")[0]
        if name in top_level and name not in nodes:
            nodes[name] = top_level[name]
            pending += nodes[name].input
    return nodes


def reachable(names: Iterable[str], functions: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `names` that are functions, and all that they call."""
    found, pending = {}, list(names)
    while pending:
        if (name := pending.pop()) in functions and name not in found:
            found[name] = functions[name]
            pending += (callee for node in found[name].node_def for callee in callees(node))
    return found


def callees(node: Any) -> Iterator[str]:
    yield node.op
    for value in node.attr.values():
        yield from (function.name for function in (value.func, *value.list.func) if function.name)


def numpy_type(dtype: int) -> np.dtype:
    if DTYPES[dtype][0] == "bfloat16":
        import ml_dtypes  # noqa: F401 - it teaches NumPy the name, which can take a second.
    return np.dtype(DTYPES[dtype][0])


def spec_of(dtype: int, shape: Any) -> TensorSpec:
    sizes = tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)
    return TensorSpec(numpy_type(dtype), None if shape.unknown_rank else sizes)


def array_of(tensor: Any) -> np.ndarray:
    dtype, field = numpy_type(tensor.dtype), DTYPES[tensor.dtype][1]
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.tensor_content:
        return np.frombuffer(tensor.tensor_content, dtype).reshape(shape)
    # The last value that is listed fills the rest.
    values = list(getattr(tensor, field)) or [b"" if dtype.hasobject else 0]
    values = (values + values[-1:] * math.prod(shape))[: math.prod(shape)]
    if field == "half_val":
        return np.array(values, np.uint16).view(dtype).reshape(shape)
    return np.array(values, dtype).reshape(shape)
