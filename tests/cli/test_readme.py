"""The README's commands and config, as written, and the manual's links."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import tomli_w

from tests.running import status, ticks_pass
from tests.support import COLDLOOP, ROOT, coarsen, coldloop, exported, free_port, program, until

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIG = Path("config.toml")
#: Days and hours are cut short.
SHORTER = {"sample-trends": ["--days", "0.5"]}


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


def configure(tables):
    config = tomllib.loads(CONFIG.read_text())
    for name, keys in tables.items():
        config[name] = config.get(name, {}) | keys
    CONFIG.write_text(tomli_w.dumps(config))


class Engineer:
    def __init__(self, stack):
        self.stack, self.running, self.said = stack, {}, []

    def types(self, line):
        name, *arguments = shlex.split(line, comments=True)
        if name == "cd":
            os.chdir(*arguments)
            url = f"mqtt://127.0.0.1:{free_port()}"
            configure({"plant": {"url": url}, "web": {"listen": "127.0.0.1:0"}})
        elif "leave it running" in line:
            self.starts(arguments)
        else:
            done = coldloop(*arguments, *SHORTER.get(arguments[0], ()), timeout=600)
            self.said.append((arguments[0], " ".join((done.stdout + done.stderr).split())))
            if arguments[0] == "sample-trends":
                coarsen(arguments[-1])

    def starts(self, arguments):
        name, log = arguments[0], Path(f"{arguments[0]}.log")
        self.stops(name)
        with log.open("w") as file:
            self.running[name] = subprocess.Popen([*COLDLOOP, *arguments], stdout=file, stderr=file)
        self.stack.callback(self.stops, name)
        until(lambda: "Serving" in log.read_text() if name == "simulate" else status())
        if name == "run":
            ticks_pass(20 if "trial" in CONFIG.read_text() else 12)

    def stops(self, name):
        if process := self.running.pop(name, None):
            process.terminate()
            process.wait(60)


@pytest.mark.timeout(900)
def test_the_path_from_an_export_to_a_trial():
    program("mosquitto")
    with contextlib.ExitStack() as stack:
        engineer = Engineer(stack)
        for language, text in blocks(README[README.index("## From a trend export") :]):
            if language == "toml":
                tables = tomllib.loads(text)
                configure(
                    tables
                    | ({"trial": {"block_s": 5, "washout_s": 1}} if "trial" in tables else {})
                )
            else:
                for line in text.splitlines():
                    engineer.types(line)
    said = dict(engineer.said)
    assert re.search(r"would use .* less than the BMS", said["estimate"])
    assert "30 of 30 points are good" in said["points"]
    assert "shadow mode" in said["why"]
    assert "would have used" in next(text for name, text in engineer.said if name == "savings")
    assert json.loads(coldloop("savings", "--json").stdout)["basis"] == "trial"
    assert all(Path(f"{name}.html").stat().st_size for name in ("estimate", "fit", "proof"))
    pilot = ["control", "control", "observe", "observe"]
    assert any(tick["modes"] == pilot and tick["in_control"] for tick in exported())


def test_make_runs_both_halls():
    """On this environment, which `make` is told is installed."""
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(ROOT / "config.toml", CONFIG)
    (_, text), *_ = blocks(README)
    *runs, test = (shlex.split(line, comments=True) for line in text.splitlines())
    assert " ".join(test) in (ROOT / ".ci/run").read_text().splitlines()
    for number, (make, target, *given) in enumerate(runs):
        arguments = "".join(given).removeprefix("ARGS=")
        arguments += f" --duration 3s --json --set web.listen= --state-dir state{number}"
        ready = [
            "-f",
            ROOT / "Makefile",
            "-o",
            ".venv/run.stamp",
            f"BIN={Path(COLDLOOP[0]).parent}",
        ]
        done = subprocess.run(
            [program(make), "-s", *ready, target, f"ARGS={arguments}"], capture_output=True
        )
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["ticks"] >= 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)", page.read_text()
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], target
