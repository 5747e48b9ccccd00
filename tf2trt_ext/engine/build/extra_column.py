"""Keeps a convolution from giving one pixel, and a batch of products from one row each.

TensorRT-RTX 1.6 gets those wrong. So the layer computes one more column, which is then cut off.
That can cost two copies, and is done only where the shapes that an engine is built for call for it.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tf2trt_ext.engine.build.recipe import Recipe, graphs_of
from tf2trt_ext.ir.folding import FOLDABLE_OPS


def nodes_at_risk(recipe: Recipe) -> set[str]:
    """Their names, whatever their shapes."""
    model = onnx.ModelProto.FromString(recipe.network)
    weights = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type in FOLDABLE_OPS and weights.issuperset(node.input):
            weights.update(node.output)

    def is_at_risk(node: onnx.NodeProto) -> bool:
        if node.op_type == "Conv":
            return recipe.target.has("one_pixel_convolutions") and not _is_pointwise(node)
        is_product = node.op_type == "MatMul" and node.input[1] not in weights
        return is_product and recipe.target.has("one_row_products")

    return {
        node.name for graph in graphs_of(model.graph) for node in graph.node if is_at_risk(node)
    }


def _is_pointwise(convolution: onnx.NodeProto) -> bool:
    """TensorRT gets those right, and squeeze-and-excitation blocks are full of them."""
    kernel, strides = (set(_ints(convolution, name)) for name in ("kernel_shape", "strides"))
    return kernel == {1} and strides <= {1}


def with_another_column(recipe: Recipe, names: Collection[str]) -> Recipe:
    model = onnx.ModelProto.FromString(recipe.network)
    # Bodies come first, since replacing a graph's nodes copies the bodies in them.
    for graph in reversed(list(graphs_of(model.graph))):
        nodes = [
            new for node in graph.node for new in (_widened(node) if node.name in names else [node])
        ]
        graph.ClearField("node")
        graph.node.extend(nodes)
    return replace(recipe, network=model.SerializeToString(deterministic=True))


def _widened(layer: onnx.NodeProto) -> list[onnx.NodeProto]:
    """One more stride of zeros changes no other column, however a convolution is padded."""
    nodes: list[onnx.NodeProto] = []
    result = layer.output[0]

    def op(kind: str, *inputs: str, **attrs: onnx.TensorProto) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"{result}_wider_{len(nodes)}"], **attrs))
        return nodes[-1].output[0]

    def vector(*values: int) -> str:
        return op("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    port, stride = int(layer.op_type == "MatMul"), (_ints(layer, "strides") or [1])[-1]
    layer.input[port] = op("Pad", layer.input[port], vector(0, stride), "", vector(-1))
    layer.output[0] = wider = f"{result}_wider"
    cut = helper.make_node("Slice", [wider, vector(0), vector(-1), vector(-1)], [result])
    return [*nodes, layer, cut]


def _ints(node: onnx.NodeProto, name: str) -> list[int]:
    return [size for each in node.attribute if each.name == name for size in each.ints]
