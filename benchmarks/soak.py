"""A long run with seeded faults in everything: `python -m benchmarks.soak --help`.

It exits with status 1 if a command left the limits, the journal has a gap that it does not
report, memory grew, or control did not come back once the faults were over.
"""

import asyncio
import contextlib
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.rig import faults
from benchmarks.rig.checks import Checks
from benchmarks.rig.hall import WRITTEN, Config, mqtt_plant
from benchmarks.rig.model_server import ModelServer
from coldloop import parse_table
from coldloop.clock import RealClock, VirtualClock
from coldloop.config.settings import Settings
from coldloop.service.assembly import assemble
from coldloop_plugins.mqtt.commissioning.processes import Broker
from coldloop_plugins.mqtt.commissioning.simulator import Simulator
from coldloop_plugins.mqtt.connection import Connection, Session

app = typer.Typer(add_completion=False)

Each = Annotated[int, typer.Option(min=1, help="Faults of each family.")]


@app.command()
def simulated(hours: float = 168.0, period: float = 15.0, each: Each = 42, seed: int = 0) -> None:
    """The twin's FMU, in virtual time."""
    _finish(round(hours * 3600 / period), period, each, seed, None)


@app.command()
def mqtt(minutes: float = 20.0, period: float = 1.0, each: Each = 7, seed: int = 0) -> None:
    """The simulator behind a private Mosquitto, in real time."""
    with Broker() as broker:
        _finish(round(minutes * 60 / period), period, each, seed, broker)


def _finish(ticks: int, period_s: float, each: int, seed: int, broker: Broker | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        checks = asyncio.run(_soak(Path(folder), ticks, period_s, each, seed, broker))
        print(f"ticks in gaps that the journal reports: {checks.journal(Path(folder, 'state'))}")
    for name, (early, late) in checks.growth().items():
        print(f"{name}: {early:.1f} in the second quarter, {late:.1f} in the last")
    print("ticks with", ", ".join(f"{name}: {n}" for name, n in sorted(checks.seen.items())))
    for breach, count in checks.breaches.items():
        print(f"BREACH: {breach} ({count} times)")
    if checks.breaches:
        raise typer.Exit(1)
    print("No breach.")


def _settings(orders: Path, period_s: float, seed: int, port: int, plant: Config) -> Settings:
    """Deadlines are short, because in virtual time a hang costs real seconds."""
    timing = {"period_s": period_s, "deadline_s": 1.0, "max_age_s": max(5 * period_s, 2.0)}
    llm = {"form": "compact", "tuned": True, "direction_checks": False, "retries": 1}
    config = {
        "loop": {"period_s": period_s, "controller": "unruly"},
        "plant": plant,
        "workload": {"seed": seed},
        "plugins": {"dir": Path(__file__).parent / "rig" / "plugins", "healthy_s": 5 * period_s},
        "controllers": {
            "unruly": timing | {"orders": str(orders)},
            "llm": llm | {"period_s": 20 * period_s, "max_age_s": max(60 * period_s, 4.0)},
        },
        "llm": {"base_url": f"http://127.0.0.1:{port}/v1", "timeout_s": 0.9},
    }
    return parse_table(Settings, config)


async def _soak(
    folder: Path, ticks: int, period_s: float, each: int, seed: int, broker: Broker | None
) -> Checks:
    orders, state_dir, model = folder / "orders", folder / "state", ModelServer(seed)
    orders.mkdir()
    async with contextlib.AsyncExitStack() as stack:
        server = await asyncio.start_server(model.handle, "127.0.0.1", 0)
        stack.callback(server.close)
        plant = mqtt_plant(broker.url) if broker else {"engine": "fmu"}
        settings = _settings(orders, period_s, seed, server.sockets[0].getsockname()[1], plant)
        checks = Checks(ticks, settings.limits)
        lies = _serve_bms(settings, checks, stack) if broker else None
        clock = RealClock() if broker else VirtualClock()
        parts = await stack.enter_async_context(assemble(settings, clock, state_dir))
        loop, dispatcher = parts.loop, parts.dispatcher
        if lies is None:
            lying = faults.LyingPlant(loop.plant)
            loop.plant, lies = lying, lying.lies
        families = {
            "plugin": faults.plugin_faults(orders, dispatcher),
            "sensor": faults.sensor_faults(lies, settings.layout, seed),
            "LLM server": faults.llm_faults(model),
            "disk": faults.disk_faults(state_dir),
            "operator": faults.operator_faults(dispatcher),
        } | ({"broker": faults.broker_faults(broker)} if broker else {})
        with contextlib.closing(faults.Schedule(families, ticks, each, seed)) as schedule:
            loop.sinks += [checks, schedule]
            await loop.run(ticks * period_s)
    last = checks.last
    if last is None or last.controller != "unruly" or not last.reading.in_control:
        checks.breaches["the controller was not back in control at the end"] += 1
    print(f"{loop.ticks:,} ticks, {loop.missed_ticks} missed, {loop.fallback_ticks} on fallback")
    print("faults:", ", ".join(f"{name}: {count}" for name, count in schedule.begun.items()))
    print(f"LLM answers: {model.answered}; setpoints seen on the broker: {checks.writes}")
    return checks


def _serve_bms(settings: Settings, checks: Checks, stack: contextlib.AsyncExitStack) -> faults.Lies:
    """Starts the simulator, and a client that overhears every setpoint."""
    simulator = Simulator(settings)
    topics = [
        f"{at}/set".replace("cdu{cdu}", "+").replace("rack{branch}", "+") for at in WRITTEN.values()
    ]

    async def listen(session: Session) -> None:
        await session.subscribe(topics)
        await asyncio.Event().wait()

    for work in (simulator.run(), Connection(simulator.points.plant, checks.written).keep(listen)):
        stack.callback(asyncio.create_task(work).cancel)
    return simulator.faults


if __name__ == "__main__":
    app()
