"""The processes of a rehearsal: a private Mosquitto, and a daemon that can only reach that."""

import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, Self

from coldloop.child import die_with
from coldloop.errors import ColdloopError, InputError
from coldloop.text import plain
from coldloop_plugins.mqtt.settings import LOGIN, MqttSettings

_HOST = "127.0.0.1"
_WAIT_S = 20.0


class Broker:
    """Mosquitto on loopback, with nothing kept on disk. It can be stopped and started again."""

    def __init__(self, port: int = 0, extra: Sequence[str] = ()) -> None:
        """`extra` holds more lines for mosquitto.conf. Port 0 takes a free one."""
        search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
        if not (program := shutil.which("mosquitto", path=search)):
            raise ColdloopError("mosquitto is not installed. On Debian: apt install mosquitto.")
        try:
            with socket.create_server((_HOST, port)) as probe:
                self.port: int = probe.getsockname()[1]
        except OSError as error:
            raise InputError(
                f"A broker cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                f"Choose another, as in --set plant.url=mqtt://{_HOST}:18830."
            ) from None
        self.url = f"mqtt://{_HOST}:{self.port}"
        self._program, self._extra = program, extra
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def overrides(self) -> list[str]:
        """The `--set` values that turn a site's config away from its broker, to this one."""
        return [f'plant.url="{self.url}"', *(f'plant.{key}=""' for key in LOGIN)]

    def instead_of(self, plant: MqttSettings) -> MqttSettings:
        return plant.model_copy(update={"url": self.url, **dict.fromkeys(LOGIN)})

    def start(self) -> None:
        lines = [
            f"listener {self.port} {_HOST}",
            "allow_anonymous true",
            "set_tcp_nodelay true",
            "max_queued_messages 100000",
            "log_type error",
            # Started by root, it would change user, and then no longer die with us.
            f"user {pwd.getpwuid(0).pw_name}",
            *self._extra,
        ]
        with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+b") as log:
            config = Path(folder, "mosquitto.conf")
            config.write_text("\n".join(lines) + "\n")
            self.process = process = _spawn([self._program, "-c", str(config)], log)
            deadline_s = time.monotonic() + _WAIT_S
            while process.poll() is None and time.monotonic() < deadline_s:
                with socket.socket() as probe:
                    if probe.connect_ex((_HOST, self.port)) == 0:
                        return
                time.sleep(0.01)
            self.stop()
            log.seek(0)
            said = plain(log.read().decode(errors="replace"))
            raise ColdloopError(f"mosquitto did not start: {said}")

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None


def start_daemon(
    config: Path | None,
    overrides: Sequence[str],
    state_dir: Path,
    output: IO[bytes] | None = None,
) -> "subprocess.Popen[bytes]":
    """`coldloop run`, as a user would start it."""
    command = [sys.executable, "-P", "-m", "coldloop", "run", "--state-dir", str(state_dir)]
    # Nobody is to be called out for a rehearsal.
    command += [f"--set={override}" for override in (*overrides, "alarms.notify=[]")]
    return _spawn([*command, *([str(config.absolute())] if config else [])], output)


def stop_daemon(daemon: "subprocess.Popen[bytes]") -> None:
    daemon.terminate()
    try:
        daemon.wait(_WAIT_S)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()


def _spawn(command: list[str], output: IO[bytes] | None) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,  # Ctrl-C is for us, and we end it in good order.
        preexec_fn=partial(die_with, os.getpid()),
    )
