"""Real loops for tests: in virtual time in this process, or as a daemon in another."""

import asyncio
import contextlib
import json
import subprocess
import textwrap
from pathlib import Path

from coldloop import admin
from coldloop.clock import VirtualClock
from coldloop.config.load import load
from coldloop.errors import ColdloopError
from coldloop.journal.reader import Reader
from coldloop.service.assembly import open_loop
from tests.support import COLDLOOP, until

STATE = Path(".coldloop")
QUICK = ['plant.engine="direct"', 'web.listen=""']

PLUGIN = """
import ctypes, os, sys, time
import coldloop

class Mine:
{attributes}
    def __init__(self, site, options):
        self.options, self.calls = options, 0

    def decide(self, observation):
        self.calls += 1
{body}
        return coldloop.Proposal(supply_k={supply_k}, rationale="Warm water saves fan power.")

@coldloop.hookimpl
def coldloop_controllers():
    return {{"{name}": Mine}}
"""


def drop_in(name, body="", attributes="", supply_k=305.15, file=None):
    path = Path("plugins.d") / f"{file or name}.py"
    path.parent.mkdir(exist_ok=True)
    body, attributes = textwrap.indent(body, " " * 8), textwrap.indent(attributes, " " * 4)
    path.write_text(PLUGIN.format(name=name, body=body, attributes=attributes, supply_k=supply_k))


def simulate(controller, duration_s, *overrides, latency_s=0.0, state_dir=STATE, epoch=None):
    """Returns the records, as the loop made them."""
    records = []

    async def run():
        settings, clock = load(None, [*QUICK, *overrides]), VirtualClock(epoch, latency_s)
        async with open_loop(settings, clock, [records.append], state_dir, controller) as loop:
            await loop.run(duration_s)

    asyncio.run(run())
    return records


def events(*kinds):
    with Reader(STATE) as reader:
        return reader.events(kinds, limit=10_000)[::-1]


def status():
    """The daemon's status, or nothing before its first tick."""
    with contextlib.suppress(ColdloopError):
        now = admin.ask(STATE, {"action": "status"})["status"]
        return now if now["ticks"] else None
    return None


def ticks_pass(count):
    wanted = status()["ticks"] + count
    return until(lambda: (now := status())["ticks"] >= wanted and now)


@contextlib.contextmanager
def daemon(*arguments, period_s=0.25, **options):
    """Yields the process once it ticks. Its log is in daemon.log."""
    sets = [word for each in [*QUICK, f"loop.period_s={period_s}"] for word in ("--set", each)]
    with Path("daemon.log").open("w") as log:
        process = subprocess.Popen(
            [*COLDLOOP, "run", "--json", *sets, *arguments],
            **{"stdout": subprocess.PIPE, "stderr": log} | options,
        )
    try:
        until(lambda: process.poll() is not None or status())
        assert process.poll() is None, Path("daemon.log").read_text()
        yield process
    finally:
        process.kill()
        process.communicate()


def stop(process, number=15):
    """Returns the summary that a clean exit prints."""
    process.send_signal(number)
    assert process.wait(30) == 0
    return json.loads(process.stdout.read())
