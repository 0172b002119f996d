"""How quickly `why` and the page answer on a long journal."""

import asyncio
import contextlib
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.rig.hall import coldloop, free_address, write_config
from coldloop.config.load import load
from coldloop.control.record import TickRecord
from coldloop.journal.appender import Appender
from coldloop.journal.store import BLOCK_TICKS
from coldloop.service.assembly import run_episode

_RECORDED_TICKS = 10 * BLOCK_TICKS
_TRIES = 5
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _fill(folder: Path, ticks: int) -> float:
    """Records ten minutes, and writes them again and again up to now. Returns the first time."""
    settings, recorded = load(folder / "config.toml"), list[TickRecord]()
    asyncio.run(run_episode(settings, "ppo", _RECORDED_TICKS, recorded.append))
    (folder / ".coldloop").mkdir()
    since = float(int(time.time()) - ticks)
    with contextlib.closing(Appender(folder / ".coldloop", settings.journal.max_mb)) as journal:
        for first in range(0, ticks, len(recorded)):
            numbered = enumerate(recorded[: ticks - first], first)
            journal.append([replace(each, tick=n, time=since + n) for n, each in numbered], [])
    return since


def _slowest_s(ask: Callable[[], object]) -> float:
    took_s = []
    for _ in range(_TRIES):
        began_s = time.perf_counter()
        ask()
        took_s.append(time.perf_counter() - began_s)
    return max(took_s)


def _get(url: str) -> None:
    with _DIRECT.open(url, timeout=60) as response:
        response.read()


def measure(folder: Path, cdus: int, ticks: int) -> dict[str, float]:
    """The slowest of five answers to each question, in seconds, while the daemon runs."""
    address = free_address()
    write_config(folder, {"site": {"cdus": cdus}, "web": {"listen": address}})
    since = _fill(folder, ticks)
    # The last tick of a block has the most to decode.
    moment = since + ticks // 2 // BLOCK_TICKS * BLOCK_TICKS - 1
    why = [sys.executable, "-m", "coldloop", "why", datetime.fromtimestamp(moment, UTC).isoformat()]
    routes = {
        "page: a moment": f"api/tick?time={moment}",
        "page: the whole trend": f"api/trend?since={since}&until={since + ticks}",
        "page: five hours' trend": f"api/trend?since={moment - 18_000}&until={moment}",
        "page: the feed": "api/feed",
        "page: metrics": "metrics",
    }
    asks: dict[str, Callable[[], object]] = {
        "coldloop why": partial(subprocess.run, why, cwd=folder, check=True, capture_output=True)
    }
    asks |= {name: partial(_get, f"http://{address}/{route}") for name, route in routes.items()}
    with coldloop(folder, "run", "--controller", "ppo") as daemon:
        while daemon.poll() is None:
            with contextlib.suppress(OSError):
                _get(f"http://{address}/healthz")
                break
            time.sleep(0.2)
        return {name: _slowest_s(ask) for name, ask in asks.items()}
