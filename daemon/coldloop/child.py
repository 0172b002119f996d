"""A child process that can be talked to without ever blocking, and that dies with its parent.

The parent sends pickles. The child answers in `wire` format, so nothing that it sends can run or
import code in the parent.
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
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coldloop import wire
from coldloop.text import plain

MAX_MESSAGE_BYTES = 64 * 2**20
#: Printing more than this between two requests is a flood.
MAX_OUTPUT_BYTES = 2**20
_TAIL_BYTES = 2000
_LENGTH = struct.Struct("<I")
_PR_SET_PDEATHSIG = 1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_NOT_INHERITED = ("NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC")


class Gone(Exception):
    """The child has ended. `kind` is crashed, exited, flood or invalid."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind


class Child:
    """Runs `python -m module`, whose main calls `Parent()`. Make it on the event loop's thread."""

    def __init__(
        self, module: str, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._socket, theirs = socket.socketpair()
        self._printed, their_output = os.pipe()
        environment = _ONE_THREAD | dict(os.environ if env is None else env)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", module, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=[theirs.fileno()],
                cwd=cwd,
                env={k: v for k, v in environment.items() if k not in _NOT_INHERITED},
                process_group=0,  # Ctrl-C is for the parent, which ends us in good order.
            )
        except OSError:
            self._socket.close()
            os.close(self._printed)
            raise
        finally:
            theirs.close()
            os.close(their_output)
        self.pid = self._process.pid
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
        self._unsent += _LENGTH.pack(len(data)) + data
        self._write()
        if self._unsent:
            self._loop.add_writer(self._socket.fileno(), self._write_rest)

    async def receive(self, timeout_s: float) -> Any | None:
        """The next message, or None if none comes in time. Raises Gone once the child is."""
        if timeout_s > 0 and not self._messages and self._gone is None:
            self._waiter = self._loop.create_future()
            timer = self._loop.call_later(timeout_s, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        if self._messages:
            self.arrived_s, message = self._messages.popleft()
            return message
        if self._gone is not None:
            raise self._gone
        return None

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
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        with contextlib.suppress(BlockingIOError):
            self._tail = (self._tail + os.read(self._printed, 65536))[-_TAIL_BYTES:]
        self._socket.close()
        os.close(self._printed)
        self._gone = why or Gone("exited", "was stopped")
        self._wake()
        self._reaper = self._loop.create_task(self._reap())

    async def close(self) -> None:
        """Kills the child, and waits a bounded time for it to be gone."""
        self.kill()
        if self._reaper is not None:
            await asyncio.wait([self._reaper], timeout=5)

    async def _reap(self) -> None:
        while self._process.poll() is None:  # noqa: ASYNC110 (no portable event to wait on)
            await asyncio.sleep(0.005)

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
        while len(self._unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end <= MAX_MESSAGE_BYTES:
                return
            try:
                if end > MAX_MESSAGE_BYTES:
                    raise ValueError
                message = wire.unpack(bytes(self._unread[_LENGTH.size : end]))
            except (ValueError, TypeError, KeyError):
                self.kill(Gone("invalid", "sent a message that is too long or unreadable"))
                return
            del self._unread[:end]
            self._messages.append((time.monotonic(), message))
            self._wake()

    def _report_end(self, tries: int) -> None:
        """The socket closes a moment before the exit status can be had."""
        status = self._process.poll()
        if status is None and tries and not self._killed:
            self._loop.call_later(0.005, self._report_end, tries - 1)
        elif status is None:
            self.kill(Gone("exited", "closed its connection"))
        elif status < 0:
            self.kill(Gone("crashed", f"died of signal {-status} ({signal.strsignal(-status)})"))
        else:
            self.kill(Gone("exited", f"exited with status {status}"))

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
            self.kill(Gone("flood", "printed more than 1 MB between two requests"))


class Parent:
    """The child's end of the conversation."""

    def __init__(self) -> None:
        descriptor, parent = map(int, sys.argv[1:3])
        die_with(parent)
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._file = self._socket.makefile("rb")

    def receive(self) -> Any:
        """Waits for the next message, and exits if the parent has hung up."""
        header = self._file.read(_LENGTH.size)
        if len(header) < _LENGTH.size:
            raise SystemExit(0)
        return pickle.loads(self._file.read(_LENGTH.unpack(header)[0]))

    def send(self, message: Any) -> None:
        data = wire.pack(message)
        self._socket.sendall(_LENGTH.pack(len(data)) + data)


def die_with(parent: int) -> None:
    """Has Linux kill this process when its parent dies, even while it hangs or holds the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        raise SystemExit(0)
