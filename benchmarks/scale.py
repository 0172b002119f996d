"""The daemon with `ppo` at several sizes, in real time: `python -m benchmarks.scale --help`."""

import contextlib
import json
import os
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.rig import lookback
from benchmarks.rig.floor import Floor
from benchmarks.rig.hall import (
    Config,
    coldloop,
    free_address,
    memory_mb,
    mqtt_plant,
    write_config,
)
from coldloop.journal.reader import Reader
from coldloop.journal.store import FILE_NAME
from coldloop_plugins.mqtt.commissioning.processes import Broker

app = typer.Typer(add_completion=False)

_COLUMNS = (
    "Plant | CDUs | Ticks | Missed | In control | Median, ms | Floor, ms | Ratio | p99, ms | "
    "Daemon CPU | Daemon, MB | Its children, MB | Journal, MB a day"
)


@app.command()
def ticks(
    cdus: Annotated[list[int], typer.Option()] = [5, 100, 1000],  # noqa: B006
    plant: Annotated[list[str], typer.Option(help="fmu or mqtt.")] = ["fmu", "mqtt"],  # noqa: B006
    seconds: Annotated[int, typer.Option(min=20)] = 600,
    ask_every: Annotated[float, typer.Option(help="ppo's period. Its own is 15 s.")] = 1.0,
    crowded: Annotated[
        bool, typer.Option(help="The BMS and the broker compete with the daemon for the cores.")
    ] = False,
) -> None:
    """The tick beside its floor, missed ticks, memory and the journal's growth."""
    print(f"| {_COLUMNS} |\n" + "|---" * (_COLUMNS.count("|") + 1) + "|")
    for kind in plant:
        for count in cdus:
            with tempfile.TemporaryDirectory() as folder:
                row = _run(Path(folder), kind, count, seconds, ask_every, crowded)
            print(f"| {kind} | {count:,} | {' | '.join(row)} |", flush=True)


@app.command()
def journal(cdus: int = 5, hours: float = 168.0) -> None:
    """`why` and the page, on a journal of 1 s ticks."""
    with tempfile.TemporaryDirectory() as folder:
        for name, took_s in lookback.measure(Path(folder), cdus, round(hours * 3600)).items():
            print(f"{name}: {took_s:.3f} s")
        print(f"the journal: {_journal_bytes(Path(folder, '.coldloop')) / 1e6:,.0f} MB")


@app.command()
def day(controller: str = "ppo", hours: float = 24.0) -> None:
    """At 5 CDUs: the time to the first tick, and a day with --fast."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_config(folder, {"plant": {"engine": "fmu"}, "web": {"listen": free_address()}})
        for label, flags in (
            ("first tick, which may build the FMU", ["--duration=1s"]),
            ("first tick", ["--duration=1s"]),
            (f"{hours:g} h of 1 s ticks", [f"--duration={hours}h", "--fast"]),
        ):
            began, before = time.time(), os.times()
            with coldloop(folder, "run", "--json", "--controller", controller, *flags) as daemon:
                daemon.wait()
            ended = time.time()
            if "--fast" in flags:
                cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
                print(f"{label}: {ended - began:.0f} s, and {cpu_s:.0f} s of CPU in all processes")
            else:
                with Reader(folder / ".coldloop") as reader:
                    first = reader.latest()
                assert first is not None
                print(f"{label}: {first.time - began:.1f} s", flush=True)


def _run(
    folder: Path, kind: str, cdus: int, seconds: int, ask_every: float, crowded: bool
) -> list[str]:
    config: Config = {
        "site": {"cdus": cdus},
        "loop": {"controller": "ppo"},
        "controllers": {"ppo": {"period_s": ask_every}},
        "web": {"listen": free_address()},
    }
    with contextlib.ExitStack() as stack:
        floor = stack.enter_context(contextlib.closing(Floor(cdus)))
        if kind == "mqtt":
            broker = stack.enter_context(Broker())
            write_config(folder, config | {"plant": mqtt_plant(broker.url)})
            bms = stack.enter_context(coldloop(folder, "simulate"))
            # At a site they have machines of their own, so here they get what time is spare.
            for other in () if crowded else filter(None, (broker.process, bms)):
                os.sched_setscheduler(other.pid, os.SCHED_IDLE, os.sched_param(0))
            while bms.poll() is None and not (folder / "simulate.log").stat().st_size:
                time.sleep(0.1)
        elif kind == "fmu":
            write_config(folder, config | {"plant": {"engine": "fmu"}})
        else:
            raise typer.BadParameter(f"--plant is fmu or mqtt, not {kind}.")
        daemon = stack.enter_context(coldloop(folder, "run", "--json", f"--duration={seconds}s"))
        process, floor_ms, used_mb, cpu = psutil.Process(daemon.pid), [], [], []
        while daemon.poll() is None:
            # Once a period, like the tick, so that both begin with cold caches. The small excess
            # keeps the two from falling in step.
            time.sleep(1.013)
            floor_ms.append(floor.measure_ms())
            cpu.append(process.cpu_percent())
            used_mb.append((memory_mb(process), sum(map(memory_mb, process.children()))))
        assert daemon.stdout is not None
        summary = daemon.stdout.read()
    status, state_dir = json.loads(summary), folder / ".coldloop"
    with Reader(state_dir) as reader:
        acted = sum(r.controller == "ppo" and r.reading.in_control for r in reader.ticks())
    median_ms, least_ms = status["tick_ms_p50"], statistics.median(floor_ms)
    return [
        str(status["ticks"]),
        str(status["missed_ticks"]),
        f"{acted / status['ticks']:.0%}",
        f"{median_ms:.2f}",
        f"{least_ms:.2f}",
        f"{median_ms / least_ms:.1f}",
        f"{status['tick_ms_p99']:.1f}",
        f"{statistics.mean(cpu[len(cpu) // 2 : -2]):.1f}%",
        *(f"{max(column):.0f}" for column in zip(*used_mb, strict=True)),
        f"{_journal_bytes(state_dir) / status['ticks'] * 86_400 / 1e6:,.0f}",
    ]


def _journal_bytes(state_dir: Path) -> int:
    with contextlib.closing(sqlite3.connect(state_dir / FILE_NAME)) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(database.execute(query).fetchone()[0])


if __name__ == "__main__":
    app()
