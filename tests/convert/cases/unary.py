import tensorflow as tf

from tests.convert.builders import (
    HALVES,
    INF,
    NAN,
    dynamic_case,
    each_op,
    floats,
    full_range,
    raw,
)
from tf2trt_ext.testing import OpCase, random_array

DOMAINS = {
    "anywhere": (["Abs", "Neg", "Square", "Sign", "Exp", "Expm1", "Erf", "Erfc"], -2, 3),
    "rounding": (["Ceil", "Floor", "Round"], -20, 30),
    "trigonometric": (["Sin", "Cos", "Atan", "Sinh", "Cosh", "Asinh"], -4, 5),
    "within_one": (["Tan", "Acos", "Asin", "Atanh", "Log1p"], -0.9, 0.95),
    "above_one": (["Log", "Log1p", "Sqrt", "Rsqrt", "Reciprocal", "Inv", "Acosh"], 1.1, 40),
}
INTEGER_OPS = ["Abs", "Neg", "Square", "Sign"]
SPECIAL = floats(NAN, INF, -INF, 0, -0.0, -1, 1, -2.5, 0.25)
AT_SPECIAL_VALUES = ["Abs", "Sign", "Exp", "Expm1", "Log", "Log1p", "Sqrt", "Rsqrt", "Erfc", "Inv"]
CLASSIFIERS = ["IsNan", "IsInf", "IsFinite"]


def gelu_with_erf(x):
    """As TensorFlow 2.18 writes it."""
    return 0.5 * x * (1 + tf.math.erf(x / tf.cast(2**0.5, x.dtype)))


CASES = [
    dynamic_case(
        f"{name}_{dtype.name}",
        each_op(ops),
        lambda n, dtype=dtype, low=low, high=high: [
            random_array(n, 3, 5, dtype=dtype, low=low, high=high)
        ],
        ops,
    )
    for name, (ops, low, high) in DOMAINS.items()
    for dtype in (tf.float32, *HALVES)
] + [
    dynamic_case(
        "integers",
        each_op(INTEGER_OPS),
        lambda n: [full_range(n, 50, dtype=dtype) for dtype in (tf.int8, tf.int32, tf.int64)],
        INTEGER_OPS,
    ),
    OpCase(
        "halves_round_to_even",
        each_op(["Round", "Rint"]),
        [floats(-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 3.5, NAN)],
        ["Round", "Rint"],
        tolerance=0,
    ),
    OpCase("special_values", each_op(AT_SPECIAL_VALUES), [SPECIAL], AT_SPECIAL_VALUES),
    OpCase(
        "classification",
        each_op(CLASSIFIERS),
        [SPECIAL.astype(dtype.as_numpy_dtype) for dtype in (tf.float32, *HALVES)],
        CLASSIFIERS,
    ),
    OpCase(
        "accurate_near_zero",
        lambda x: [raw(op, x) / x for op in ("Log1p", "Expm1")],
        [floats(1e-20, -3e-12, 1e-8, -2e-7, 5e-5, -1e-3, 0.07, -0.499, 0.499, 0.501, -0.501)],
        ["Log1p", "Expm1"],
        tolerance=1e-6,
    ),
    OpCase(
        "erfc_keeps_its_tail",
        lambda x: tf.math.log(tf.math.erfc(x)),
        [floats(-3, 0.1, 1, 2.5, 4, 5.5, 7, 9)],
        ["Erfc"],
    ),
    dynamic_case(
        "gelu",
        lambda *xs: [tf.nn.gelu(x, approximate) for x in xs for approximate in (False, True)],
        lambda n: [random_array(n, 3, 5, dtype=dtype) for dtype in (tf.float32, *HALVES)],
        ["Erfc", "Tanh", "Pow"],
    ),
    dynamic_case(
        "gelu_with_erf",
        lambda *xs: [gelu_with_erf(x) for x in xs],
        lambda n: [random_array(n, 3, 5, dtype=dtype) for dtype in (tf.float32, *HALVES)],
        ["Erf"],
    ),
    dynamic_case(
        "almost_gelu",
        lambda x, y: [
            0.5 * x * tf.math.erfc(-y * 0.5**0.5),
            0.5 * x * tf.math.erfc(-x * 0.7),
            0.4 * x * tf.math.erfc(-x * 0.5**0.5),
            0.5 * x * (1 + tf.math.erf(y / 2**0.5)),
            0.5 * x * (1 + tf.math.erf(2**0.5 / x)),
            0.5 * x * (2 + tf.math.erf(x / 2**0.5)),
        ],
        lambda n: [random_array(n, 5), random_array(n, 5, seed=1)],
        ["Erfc"],
    ),
]
