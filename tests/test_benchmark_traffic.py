"""The traffic benchmark sees a wrong answer, and calls no target met that it has not shown."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.traffic import targets
from benchmarks.traffic.cases import Case
from benchmarks.traffic.clients import closed_loop, open_loop, submitted
from benchmarks.traffic.results import TOLERANCE, Results

ANSWERS = np.random.default_rng(0).standard_normal((40, 3, 700), np.float32)
CASES = [Case({"index": np.array(index)}, answer) for index, answer in enumerate(ANSWERS)]


@pytest.mark.parametrize("fault", [ANSWERS[8], ANSWERS[7] * math.nan, ANSWERS[7][:2]])
def test_one_wrong_answer_among_many_is_seen(fault):
    def call(request):
        return fault if request["index"] == 7 else ANSWERS[request["index"]]

    log = closed_loop([call] * 3, CASES, math.inf)
    assert log.figures()["calls"] == len(CASES)
    assert log.error > TOLERANCE
    assert CASES[7].whole_error(fault) > TOLERANCE


def test_right_answers_have_no_error():
    log = open_loop([lambda request: ANSWERS[request["index"]]] * 3, CASES, 0.01, 5000)
    assert log.error == 0


def test_each_future_is_held_against_its_own_request():
    def error(shift):
        with ThreadPoolExecutor(2) as pool:

            def submit(request):
                return pool.submit(dict, y=ANSWERS[request["index"] - shift])

            return submitted(submit, "y", CASES, 5, 0.01).error

    assert error(0) == 0 and error(1) > TOLERANCE


def verdicts(what, **row):
    table = targets.table(Results([{"model": "ResNet50", "contender": "load", "error": 0} | row]))
    return [line[-1] for line in table if what in line[1]]


@pytest.mark.parametrize(
    ("ms", "error", "verdict"), [(3, 0, "met"), (4, 0, "missed"), (3, 1, "not measured")]
)
def test_a_time_counts_only_with_right_answers(ms, error, verdict):
    row = {"test": "batch 32", "median_ms": ms, "error": error}
    assert verdicts("batch 32: time", **row) == [verdict]
    assert verdicts(": error", **row) == ["missed"] * error


@pytest.mark.parametrize(
    ("calls", "growth", "verdict"),
    [(100_000, 20, "met"), (500, 20, "run too short"), (500, 400, "missed")],
)
def test_a_short_run_cannot_meet_the_memory_target(calls, growth, verdict):
    row = {"test": "long run", "calls": calls, "host_growth_mb": growth}
    assert verdicts("load: host memory growth", **row) == [verdict]
