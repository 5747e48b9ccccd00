"""Times Hugging Face's BERT-base beside the Keras one, and GPT-2's generate() beside XLA's.

All are in FP16 with random weights, host to host. Needs a GPU and transformers 4.
Run: python -m benchmarks.hugging_face
With --trial and TF2TRT_EXECUTOR=onnxruntime it runs tiny models without a GPU, and stores nothing.
"""

import argparse
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

import tf2trt_ext
from benchmarks import jobs, results_file
from benchmarks.jobs import Steps
from benchmarks.timing import Row, latency
from benchmarks.workloads import FP16_FOR_SAMPLES
from integration import models
from integration.libraries import hugging_face
from integration.libraries.families import stir
from integration.libraries.hugging_face import transformers
from tests import support
from tf2trt_ext.call.fallback import FALLBACK_VARIABLE
from tf2trt_ext.check.error import relative_error
from tf2trt_ext.execution import tf32_off, wait_until_idle

_TOKENS = [tf.TensorSpec((None, None), tf.int32, name) for name in ("ids", "mask")]
_PROMPT_LENGTH, _NEW_TOKENS = 32, 64
_GPT2_POLICIES = {"tf2trt_ext": None, "XLA float32": "float32", "XLA float16": "mixed_float16"}


def _warmed(call: Callable[[], Any]) -> Callable[[], Any]:
    for _ in range(5):
        call()
    wait_until_idle()
    return call


def _timed(call: Callable[[], Any]) -> Row:
    return latency(call, wait=lambda: None)


def _converted(source: Path, requests: list[models.Request]) -> tuple[int, list[Callable[[], Any]]]:
    """The number of its engines, and a warm call for each request."""
    output = source.with_name(f"{source.name} FP16")
    report = support.convert(source, output, requests, **FP16_FOR_SAMPLES)
    os.environ[FALLBACK_VARIABLE] = "false"
    model = tf2trt_ext.load(output)
    calls = [functools.partial(lambda given: model(**given)["output_0"], r) for r in requests]
    return len(report["engines"]), list(map(_warmed, calls))


def _answers(source: Path, requests: list[models.Request]) -> list[np.ndarray]:
    with tf32_off():
        return [answer["output_0"] for answer in support.answers(source, requests)]


def bert(root: Path, contender: str, is_trial: bool) -> Steps:
    ours = models.encoder(1, 32, hugging_face.VOCABULARY) if is_trial else models.encoder()
    if contender == "Keras":
        source = ours.export(root / "keras")
    else:
        config = transformers.BertConfig()
        theirs = hugging_face.tiny("bert") if is_trial else transformers.TFBertModel(config)
        theirs.build_in_name_scope()

        def encode(ids: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
            return {"output_0": theirs(input_ids=ids, attention_mask=mask).last_hidden_state}

        source = support.export(root / "bert", encode, *_TOKENS)
    requests = [ours.request(batch) for batch in (1, 32)]
    answers = _answers(source, requests)
    engines, calls = _converted(source, requests)
    yield None
    for call, expected in zip(calls, answers, strict=True):
        row = {"model": "BERT-base", "contender": contender, "batch": len(expected)}
        error = float(f"{relative_error(call(), expected):.2g}")
        yield row | {"engines": engines, "error": error} | _timed(call)


def _generator(is_trial: bool, policy: str, weights: Any = None) -> tuple[Any, Any]:
    """GPT-2, and a function for its new tokens. With no end token, every call makes as many."""
    tf_keras.mixed_precision.set_global_policy(policy)
    sizes = {"n_layer": 1, "n_embd": 24, "n_head": 2} if is_trial else {}
    model = transformers.TFGPT2LMHeadModel(transformers.GPT2Config(eos_token_id=None, **sizes))
    model.build_in_name_scope()
    if weights is None:
        stir(model, 0.05)  # Or it repeats its last token for good.
    else:
        model.set_weights(weights)

    def generate(ids: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        options = {"max_length": _PROMPT_LENGTH + _NEW_TOKENS, "pad_token_id": 0}
        tokens = model.generate(input_ids=ids, attention_mask=mask, **options)
        return {"output_0": tokens[:, _PROMPT_LENGTH:]}

    return model, generate


def _prompts() -> list[models.Request]:
    random = np.random.default_rng(0)
    prompts = (random.integers(1, 50000, (n, _PROMPT_LENGTH), np.int32) for n in (1, 8))
    return [{"ids": ids, "mask": np.ones_like(ids)} for ids in prompts]


def export_gpt2(root: Path, is_trial: bool) -> Steps:
    with jobs.making(root / "gpt2.ready"):
        model, generate = _generator(is_trial, "float32")
        specs = [tf.TensorSpec((None, _PROMPT_LENGTH), tf.int32, spec.name) for spec in _TOKENS]
        source = support.export(root / "gpt2", generate, *specs)
        np.savez(root / "gpt2_weights.npz", *model.get_weights())
        np.savez(root / "gpt2_answers.npz", *_answers(source, _prompts()))
    yield from ()


def _worst_choice(model: Any, prompt: np.ndarray, tokens: np.ndarray) -> float:
    """How far a token's logit is below the best, after its own text, in standard deviations."""
    with tf32_off():
        logits = model(np.hstack([prompt, tokens[:, :-1]])).logits[:, _PROMPT_LENGTH - 1 :].numpy()
    chosen = np.take_along_axis(logits, tokens[..., None], -1)[..., 0]
    return float(np.max((logits.max(-1) - chosen) / logits.std(-1)))


def gpt2(root: Path, contender: str, is_trial: bool) -> Steps:
    """After one close choice in 16 bits the texts part, so a row has the share of equal tokens."""
    jobs.wait_for(root / "gpt2.ready")
    row: Row = {"model": "GPT-2", "contender": contender}
    weights = list(np.load(root / "gpt2_weights.npz").values())
    judge, _ = _generator(is_trial, "float32", weights)
    if policy := _GPT2_POLICIES[contender]:
        function = tf.function(_generator(is_trial, policy, weights)[1], jit_compile=True)
        calls = [
            _warmed(functools.partial(lambda given: function(**given)["output_0"].numpy(), request))
            for request in _prompts()
        ]
    else:
        row["engines"], calls = _converted(root / "gpt2", _prompts())
    pairs = zip(_prompts(), calls, strict=True)
    choices = [_worst_choice(judge, prompt["ids"], call()) for prompt, call in pairs]
    yield None
    answers = np.load(root / "gpt2_answers.npz").values()
    for call, expected, worst_choice in zip(calls, answers, choices, strict=True):
        times = _timed(call)
        yield (row | times) | {
            "batch": len(expected),
            "tokens_per_s": round(1000 * expected.size / times["median_ms"]),
            "equal_tokens": round(float(np.mean(call() == expected)), 3),
            "worst_choice": round(worst_choice, 4),
        }


def plan(root: Path, is_trial: bool = False) -> list[jobs.Job]:
    planned: list[jobs.Job] = [(export_gpt2, (root, is_trial))]
    planned += [(bert, (root, contender, is_trial)) for contender in ("Keras", "Hugging Face")]
    return planned + [(gpt2, (root, contender, is_trial)) for contender in _GPT2_POLICIES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trial", action="store_true", help="tiny models, and no stored results")
    results_file.add_option(parser, "hugging_face")
    arguments = parser.parse_args()
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        rows = jobs.run(plan(Path(folder), arguments.trial), 540)
    if not arguments.trial:
        results_file.write(arguments.output, rows=rows)


if __name__ == "__main__":
    main()
