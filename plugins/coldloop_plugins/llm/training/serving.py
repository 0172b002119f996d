"""A llama-server of our own on the loopback address, for as long as a student is needed."""

import contextlib
import http.client
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from coldloop import ColdloopError, InputError
from coldloop.text import plain

HOST, ALIAS = "127.0.0.1", "student"
#: In a student's folder: its weights, and the config's table for it.
MODEL, TABLE = "student.gguf", "student.toml"
_START_S = 300.0


def find(program: str) -> str:
    if found := shutil.which(program):
        return found
    raise InputError(
        f"{plain(program)} is not installed, or not on PATH. Install llama.cpp (conda-forge and "
        "Homebrew have it), or name the program with --llama-server."
    )


def command(program: str, model: Path, port: int, threads: int) -> list[str]:
    options = {"--model": model, "--alias": ALIAS, "--host": HOST, "--port": port}
    options |= {"--threads": threads, "--parallel": 5, "--ctx-size": 10_240, "--cache-ram": 0}
    return [program, *(str(part) for pair in options.items() for part in pair)]


def url(port: int) -> str:
    return f"http://{HOST}:{port}/v1"


def free_port(port: int = 0) -> int:
    """That one if it is free, and for 0, any."""
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise InputError(f"--port {port}: {error.strerror}. Give another.") from None


@contextlib.contextmanager
def served(program: str, model: Path, port: int, threads: int) -> Iterator[subprocess.Popen[bytes]]:
    log, until_s = model.with_suffix(".log"), time.monotonic() + _START_S
    arguments = [*command(program, model, free_port(port), threads), "--verbosity", "2"]
    with log.open("wb") as file, subprocess.Popen(arguments, stdout=file, stderr=file) as server:
        try:
            while not _ready(port):
                if server.poll() is not None or time.monotonic() > until_s:
                    raise ColdloopError(f"llama-server did not start. See {log}.")
                time.sleep(0.1)
            yield server
        finally:
            server.kill()


def _ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
