"""ONNX op types, grouped by what passes may assume of them."""

COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
# Each result depends on the elements at its own position alone, after broadcasting.
ELEMENTWISE = COMPARISONS | frozenset(
    {"Abs", "Add", "And", "Cast", "Ceil", "Clip", "Cos", "Div", "Elu", "Erf", "Exp", "Floor"}
    | {"Gelu", "HardSigmoid", "HardSwish", "Identity", "IsInf", "IsNaN", "LeakyRelu", "Log", "Max"}
    | {"Min", "Mul", "Neg", "Not", "Or", "PRelu", "Pow", "Reciprocal", "Relu", "Round", "Selu"}
    | {"Sigmoid", "Sign", "Sin", "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Tanh", "Where"}
)
# They move or pick elements, and compute none.
MOVING = frozenset(
    {"Concat", "DepthToSpace", "Expand", "Gather", "GatherElements", "GatherND", "Identity"}
    | {"MaxPool", "Pad", "ReduceMax", "ReduceMin", "Reshape", "ReverseSequence", "Slice"}
    | {"SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Trilu", "Unsqueeze"}
)
CONVOLUTIONS = frozenset({"Conv", "ConvTranspose"})
# The "layers": they multiply matrices on tensor cores, which is where a lower precision pays.
MATMUL_LIKE = CONVOLUTIONS | {"Einsum", "GRU", "LSTM", "MatMul"}
# Channels-first, with a scale and an offset for each channel. It is expanded before export.
GROUP_NORM = "GroupNormalization"
NORMS = frozenset({GROUP_NORM, "InstanceNormalization", "LayerNormalization"})
# Ops that may stand between an input of the engine and a size.
SIZE_ARITHMETIC = frozenset(
    {"Abs", "Add", "And", "Cast", "Concat", "Div", "Equal", "Expand", "Gather", "Greater"}
    | {"GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Max", "Min", "Mul", "Neg", "Not"}
    | {"Or", "ReduceProd", "Reshape", "Slice", "Split", "Squeeze", "Sub", "Transpose"}
    | {"Unsqueeze", "Where"}
)
# TensorRT computes a larger tensor on the GPU, even if a size follows from it.
MAX_HOST_ELEMENTS = 64
