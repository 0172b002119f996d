"""Hot swaps under a running loop, and the daemon's footprint: `python -m benchmarks.swaps`."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import typer

from benchmarks.rig.hall import coldloop
from coldloop import admin
from coldloop.errors import ColdloopError

app = typer.Typer(add_completion=False)


@contextlib.contextmanager
def _daemon(*settings: str) -> Iterator[tuple[psutil.Process, Path]]:
    sets = [f"--set={setting}" for setting in settings]
    with (
        tempfile.TemporaryDirectory() as folder,
        coldloop(Path(folder), "run", "--state-dir", folder, *sets) as process,
    ):
        while process.poll() is None and not (Path(folder) / admin.SOCKET_NAME).exists():
            time.sleep(0.1)
        yield psutil.Process(process.pid), Path(folder)


def _status(state_dir: Path) -> dict[str, Any]:
    status: dict[str, Any] = admin.ask(state_dir, {"action": "status"})["status"]
    return status


@app.command()
def swaps(count: int = 1000, period_s: float = 0.2) -> None:
    """Swaps between two plugins' workers, as fast as each passes its trial."""
    tables = ["controllers.fixed.max_age_s=5", "controllers.other={use='fixed', max_age_s=5}"]
    usual = [f"loop.period_s={period_s}", "loop.controller=fixed", 'web.listen=""']
    print("Swaps | Ticks | Missed | Fallback | Children | Descriptors | Daemon, MB")
    with _daemon(*usual, *tables) as (daemon, state_dir):
        for done in range(1, count + 1):
            request = {"action": "swap", "controller": ("fixed", "other")[done % 2]}
            reply = admin.ask(state_dir, request, 60)
            if not reply["ok"]:
                raise ColdloopError(reply["message"])
            if done == 10 or done % max(count // 5, 1) == 0:
                time.sleep(0.5)  # The old worker is reaped a moment after the switch.
                now = _status(state_dir)
                figures = [done, now["ticks"], now["missed_ticks"], now["fallback_ticks"]]
                figures += [len(daemon.children()), daemon.num_fds()]
                print(*figures, f"{daemon.memory_info().rss / 1e6:.1f}", sep=" | ", flush=True)


@app.command()
def footprint(seconds: float = 120) -> None:
    """The default daemon and all of its children: the twin's FMU, `ppo` and the page."""
    with _daemon() as (daemon, state_dir):
        time.sleep(15)
        family = [daemon, *daemon.children(recursive=True)]
        before = [sum(process.cpu_times()[:2]) for process in family]
        time.sleep(seconds)
        print("Process | Share of a core | Resident, MB")
        rows = [
            (
                process.cmdline()[process.cmdline().index("-m") + 1],
                (sum(process.cpu_times()[:2]) - used_s) / seconds,
                process.memory_info().rss / 1e6,
            )
            for process, used_s in zip(family, before, strict=True)
        ]
        rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
        for name, share, megabytes in rows:
            print(f"{name} | {share:.2%} | {megabytes:.0f}")
        print("Tick: median {tick_ms_p50} ms, p99 {tick_ms_p99} ms".format(**_status(state_dir)))


if __name__ == "__main__":
    app()
