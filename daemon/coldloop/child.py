"""A child process that can be talked to without ever blocking, and that dies with its parent.

Requests are pickled, so they may hold settings and records. Replies are in `wire` format, and are
checked against their declared types, so nothing that a child sends can run code in the parent.
"""

import asyncio
import contextlib
import ctypes
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, Self

import msgspec

from coldloop import wire
from coldloop.codes import FaultKind
from coldloop.errors import ColdloopError, InputError
from coldloop.text import plain

MAX_MESSAGE_BYTES = 64 * 2**20
#: Printing more than this between two requests is a flood.
MAX_OUTPUT_BYTES = 2**20
_TAIL_BYTES = 2000
#: A message's length, and whether it tells of an error.
_HEADER = struct.Struct("<I?")
_PR_SET_PDEATHSIG = 1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_NOT_INHERITED = ("NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC")


class Message(msgspec.Struct, tag=True):
    """The base of what is sent either way."""


class Gone(Exception):
    """The child has ended. The text continues the sentence "The process …"."""

    def __init__(self, kind: FaultKind, text: str) -> None:
        super().__init__(text)
        self.kind = kind


@cache
def _starter(_pid: int) -> ThreadPoolExecutor:
    """One thread for a process's whole life: a child dies with the thread that started it."""
    return ThreadPoolExecutor(1, "starter")


def _start(
    module: str, theirs: socket.socket, output: int, cwd: Path | None, env: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    with theirs, open(output, "wb") as printed:
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", module, str(theirs.fileno()), str(os.getpid())],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            pass_fds=[theirs.fileno()],
            cwd=cwd,
            env={k: v for k, v in (_ONE_THREAD | dict(env)).items() if k not in _NOT_INHERITED},
            process_group=0,  # Ctrl-C is for the parent, which ends us in good order.
        )


def _kill_group(started: Future[subprocess.Popen[bytes]]) -> None:
    if started.exception() is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(started.result().pid, signal.SIGKILL)


class Child:
    """Runs `python -m module`, whose main opens a `Parent`. Make it on the event loop's thread.

    `replies` is the type of what it sends, such as a union of Messages: anything else ends it.
    `heard` is shown each as it arrives, and returns True for one that `receive` should not get.
    """

    def __init__(
        self,
        module: str,
        replies: Any = Any,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        heard: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._decode, self._heard = wire.reader(replies), heard
        self._socket, theirs = socket.socketpair()
        self._printed, their_output = os.pipe()
        self._started = _starter(os.getpid()).submit(
            _start, module, theirs, their_output, cwd, os.environ if env is None else env
        )
        #: When the last message that `receive` returned had arrived, on the monotonic clock.
        self.arrived_s = 0.0
        self._unsent, self._unread, self._tail = bytearray(), bytearray(), b""
        self._printed_bytes = 0
        self._messages: deque[tuple[float, Any]] = deque(maxlen=8)
        self._gone: Gone | None = None
        self._killed = False
        self._waiter: asyncio.Future[None] | None = None
        self._reaper: asyncio.Task[None] | None = None
        self._socket.setblocking(False)
        os.set_blocking(self._printed, False)
        self._loop.add_reader(self._socket.fileno(), self._read)
        self._loop.add_reader(self._printed, self._read_output)

    def send(self, message: Any) -> None:
        """Queues a message. Send the next only once this one is answered."""
        if self._killed:
            return
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._printed_bytes = 0
        self._unsent += _HEADER.pack(len(data), False) + data
        self._write()
        if self._unsent:
            self._loop.add_writer(self._socket.fileno(), self._write_rest)

    async def receive(self, timeout_s: float) -> Any | None:
        """The next message, or None if none comes in time. Raises Gone once the child is, and
        any ColdloopError that ended its work."""
        if timeout_s > 0 and not self._messages and self._gone is None:
            self._waiter = self._loop.create_future()
            timer = self._loop.call_later(timeout_s, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        if self._messages:
            self.arrived_s, message = self._messages.popleft()
            if isinstance(message, ColdloopError):
                raise message
            return message
        if self._gone is not None:
            raise self._gone
        return None

    async def ask(self, request: Any, timeout_s: float) -> Any:
        """The reply to a request. A child that gives none in time is killed, and is Gone."""
        self.send(request)
        reply = await self.receive(timeout_s)
        if reply is None:
            self.kill(gone := Gone(FaultKind.HUNG, f"did not answer within {timeout_s:g} s"))
            raise gone
        return reply

    def take_output(self) -> str:
        """The end of what the child has printed since the last call, as one safe line."""
        tail, self._tail = self._tail, b""
        return plain(tail.decode(errors="replace"))

    def kill(self, why: Gone | None = None) -> None:
        """Ends the child and whatever it started, without waiting."""
        if self._killed:
            return
        self._killed = True
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._loop.remove_reader(self._printed)
        self._started.add_done_callback(_kill_group)
        with contextlib.suppress(BlockingIOError):
            self._tail = (self._tail + os.read(self._printed, 65536))[-_TAIL_BYTES:]
        self._socket.close()
        os.close(self._printed)
        self._gone = why or Gone(FaultKind.EXITED, "was stopped")
        self._wake()
        self._reaper = self._loop.create_task(self._reap())

    async def close(self) -> None:
        """Kills the child, and waits a bounded time for it to be gone."""
        self.kill()
        if self._reaper is not None:
            await asyncio.wait([self._reaper], timeout=5)

    async def _reap(self) -> None:
        while self._ending() is None:  # noqa: ASYNC110 (no portable event to wait on)
            await asyncio.sleep(0.005)

    def _ending(self) -> Gone | None:
        if not self._started.done():
            return None
        if error := self._started.exception():
            return Gone(FaultKind.EXITED, f"could not be started: {error}")
        status = self._started.result().poll()
        if status is not None and status < 0:
            name = signal.strsignal(-status)
            return Gone(FaultKind.CRASHED, f"died of signal {-status} ({name})")
        return None if status is None else Gone(FaultKind.EXITED, f"exited with status {status}")

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _write(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The reader finds out why.

    def _write_rest(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._socket.fileno())

    def _read(self) -> None:
        try:
            data = self._socket.recv(2**17 - 64)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(self._socket.fileno())
            self._report_end(tries=200)
            return
        self._unread += data
        while len(self._unread) >= _HEADER.size:
            length, failed = _HEADER.unpack_from(self._unread)
            end = _HEADER.size + length
            if len(self._unread) < end <= MAX_MESSAGE_BYTES:
                return
            try:
                if end > MAX_MESSAGE_BYTES:
                    raise ValueError
                data = bytes(self._unread[_HEADER.size : end])
                message = _failure(data) if failed else self._decode(data)
            except (ValueError, TypeError, RecursionError):
                self.kill(Gone(FaultKind.INVALID, "sent a message that is too long or unreadable"))
                return
            del self._unread[:end]
            if not self._heard(message):
                self._messages.append((time.monotonic(), message))
                self._wake()

    def _report_end(self, tries: int) -> None:
        """The socket closes a moment before the exit status can be had."""
        ending = self._ending()
        if ending is None and tries and not self._killed:
            self._loop.call_later(0.005, self._report_end, tries - 1)
        else:
            self.kill(ending or Gone(FaultKind.EXITED, "closed its connection"))

    def _read_output(self) -> None:
        try:
            data = os.read(self._printed, 65536)
        except BlockingIOError:
            return
        if not data:
            self._loop.remove_reader(self._printed)
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        self._printed_bytes += len(data)
        if self._printed_bytes > MAX_OUTPUT_BYTES:
            self.kill(Gone(FaultKind.FLOOD, "printed more than 1 MB between two requests"))


class Parent:
    """The child's end. Iterate over it for the requests.

    In a `with`, a ColdloopError goes to the parent, and the block's end waits to be killed: native
    code can crash in an ordinary exit.
    """

    def __init__(self) -> None:
        descriptor, parent = map(int, sys.argv[1:3])
        die_with(parent)
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._file = self._socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, ColdloopError):
            text = str(error).encode(errors="replace").decode()
            self._send(wire.pack((text, isinstance(error, InputError))), failed=True)
        elif error is not None:
            return
        deque(self, maxlen=0)

    def __iter__(self) -> Iterator[Any]:
        while True:
            yield self.receive()

    def receive(self) -> Any:
        """Waits for the next message, and exits if the parent has hung up."""
        header = self._file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise SystemExit(0)
        return pickle.loads(self._file.read(_HEADER.unpack(header)[0]))

    def send(self, message: Any) -> None:
        self._send(wire.pack(message), failed=False)

    def _send(self, data: bytes, *, failed: bool) -> None:
        self._socket.sendall(_HEADER.pack(len(data), failed) + data)


def _failure(data: bytes) -> ColdloopError:
    text, bad_input = wire.reader(tuple[str, bool])(data)
    return (InputError if bad_input else ColdloopError)(text)


def die_with(parent: int) -> None:
    """Has Linux kill this process when its parent dies, even while it hangs or holds the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        raise SystemExit(0)
