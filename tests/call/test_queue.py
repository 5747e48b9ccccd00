"""Merging and queueing, on a runner that the test holds back."""

import concurrent.futures
import gc
import sys
import threading
import weakref

import numpy as np
import pytest

from tf2trt_ext import ClosedError, QueueFullError
from tf2trt_ext.call import signature
from tf2trt_ext.call.runner import TensorSpec

SPEC = TensorSpec(np.dtype("int64"), (None, None))


class Doubler:
    inputs, outputs, defaults = {"x": SPEC}, {"y": SPEC}, {}

    def __init__(self, sizes=None):
        self.batches, self.threads, self._sizes = [], [], sizes
        self.gate, self.entered = threading.Event(), threading.Semaphore(0)

    def run(self, arrays):
        return self.run_merged([arrays], [len(arrays[0])])[0]

    def run_merged(self, requests, rows):
        self.entered.release()
        assert self.gate.wait(30)
        self.batches.append(np.concatenate([x for (x,) in requests]).shape)
        self.threads.append(threading.current_thread())
        if any((x < 0).any() for (x,) in requests):
            raise ArithmeticError("negative")
        return [{"y": x * 2} for (x,) in requests]

    def group_of(self, shapes):
        return shapes[0][1:]

    def batch_sizes(self, shapes, largest):
        return self._sizes or range(1, largest + 1)


def busy(runner, largest=8, limit=100, on_batch=None):
    """A signature whose lanes are taken until the runner's gate opens, by requests of width 9."""
    call = signature.Signature(runner, largest, limit, on_batch)
    for _ in range(call._queue._lanes):
        call.submit(x=np.zeros((1, 9), "int64"))
        assert runner.entered.acquire(timeout=30)
    return call


def answer_all(runner, call, requests):
    """The batches that the requests ran in."""
    futures = [call.submit(x=x) for x in requests]
    runner.gate.set()
    for x, future in zip(requests, futures, strict=True):
        if (x < 0).any():
            assert isinstance(future.exception(30), ArithmeticError)
        else:
            np.testing.assert_array_equal(future.result(30)["y"], x * 2)
    signature.close([call])
    return sorted(shape for shape in runner.batches if shape[1] != 9)


def requests_of(*shapes):
    return [np.full(shape, index) for index, shape in enumerate(shapes)]


def test_a_lone_call_runs_in_its_own_thread():
    runner = Doubler()
    runner.gate.set()
    assert signature.Signature(runner, 8, 1, None)(x=[[4]])["y"] == 8
    assert runner.threads == [threading.current_thread()]


@pytest.mark.parametrize(
    ("shapes", "sizes", "batches"),
    [
        ([(1, 2)] * 11, None, [(3, 2), (8, 2)]),
        ([(5, 2), (2, 2), (2, 2)], None, [(2, 2), (7, 2)]),
        ([(1, 2), (1, 3), (2, 2), (1, 3)], None, [(2, 3), (3, 2)]),
        ([(1, 2), (20, 2), (0, 2), (1, 2)], None, [(0, 2), (2, 2), (20, 2)]),
        ([(1, 2)] * 6, {1, 4}, [(1, 2), (1, 2), (4, 2)]),
    ],
)
def test_requests_that_fit_together_are_merged(shapes, sizes, batches):
    runner = Doubler(sizes)
    assert answer_all(runner, busy(runner), requests_of(*shapes)) == batches


def test_beside_a_batch_another_starts_once_as_many_wait():
    runner, held, gate = Doubler(), threading.Semaphore(0), threading.Event()

    def hold_a_batch_of_three(rows, waits):
        if rows == 3 and not gate.is_set():
            held.release()
            assert gate.wait(30)

    call = busy(runner, on_batch=hold_a_batch_of_three)
    futures = [call.submit(x=[[row]]) for row in range(3)]
    runner.gate.set()
    assert held.acquire(timeout=30)
    futures += [call.submit(x=[[row]]) for row in range(3, 5)]
    assert not concurrent.futures.wait(futures, 0.05).done
    futures.append(call.submit(x=[[5]]))
    assert held.acquire(timeout=30)
    gate.set()
    assert [future.result(30)["y"].item() for future in futures] == [0, 2, 4, 6, 8, 10]


def test_without_a_batch_size_nothing_is_merged():
    runner = Doubler()
    assert answer_all(runner, busy(runner, None), requests_of(*[(1, 2)] * 3)) == [(1, 2)] * 3


def test_a_bad_request_fails_alone():
    runner, requests = Doubler(), requests_of(*[(1, 2)] * 8)
    requests[5] *= -1
    assert (8, 2) in answer_all(runner, busy(runner), requests)


def test_a_full_queue_refuses_and_a_cancelled_request_frees_its_place():
    runner = Doubler()
    call = busy(runner, limit=2)
    first, second = call.submit(x=[[1]]), call.submit(x=[[2]])
    for refused in (call, call.submit):
        with pytest.raises(QueueFullError, match="max_queue_size"):
            refused(x=[[3]])
    assert first.cancel() and first.cancel()
    assert first in concurrent.futures.wait([first], 0).done
    assert answer_all(runner, call, requests_of((1, 1))) == [(2, 1)]
    assert second.result()["y"] == 4


def test_an_array_may_be_filled_anew_after_submit():
    runner, x = Doubler(), np.ones((1, 1), "int64")
    future = busy(runner).submit(x=x)
    x[:] = 50
    runner.gate.set()
    assert future.result(30)["y"] == 2


def test_the_hook_hears_of_batches_and_its_failure_is_only_logged(caplog):
    heard = []

    def hook(rows, waits):
        heard.append((rows, len(waits), min(waits) > 0))
        raise KeyError

    runner = Doubler()
    answer_all(runner, busy(runner, on_batch=hook), requests_of((2, 2), (3, 2)))
    assert (5, 2, True) in heard and "on_batch failed" in caplog.text


def test_a_callback_may_call_and_close():
    runner, answers = Doubler(), []
    call, both = busy(runner), threading.Barrier(2)

    def call_again(_):
        both.wait(30)  # Now no lane is free.
        answers.append(call(x=[[5]])["y"].item())
        both.wait(30)
        signature.close([call])
        done.release()

    done = threading.Semaphore(0)
    for x in requests_of((1, 1), (1, 2)):
        call.submit(x=x).add_done_callback(call_again)
    runner.gate.set()
    assert done.acquire(timeout=30) and done.acquire(timeout=30) and answers == [10, 10]


def test_a_callback_that_exits_does_not_stop_the_others():
    runner = Doubler()
    call = busy(runner)
    call.submit(x=[[1, 1]]).add_done_callback(sys.exit)
    assert answer_all(runner, call, requests_of((1, 2))) == [(2, 2)]


def test_closing_answers_what_is_queued_and_frees_the_runner():
    runner = Doubler()
    call, gate, alive = busy(runner), runner.gate, weakref.ref(runner)
    del runner
    future = call.submit(x=[[3]])
    threading.Timer(0.05, gate.set).start()
    signature.close([call])
    assert future.result(0)["y"] == 6 and alive() is None
    with pytest.raises(ClosedError):
        call.submit(x=[[3]])


def test_workers_end_with_their_signature():
    runner = Doubler()
    future = busy(runner).submit(x=[[3]])
    runner.gate.set()
    assert future.result(30)["y"] == 6
    gc.collect()
    for thread in runner.threads:
        thread.join(30)
        assert not thread.is_alive()


def test_many_threads_each_get_their_own_answer():
    runner = Doubler()
    call = signature.Signature(runner, 8, 100, None)

    def client(number):
        for step in range(50):
            x = np.full((1 + step % 3, 1 + number % 2), number * 100 + step)
            np.testing.assert_array_equal(call(x=x)["y"], x * 2)

    threading.Timer(0.05, runner.gate.set).start()
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))
    assert 3 < max(rows for rows, _ in runner.batches) <= 8
