"""Keeps the result of a convolution from being one pixel, which TensorRT-RTX 1.6 gets wrong.

Such a convolution computes one more column, which is then cut off. That costs two copies, so it is
done only where the shapes that an engine is built for call for it.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tf2trt_ext.engine.build.recipe import Recipe, graphs_of


def convolutions_at_risk(recipe: Recipe) -> set[str]:
    """Their names."""
    if not recipe.target.has("one_pixel_convolutions"):
        return set()
    graphs = graphs_of(onnx.ModelProto.FromString(recipe.network).graph)
    convolutions = (node for graph in graphs for node in graph.node if node.op_type == "Conv")
    return {node.name for node in convolutions if not _is_pointwise(node)}


def _is_pointwise(convolution: onnx.NodeProto) -> bool:
    """TensorRT gets those right, and squeeze-and-excitation blocks are full of them."""
    kernel, strides = (set(_ints(convolution, name)) for name in ("kernel_shape", "strides"))
    return kernel == {1} and strides <= {1}


def with_another_column(recipe: Recipe, convolutions: Collection[str]) -> Recipe:
    model = onnx.ModelProto.FromString(recipe.network)
    # Bodies come first, since replacing a graph's nodes copies the bodies in them.
    for graph in reversed(list(graphs_of(model.graph))):
        nodes = [
            new
            for node in graph.node
            for new in (_widened(node) if node.name in convolutions else [node])
        ]
        graph.ClearField("node")
        graph.node.extend(nodes)
    return replace(recipe, network=model.SerializeToString(deterministic=True))


def _widened(convolution: onnx.NodeProto) -> list[onnx.NodeProto]:
    """One more stride of zeros changes no other column, whichever way the padding is given."""
    nodes: list[onnx.NodeProto] = []
    result = convolution.output[0]

    def op(kind: str, *inputs: str, **attrs: onnx.TensorProto) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"{result}_wider_{len(nodes)}"], **attrs))
        return nodes[-1].output[0]

    def vector(*values: int) -> str:
        return op("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    stride = (_ints(convolution, "strides") or [1])[-1]
    convolution.input[0] = op("Pad", convolution.input[0], vector(0, stride), "", vector(-1))
    convolution.output[0] = wider = f"{result}_wider"
    cut = helper.make_node("Slice", [wider, vector(0), vector(-1), vector(-1)], [result])
    return [*nodes, convolution, cut]


def _ints(node: onnx.NodeProto, name: str) -> list[int]:
    return [size for each in node.attribute if each.name == name for size in each.ints]
