import tensorflow as tf

from tests.convert.shorthand import case, int32, of_each_type

TWO_SIZES = [(2, 4, 5, 3)], [(6, 7, 9, 3)]
BORDERS = [[0, 0], [1, 3], [2, 0], [0, 1]]

CASES = [
    case(
        "Pad PadV2",
        lambda x: [tf.pad(x, BORDERS), tf.pad(x, BORDERS, constant_values=-1.5)],
        *TWO_SIZES,
    ),
    case(
        "PadV2 / types",
        lambda *xs: [tf.pad(x, [[1, 0], [2, 3]], constant_values=x[0, 1]) for x in xs],
        of_each_type(2, 3),
        of_each_type(4, 3),
    ),
    case("Pad / empty input", lambda x: tf.pad(x, [[1, 2], [0, 1]]), [(2, 3)], [(0, 3)]),
    case(
        "Pad / borders from shapes",
        lambda x: tf.pad(x, [[0, 0], [0, 8 - tf.shape(x)[1]], [tf.shape(x)[0], 1], [0, 0]]),
        *TWO_SIZES,
    ),
    case(
        "Pad / borders from an input",
        lambda x, n: [tf.pad(x, tf.reshape(n, [2, 2])), tf.pad(x, [[0, 0], [n[2], 1]])],
        [(2, 5), int32(0, 1, 2, 0)],
        [(3, 5), int32(3, 2, 4, 1)],
    ),
    case(
        "MirrorPad",
        lambda x: [
            tf.pad(x, BORDERS, "REFLECT"),
            tf.pad(x, [[2, 1], [4, 3], [0, 0], [0, 3]], "SYMMETRIC"),
            tf.pad(x, [[0, 0], [0, 0], [1, tf.shape(x)[0]], [0, 0]], "REFLECT"),
        ],
        *TWO_SIZES,
    ),
]
