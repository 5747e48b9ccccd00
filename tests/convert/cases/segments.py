import tensorflow as tf

from tests.convert.shorthand import case, int32

SORTED = [f"Segment{kind}" for kind in ("Max", "Mean", "Min", "Prod", "Sum")]


def each_kind(x):
    ids = [1, 1, 1, 2, 4, 4]
    ops = [getattr(tf.raw_ops, op) for op in SORTED]
    return [op(data=data, segment_ids=ids) for op in ops for data in (x, x[:, 0])]


def by_rows(x, ids):
    ops = tf.math.unsorted_segment_max, tf.math.unsorted_segment_min, tf.math.unsorted_segment_sum
    return [
        op(data, ids, tf.shape(x)[0] * 3) for op in ops for data in (x, tf.cast(x * 9, "int32"))
    ]


def flattened(x):
    rows = tf.math.unsorted_segment_prod(tf.shape(x), [0, 0, -1], 1)
    return tf.reshape(tf.exp(x), tf.concat([rows, [2, 4]], 0))


CASES = [
    case(" ".join(SORTED), each_kind, [(6, 2)], [(6, 5)]),
    case(
        "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum / a varying number",
        by_rows,
        [(2, 3, 4), int32([0, 5, 0], [-1, 2, 5])],
        [(3, 2, 4), int32([8, 1], [1, 1], [0, 8])],
    ),
    case(
        "UnsortedSegmentProd / many",
        lambda x, ids: tf.math.unsorted_segment_prod(x, ids, 1000),
        [(3, 5), int32(999, 0, 7)],
        refused="up to 64",
    ),
    case("UnsortedSegmentProd / of a shape", flattened, [(2, 3, 8)], [(4, 5, 8)]),
]
