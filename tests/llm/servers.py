"""A real llama-server, and a fake one for the faults that the real one cannot be made to show.

Import the fixtures that you want into a conftest.py.
"""

import contextlib
import json
import os
import subprocess
import threading
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from coldloop.chat import LlmSettings
from tests.support import free_port, lacking, program, until

CACHE = Path(os.environ.get("COLDLOOP_TEST_CACHE", Path.home() / ".cache" / "coldloop-ci"))
BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE_GGUF = "smollm2-135m-instruct.gguf"


def cached(name):
    path = CACHE / name
    return path if path.exists() else lacking(f"{path} is missing: run .ci/llm-setup")


@dataclass
class Server:
    base_url: str
    model: str

    def table(self, **more):
        """The `[llm]` table for this server."""
        return {"base_url": self.base_url, "model": self.model, "timeout_s": 240.0, **more}

    def settings(self, **more):
        return LlmSettings(**self.table(**more))

    def sets(self, **more):
        """The same, as `--set` arguments."""
        pairs = self.table(**more).items()
        return [
            part for key, value in pairs for part in ("--set", f"llm.{key}={json.dumps(value)}")
        ]


def llama_program(name):
    installed = CACHE / "llama" / "bin"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join([os.environ["PATH"], str(installed)]))
        return program(name)


@contextlib.contextmanager
def serving(gguf, name):
    binary, port = llama_program("llama-server"), free_port()
    # One thread, because several wait on each other for seconds on a loaded machine.
    command = [binary, "-m", gguf, "--alias", name, "--port", port, "-t", 1, "-c", 8192, "-np", 1]
    process = subprocess.Popen(
        [*map(str, [*command, "--host", "127.0.0.1"])],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ready():
        assert process.poll() is None, "llama-server exited"
        with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", None, 5):
            return True

    try:
        until(ready, 120)
        yield Server(f"http://127.0.0.1:{port}/v1", name)
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def llama_server():
    """The untuned SmolLM2-135M-Instruct. Every token costs time, so ask for few."""
    with serving(cached(BASE_GGUF), BASE_MODEL) as server:
        yield server


def says(text, finish_reason="stop", after_s=0.0, **more):
    """A behaviour. `text` may be a function of the request's body."""

    def behave(exchange):
        exchange.wait(after_s)
        content = text(exchange.body) if callable(text) else text
        message = {"role": "assistant", "content": content, **more}
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        exchange.send(200, json.dumps({"choices": [choice]}).encode())

    return behave


def fails(status, text="Something went wrong."):
    return lambda exchange: exchange.send(status, json.dumps({"error": text}).encode())


def floods(status=200):
    def behave(exchange):
        exchange.begin(status)
        for _ in range(1000):
            exchange.wfile.write(b" " * 2**16)

    return behave


def trickles(exchange):
    exchange.begin(200)
    while not exchange.wait(0.05):
        exchange.wfile.write(b" ")


def hangs_up(exchange):
    exchange.begin(200, {"Content-Length": "500"})
    exchange.wfile.write(b'{"choices": [{"mess')


class _Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, json.dumps({"data": [{"id": "fake"}]}).encode())

    def do_POST(self):
        fake = self.server.fake
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with fake.lock:
            fake.requests.append(self.body)
            fake.headers.append(self.headers)
            behave = fake.script.pop(0) if len(fake.script) > 1 else fake.script[0]
        with contextlib.suppress(OSError):
            behave(self)

    def wait(self, seconds):
        """True if the server was stopped meanwhile."""
        return self.server.stopped.wait(seconds)

    def begin(self, status, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, status, body, headers=()):
        self.begin(status, {"Content-Length": str(len(body)), **dict(headers)})
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class FakeServer(Server):
    """Answers with its behaviours in turn, and then repeats the last. `requests` has the bodies."""

    def __init__(self):
        self.port = free_port()
        super().__init__(f"http://127.0.0.1:{self.port}/v1", "fake")
        self.lock = threading.Lock()
        self.requests, self.headers = [], []
        self.script = [says("")]
        self.start()

    def will(self, *behaviours):
        with self.lock:
            self.script = list(behaviours)

    def start(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", self.port), _Exchange)
        self._http.fake, self._http.stopped = self, threading.Event()
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        """Vanishes, until `start`."""
        self._http.stopped.set()
        self._http.shutdown()
        self._http.server_close()


@pytest.fixture
def fake_server():
    server = FakeServer()
    yield server
    server.stop()
