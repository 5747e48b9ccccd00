"""What holds of a whole signature: that its rows are independent, and that it masks padding."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import tensorflow as tf

from tf2trt_ext import bugs
from tf2trt_ext.axes import confirm, pad_values, state
from tf2trt_ext.axes.labels import UncuttableError, UntracedError, output_labels
from tf2trt_ext.axes.padding import BATCH_LABEL, UNPADDED, Labels, Padding, Shapes
from tf2trt_ext.ir.graph import Node, Tensor
from tf2trt_ext.pipeline.merging import Merging
from tf2trt_ext.pipeline.reading import read
from tf2trt_ext.samples.observer import Observer
from tf2trt_ext.samples.reading import Sample
from tf2trt_ext.saved_model.keras_seeds import is_seed
from tf2trt_ext.saved_model.program import Program, Reading
from tf2trt_ext.saved_model.read.source import Source

_MADE_UP_ROWS, _MADE_UP_LENGTH = 3, 32
_MAX_SAMPLES = 3


def find_out(folder: str | os.PathLike[str], key: str, tags: Iterable[str]) -> Merging:
    try:
        source = Source(folder, tags)
        source.require_signature(key)
        return mergings(source, read(source), {key: ()})[key]
    except ValueError as error:
        return Merging(f"its graph cannot be read ({error})", writes_state=True)


def mergings(
    source: Source, reading: Reading, samples: Mapping[str, Iterable[Sample]]
) -> dict[str, Merging]:
    """For each signature that `samples` has a key for. It may have no samples."""
    found = {key: Merging(why, writes_state=True) for key, why in reading.unreadable.items()}
    for program in reading.programs:
        last = None
        for key in (key for key in samples if key in program.signatures):
            if last is None or last.why_not:  # A reason may name this signature's own inputs.
                last = _merging(Signature(source, program, key), samples[key])
            found[key] = last
    return dict(sorted(found.items()))


def _merging(signature: Signature, samples: Iterable[Sample]) -> Merging:
    with bugs.optional("following the batch axis", "The signature's calls are not merged."):
        return Merging(signature.why_not_merged(samples), bool(signature.effects))
    return Merging("following its batch axis failed, by a bug in tf2trt_ext", writes_state=True)


def _smallest_and_longest(padding: Padding, samples: Sequence[Shapes]) -> set[int]:
    """The indices of the samples that test a promise. All of them may not fit in memory."""
    indices, sizes = range(len(samples)), list(map(padding.sizes_of, samples))
    by_volume = sorted(indices, key=lambda index: sum(map(math.prod, samples[index])))
    longest = (
        max((sizes[index][label], index) for index in indices)[1] for label in padding.labels
    )
    return {*by_volume[:_MAX_SAMPLES], *longest}


class Signature:
    def __init__(self, source: Source, program: Program, key: str) -> None:
        self._source, self._program, self._key = source, program, key
        self._graph, self._inputs = program.graph, program.signatures[key]

    @cached_property
    def effects(self) -> list[Node]:
        objects = self._source.meta_graph.object_graph_def.nodes
        seeds = {
            argument
            for argument, captured in self._program.captures.items()
            if isinstance(captured, int) and is_seed(objects[captured].variable.name)
        }
        found = state.nodes_with_effects(self._graph, self._graph.nodes)
        return state.without_seed_counting(self._graph, found, seeds)

    def why_not_merged(self, samples: Iterable[Sample]) -> str | None:
        if self.effects:
            return state.why_unrepeatable(self.effects[0])
        fed = {argument for wanted in self._inputs for argument in wanted.arguments}
        if not self._inputs or set(self._graph.arguments) - fed - self._program.captures.keys():
            return "it has no inputs, or one that is sparse or ragged"
        for wanted in self._inputs:
            if wanted.spec.dtype in (tf.resource, tf.variant):
                return f"its input {wanted.name!r} is {wanted.spec}, which is no array"
            if not wanted.spec.shape or wanted.spec.shape[0] is not None:
                return f"its input {wanted.name!r} is {wanted.spec}, with no varying first axis"
        labels = [[BATCH_LABEL] + [UNPADDED] * len((i.spec.shape or ())[1:]) for i in self._inputs]
        try:
            padding = self._traced(labels, [None] * len(labels))
        except UntracedError as error:
            return str(error)
        for tensor, each in zip(self._graph.results, padding.outputs, strict=True):
            if list(each[:1]) != [BATCH_LABEL]:
                return (
                    f"the output of node {tensor.node!r} does not have the batch as its first axis"
                )
        first = itertools.islice(samples, _MAX_SAMPLES)
        requests = [r for r in map(self._request, first) if len({len(x) for x in r}) == 1]
        try:
            if confirm.rows_agree(self._run, padding, requests or [self._made_up()], self._limit):
                return None
        except tf.errors.OpError:
            # The proof stands. A made-up row may be invalid, and a merged call that fails is safe.
            return None
        return "a row's answer changed with its neighbours when it was tried"

    def padded_inputs(
        self, values: Mapping[str, np.ndarray], samples: Callable[[], Iterable[Sample]]
    ) -> dict[Tensor, pad_values.PaddedInput]:
        """Tests the promise of `pad_values`. Returns what it allows, by the program's argument."""
        shapes = [[x.shape for x in self._request(sample)] for sample in samples()]
        if not shapes:
            raise ValueError(
                f"pad_values is for the signature {self._key!r}, which has no samples. Give some."
            )
        if self.effects:
            effect = state.why_unrepeatable(self.effects[0])
            raise ValueError(f"pad_values cannot be tested, as {effect}. Leave pad_values out.")
        padded = pad_values.labelled(values, self._inputs, shapes)
        labels = [
            padded[wanted.name].labels if wanted.name in padded else [UNPADDED] * len(shape)
            for wanted, shape in zip(self._inputs, shapes[0], strict=True)
        ]
        try:
            padding = self._traced_lengths(
                labels, [values.get(i.name) for i in self._inputs], shapes
            )
        except UntracedError as error:
            raise ValueError(f"pad_values cannot be used: {error}. Leave it out.") from None
        chosen = _smallest_and_longest(padding, shapes)
        requests = [self._request(each) for index, each in enumerate(samples()) if index in chosen]
        if why := confirm.why_padding_shows(self._run, padding, requests, self._limit):
            raise ValueError(
                f"The model does not ignore the padding of pad_values: {why}. Name every input "
                "that has the padded axis, with a value that the model masks, or leave it out."
            )
        return {
            Tensor(argument): padded[wanted.name]
            for wanted in self._inputs
            if wanted.name in padded
            for argument in wanted.arguments
        }

    def _traced_lengths(
        self, labels: Labels, values: Sequence[np.ndarray | None], samples: Sequence[Shapes]
    ) -> Padding:
        """With the batch where that holds, as a reshape to [batch, -1, ...] needs to know it."""
        if self._inputs_have_rows() and all(len({s[0] for s in each}) == 1 for each in samples):
            try:
                return self._traced([[BATCH_LABEL, *each[1:]] for each in labels], values)
            except UncuttableError:
                raise
            except UntracedError:
                pass
        return self._traced(labels, values)

    def _inputs_have_rows(self) -> bool:
        return all((wanted.spec.shape or ())[:1] == (None,) for wanted in self._inputs)

    def _traced(self, labels: Labels, values: Sequence[np.ndarray | None]) -> Padding:
        graph, pairs = self._graph, zip(self._inputs, labels, strict=True)
        fed = {Tensor(argument): each for wanted, each in pairs for argument in wanted.arguments}
        outputs = output_labels(graph, graph.nodes, list(fed), list(fed.values()), graph.results)
        return Padding(labels, outputs, values)

    def _request(self, sample: Sample) -> list[np.ndarray]:
        return [sample[wanted.name] for wanted in self._inputs]

    def _made_up(self) -> list[np.ndarray]:
        """Integers are 1 or 2, which most models take as an index or a mask."""
        random, arrays = np.random.default_rng(0), []
        for wanted in self._inputs:
            dtype, sizes = wanted.spec.dtype, (wanted.spec.shape or ())[1:]
            shape = [_MADE_UP_ROWS, *(_MADE_UP_LENGTH if n is None else n for n in sizes)]
            values = random.random(shape) if dtype.is_floating else random.integers(1, 3, shape)
            typed = values.astype(bytes) if dtype == tf.string else values
            arrays.append(typed.astype(dtype.as_numpy_dtype))
        return arrays

    @property
    def _limit(self) -> float:
        return confirm.tolerance_for(self._graph.nodes.values())

    @cached_property
    def _observer(self) -> Observer:
        return Observer(self._source, self._program, [], self._graph.results)

    def _run(self, request: confirm.Request) -> list[np.ndarray]:
        sample = {wanted.name: x for wanted, x in zip(self._inputs, request, strict=True)}
        try:
            with tf.device("CPU:0"):
                values = self._observer.values(self._key, sample)
        except tf.errors.OpError:  # An op or a layout that only the GPU has.
            values = self._observer.values(self._key, sample)
        return [values[tensor] for tensor in self._graph.results]
