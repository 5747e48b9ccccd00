"""The queue of one signature, from which waiting requests leave together.

A lane is the right to run one batch. A caller who finds a lane free runs its own request, and
wakes no thread. Otherwise it waits, and a worker runs it with the others that have come meanwhile.
No timer is involved: batches grow only as far as the load makes requests wait. Beside a batch
that runs, another starts only once as many requests wait, or the load would split into small ones.
"""

import collections
import contextlib
import logging
import queue
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any

from tf2trt_ext.call.errors import QueueFullError
from tf2trt_ext.call.requests import Call, Layout, Request, Submission, deliver
from tf2trt_ext.call.runner import Arrays, Outputs, Runner

BatchHook = Callable[[int, Sequence[float]], None]
_worker_ids: set[int] = set()
_queues: "weakref.WeakSet[RequestQueue]" = weakref.WeakSet()


def is_worker() -> bool:
    """Whether this thread runs batches, and so the callbacks of futures. It must never wait."""
    return threading.get_ident() in _worker_ids


class RequestQueue:
    def __init__(self, runner: Runner, lanes: int, limit: int, on_batch: BatchHook | None) -> None:
        self._runner, self._lanes, self._limit, self._on_batch = runner, lanes, limit, on_batch
        self._mutex = threading.Lock()
        self._idle = threading.Condition(self._mutex)
        self._groups: dict[Hashable, collections.deque[Request]] = {}
        self._waiting, self._free_lanes = 0, lanes  # While a request waits, a lane is taken.
        self._last_length = 1  # The requests in the batch that started last.
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] | None = None
        _queues.add(self)

    def call(self, arrays: Arrays, layout: Layout) -> Outputs:
        request = Call(arrays, layout)
        with self._mutex:
            if has_lane := not self._waiting and self._is_lane_due(1):
                self._free_lanes -= 1
                self._last_length = 1
            elif not is_worker():
                self._append(request)
        if has_lane:
            try:
                self._answer([request])
            finally:
                self._hand_over()
        elif is_worker():
            self._answer([request])
        return request.result()

    def submit(self, arrays: Arrays, layout: Layout) -> Future[Outputs]:
        request = Submission(arrays, layout, self._drop)
        with self._mutex:
            self._append(request)
        return request

    def _is_lane_due(self, waiting: int) -> bool:
        if self._free_lanes == self._lanes:
            return True
        return self._free_lanes > 0 and waiting >= min(self._last_length, self._limit)

    def _drop(self, request: Submission) -> None:
        """Frees the place of a cancelled request, unless a worker has taken it already."""
        with self._mutex, contextlib.suppress(KeyError, ValueError):
            group = self._groups[request.layout.group]
            group.remove(request)
            self._waiting -= 1
            if not group:
                del self._groups[request.layout.group]
            request.set_running_or_notify_cancel()

    def close(self) -> None:
        """Waits for the requests that it has. No more may come."""
        with self._idle:
            self._idle.wait_for(lambda: self._free_lanes == self._lanes)
        vars(self).pop("_runner", None)

    def _append(self, request: Request) -> None:
        if self._waiting >= self._limit:
            raise QueueFullError(
                f"{self._limit} requests wait already. Try again later, or raise max_queue_size."
            )
        self._waiting += 1
        key = request.layout.group
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = collections.deque()
        group.append(request)
        if self._is_lane_due(self._waiting):
            self._wake_worker()
            self._free_lanes -= 1

    def _hand_over(self) -> None:
        with self._mutex:
            if self._groups:
                self._wake_worker()
            else:
                self._free_lanes += 1
                self._idle.notify_all()

    def _wake_worker(self) -> None:
        if self._jobs is None:
            self._jobs = _start_workers(self, self._lanes)
        self._jobs.put(self._drain)

    def _drain(self) -> None:
        while batch := self._take():
            self._answer(batch)

    def _take(self) -> list[Request]:
        """The oldest requests of the group whose turn it is. With too few, it frees the lane."""
        with self._mutex:
            self._free_lanes += 1
            while self._groups and self._is_lane_due(self._waiting):
                key = next(iter(self._groups))
                group = self._groups.pop(key)
                taken = [group.popleft() for _ in range(_batch_length(group))]
                self._waiting -= len(taken)
                if group:
                    self._groups[key] = group
                if batch := [each for each in taken if each.set_running_or_notify_cancel()]:
                    self._free_lanes -= 1
                    self._last_length = len(batch)
                    return batch
            self._idle.notify_all()
            return []

    def _answer(self, batch: list[Request]) -> None:
        """A batch that fails is run again in halves, until the request at fault is alone."""
        rows, start = [request.layout.rows for request in batch], time.perf_counter()
        results = None
        if len(batch) == 1:
            try:
                results = [self._runner.run(batch[0].arrays)]
            except BaseException as error:
                return batch.pop().set_exception(error)
        elif sum(rows) in batch[0].layout.batch_sizes:
            with contextlib.suppress(Exception):
                results = self._runner.run_merged([request.arrays for request in batch], rows)
        if results is None:
            self._answer(batch[: len(batch) // 2])
            return self._answer(batch[len(batch) // 2 :])
        if self._on_batch:
            report(self._on_batch, sum(rows), [start - request.since for request in batch])
        return deliver(batch, results)


def close_all() -> None:
    """A queue outlives its signature while it has requests."""
    for each in list(_queues):
        each.close()


def report(on_batch: BatchHook, rows: int, waits: Sequence[float]) -> None:
    try:
        on_batch(rows, waits)
    except Exception:
        logging.getLogger(__name__).exception("on_batch failed. The requests are answered.")


def _batch_length(group: Sequence[Request]) -> int:
    """The most requests from the front whose rows together are a size that the engines hold."""
    _, _, sizes, largest = group[0].layout
    length, rows = 1, 0
    for count, request in enumerate(group, 1):
        rows += request.layout.rows
        if rows >= largest:
            return count if rows in sizes else length
        if rows in sizes:
            length = count
    return length


def _start_workers(owner: object, count: int) -> "queue.SimpleQueue[Any]":
    """They hold their owner only while they work, and end with it.

    A ThreadPoolExecutor would refuse work once the main thread has ended, while others still call.
    """
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(count):
        threading.Thread(target=_work, args=(jobs,), name="tf2trt_batches", daemon=True).start()
        weakref.finalize(owner, jobs.put, None).atexit = False
    return jobs


def _work(jobs: "queue.SimpleQueue[Any]") -> None:
    _worker_ids.add(threading.get_ident())
    try:
        while job := jobs.get():
            job()
            del job
    finally:
        _worker_ids.remove(threading.get_ident())
