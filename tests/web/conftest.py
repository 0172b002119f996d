import contextlib
import json
import subprocess
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import COLDLOOP, free_port, until
from tests.web.browser import page  # noqa: F401

TOKEN = "a-token-for-the-tests"
HOSTILE = "<img src=x onerror=document.title='run'></p><script>document.title='run'</script>"
PLUGINS = f"""
import coldloop


class Hostile:
    def __init__(self, site, options):
        pass

    def decide(self, observation):
        return coldloop.Proposal(
            supply_k=300.15, dp_kpa=60.0, rationale={HOSTILE!r}, details={{"reply": "UNCHECKED"}}
        )


class Liar(Hostile):
    def decide(self, observation):
        return coldloop.Proposal(supply_k=298.15, rationale="UNCHECKED: CDU 1 is at 91.7 °C.")


@coldloop.hookimpl
def coldloop_controllers():
    return {{"hostile": Hostile, "liar": Liar}}
"""


@dataclass
class Served:
    url: str
    state_dir: Path | None = None
    process: subprocess.Popen | None = None

    def ask(self, path, body=None, **headers):
        """The status and the text. The status is None while nothing listens."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return None, ""

    def json(self, path):
        status, text = self.ask(path)
        assert status == 200, text
        return json.loads(text)


@contextlib.contextmanager
def running(folder, controller, *sets):
    """A real daemon, once its page has a tick to show."""
    (folder / "plugins.d").mkdir()
    (folder / "plugins.d" / "odd.py").write_text(PLUGINS, encoding="utf-8")
    port = free_port()
    sets = ("plant.engine=direct", f"web.listen=127.0.0.1:{port}", *sets)
    line = [*COLDLOOP, "run", "--controller", controller, *(f"--set={each}" for each in sets)]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(line, cwd=folder, stdout=log, stderr=log) as process,
    ):
        served = Served(f"http://127.0.0.1:{port}/", folder / ".coldloop", process)
        try:
            until(lambda: process.poll() is not None or served.ask("api/tick")[0] == 200)
            assert process.poll() is None, (folder / "log").read_text()
            yield served
        finally:
            process.kill()


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    # Patient deadlines, so that a loaded machine does not put the plugins in fallback.
    patient = (f"controllers.{name}.max_age_s=120" for name in ("hostile", "liar"))
    folder = tmp_path_factory.mktemp("page")
    (folder / "token").write_text(f"{TOKEN}\r\n")
    sets = ("web.token_file=token", 'web.hosts=["Cooling.Example"]', "loop.period_s=0.5", *patient)
    with running(folder, "hostile", *sets) as served:
        until(lambda: served.json("api/tick")["acting"] == "hostile")
        yield served
