"""Decides which variables become constants, and folds a program with them."""

from dataclasses import replace

import tensorflow as tf

from tf2trt_ext.ir.graph import Spec
from tf2trt_ext.saved_model.program import Program
from tf2trt_ext.saved_model.read.source import Source
from tf2trt_ext.saved_model.read.stablehlo.expansion import expand_modules, with_unread_inputs
from tf2trt_ext.saved_model.read.stablehlo.write_backs import drop_write_backs
from tf2trt_ext.saved_model.simplify.fixed_sizes import fix_sizes
from tf2trt_ext.saved_model.simplify.fold import fold
from tf2trt_ext.saved_model.simplify.increments import fuse_increments
from tf2trt_ext.saved_model.simplify.shape_values import expose_shape_values
from tf2trt_ext.saved_model.simplify.variable_reads import use_plain_reads

# A larger weight stays a variable that the engine reads, as baking would store it twice more.
MAX_BAKED_BYTES = 256 << 20


def bake(source: Source, program: Program) -> Program:
    # A variable that differs from what is stored is a slice of that, or does not load at all.
    variables = {
        name: (key, spec)
        for name, (key, spec) in program.read_only.items()
        if key in source.stored_specs
        and spec.refined_by(source.stored_specs[key].shape) == source.stored_specs[key]
    }
    drop_write_backs(program.graph, variables)
    use_plain_reads(program.graph, {name: spec for name, (_, spec) in variables.items()})
    resident = {name: key for name, (key, spec) in variables.items() if not _is_bakeable(spec)}
    baked = {
        n: source.variable_value(key) for n, (key, _) in variables.items() if n not in resident
    }
    graph = fold(expand_modules(program.graph, {}), baked, program.constants)
    kept: dict[str, str] = {}
    while unfit := with_unread_inputs(graph):
        kept |= unfit
        graph = fold(expand_modules(program.graph, kept), baked, program.constants)
    fuse_increments(graph)
    fix_sizes(graph)
    expose_shape_values(graph)
    return replace(program, graph=graph, resident=resident)


def _is_bakeable(spec: Spec) -> bool:
    size = tf.TensorShape(spec.shape).num_elements()
    is_plain = spec.dtype not in (tf.string, tf.variant)
    return is_plain and size is not None and size * spec.dtype.size <= MAX_BAKED_BYTES
