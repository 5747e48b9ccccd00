"""Receives and answers gRPC calls on grpcio's completion queue.

grpcio's own servers, threaded or asyncio, take four times the processor time for a call, nearly all
of it under the GIL. So this uses the layer beneath them. That is not public, and only this uses it.
"""

import collections
import contextlib
import logging
import os
import socket
import stat
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import grpc
from grpc._cython import cygrpc

from tf2trt_ext.server import errors
from tf2trt_ext.server.threads import Steps, Task

_LINGER_SECONDS = 1.0
_ACCEPTORS = 64  # So many calls can arrive before Python has seen the first.
_BUSY_CALLS, _SMALL_ANSWER_BYTES = 8, 2**16


class _Outbox:
    """Under load, the thread that polls sends the small answers too.

    grpcio lets go of the GIL in each of its functions. Two threads that call them would pass the
    GIL back and forth several times for each request, which takes longer than their work.
    """

    def __init__(self) -> None:
        self.open_calls = 0  # Only the thread that polls changes it.
        self._answers: collections.deque[tuple[Any, list[Any]]] = collections.deque()
        self._is_due = False

    def send(self, call: Any, operations: list[Any], size: int) -> None:
        if self.open_calls < _BUSY_CALLS or size > _SMALL_ANSWER_BYTES:
            call.start_server_batch(operations, _ignore)
            return
        self._answers.append((call, operations))
        if not self._is_due:
            self._is_due = True
            call.start_server_batch((), self._empty)  # With nothing to do, it ends at once.

    def _empty(self, _: object) -> None:
        self._is_due = False  # First, so that an answer which comes meanwhile is not left behind.
        while self._answers:
            call, operations = self._answers.popleft()
            call.start_server_batch(operations, _ignore)


class Call:
    """Its handler gets one message, and may send some before it returns the last."""

    __slots__ = ("_call", "_handler", "_has_headers", "_is_cancelled", "_outbox", "_task")

    def __init__(self, call: Any, handler: "Handler", outbox: _Outbox) -> None:
        self._call, self._handler, self._outbox = call, handler, outbox
        outbox.open_calls += 1
        self._has_headers = self._is_cancelled = False
        self._task: Task | None = None
        call.start_server_batch((cygrpc.ReceiveMessageOperation(0),), self._on_message)
        call.start_server_batch((cygrpc.ReceiveCloseOnServerOperation(0),), self._on_close)

    def send(self, message: bytes) -> Future[None]:
        """One at a time."""
        sent: Future[None] = Future()
        sent.set_running_or_notify_cancel()
        operations = [*self._headers(), cygrpc.SendMessageOperation(message, 0)]
        self._call.start_server_batch(operations, lambda _: sent.set_result(None))
        return sent

    def _on_message(self, event: Any) -> None:
        if (message := event.batch_operations[0].message()) is None or self._is_cancelled:
            return self._finish(errors.invalid("The call has no request."))
        self._task = Task(self._handler(message, self), self._finish)
        return None

    def _on_close(self, event: Any) -> None:
        """After the status, or as the client cancels or the deadline passes."""
        self._outbox.open_calls -= 1
        task, self._task = self._task, None
        self._is_cancelled = event.batch_operations[0].cancelled()
        if task and self._is_cancelled:
            task.cancel()

    def _finish(self, result: bytes | Exception | None) -> None:
        code, details, operations, size = cygrpc.StatusCode.ok, b"", self._headers(), 0
        if type(result) is bytes:
            operations.append(cygrpc.SendMessageOperation(result, 0))
            size = len(result)
        elif isinstance(result, Exception):
            failure = errors.for_client(result)
            code, details = failure.code.value[0], failure.message.encode()
        operations.append(cygrpc.SendStatusFromServerOperation(None, code, details, 0))
        self._outbox.send(self._call, operations, size)
        self._call = None  # A drain waits until it is freed, and a traceback may keep this.

    def _headers(self) -> list[Any]:
        """They go with whatever is sent first."""
        are_sent, self._has_headers = self._has_headers, True
        return [] if are_sent else [cygrpc.SendInitialMetadataOperation(None, 0)]


Handler = Callable[[bytes, Call], Steps[bytes | None]]


class Transport:
    def __init__(self, handlers: Mapping[str, Handler], options: Sequence[tuple[str, Any]]) -> None:
        """`handlers` are by the path of each method."""
        self._handlers = {path.encode(): handler for path, handler in handlers.items()}
        self._public = grpc.server(None, options=options)  # It only binds the ports.
        self._server, self._queue = self._public._state.server, self._public._state.completion_queue
        self._ports: set[int] = set()
        self._has_stopped, self._outbox = threading.Event(), _Outbox()

    def listen(self, address: str, credentials: grpc.ServerCredentials | None) -> None:
        try:
            if credentials:
                port = self._public.add_secure_port(address, credentials)
            else:
                port = self._public.add_insecure_port(address)
        except RuntimeError:
            hint = ", and that the key and certificate are valid" if credentials else ""
            raise OSError(f"gRPC cannot listen on {address}. See that it is free{hint}.") from None
        if not address.startswith("unix:"):
            self._ports.add(port)

    def start(self) -> None:
        self._server.start()
        for _ in range(_ACCEPTORS):
            self._accept()
        threading.Thread(target=self._poll, name="tf2trt_grpc", daemon=True).start()

    def stop(self, seconds: float) -> None:
        """Takes no more calls, and cancels those that have not ended in that time.

        gRPC cancels a call that crosses its notice of the shutdown, and no proxy sends such a call
        again. So the port closes first, and connections that have just opened get a moment.
        """
        _close_listeners(self._ports)
        time.sleep(linger := min(seconds, _LINGER_SECONDS))
        self._server.shutdown(self._queue, lambda _: self._has_stopped.set())
        if not self._has_stopped.wait(seconds - linger):
            self._server.cancel_all_calls()
            self._has_stopped.wait(1)

    def _poll(self) -> None:
        while not self._has_stopped.is_set():
            event = self._queue.poll()
            try:
                event.tag(event)
            except Exception:
                logging.getLogger(__name__).exception("A call failed. This is a bug.")
            del event  # Or it would keep its call, and so a drain, from ending.

    def _accept(self) -> None:
        with contextlib.suppress(ValueError):  # The server is stopping.
            self._server.request_call(self._queue, self._queue, self._on_call)

    def _on_call(self, event: Any) -> None:
        if event.success:
            self._accept()
            handler = self._handlers.get(event.call_details.method, _unimplemented)
            Call(event.call, handler, self._outbox)


def _close_listeners(ports: Collection[int]) -> None:
    """grpcio cannot close a port alone. It gets an idle socket in place of each that listens."""
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # It has been closed meanwhile.
            if stat.S_ISSOCK(os.fstat(number).st_mode) and _listening_port(number) in ports:
                with socket.socket() as idle:
                    os.dup2(idle.fileno(), number, inheritable=False)


def _listening_port(descriptor: int) -> int | None:
    with socket.socket(fileno=os.dup(descriptor)) as found:
        is_listening = found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        is_tcp = found.family in (socket.AF_INET, socket.AF_INET6)
        return found.getsockname()[1] if is_listening and is_tcp else None


def _ignore(event: Any) -> None:
    pass


def _unimplemented(message: bytes, call: Call) -> Steps[None]:
    raise errors.ServingError(grpc.StatusCode.UNIMPLEMENTED, "The server has no such method.")
    yield
