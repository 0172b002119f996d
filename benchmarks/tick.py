"""The daemon's CPU time for a tick: `python benchmarks/tick.py`.

It runs in virtual time and counts only the loop's own thread, so other work on the machine
changes little. It needs nothing that version 0.1.0 lacks, so `PYTHONPATH` can point it at another.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from coldloop.clock import VirtualClock
from coldloop.config.load import load
from coldloop.service.assembly import open_loop

_WARM_TICKS = 30


def main(
    cdus: Annotated[list[int], typer.Option()] = [5, 1000],  # noqa: B006
    controller: Annotated[list[str], typer.Option()] = ["baseline", "ppo"],  # noqa: B006
    ticks: Annotated[int, typer.Option(min=10)] = 400,
) -> None:
    """Medians, in ms: from readings to the command; and then the next state and the sinks."""
    print("| Controller | CDUs | To the command | After it |\n|---|---|---|---|")
    for name in controller:
        for count in cdus:
            with tempfile.TemporaryDirectory() as folder:
                to_ms, after_ms = asyncio.run(_measure(Path(folder), name, count, ticks))
            print(f"| {name} | {count:,} | {to_ms:.2f} | {after_ms:.2f} |", flush=True)


async def _measure(folder: Path, controller: str, cdus: int, ticks: int) -> tuple[float, float]:
    sets = [f"site.cdus={cdus}", 'plant.engine="direct"', 'objective.kind="energy"']
    sets += [f"controllers.{controller}.period_s=1"] * (controller != "baseline")
    marks: list[float] = []

    def mark(*_: object) -> None:
        marks.append(time.thread_time() * 1000)

    clock = VirtualClock(epoch=1.8e9, latency_s=0.0)
    async with open_loop(load(None, sets), clock, [mark], folder, controller) as loop:
        plant: Any = loop.plant
        read, send = plant.read, plant.send

        async def timed_read(time_s: float) -> Any:
            reading = await read(time_s)
            mark()
            return reading

        def timed_send(record: object) -> None:
            send(record)
            mark()

        plant.read, plant.send = timed_read, timed_send
        await loop.run(_WARM_TICKS + ticks)
    began, sent, ended = (marks[3 * _WARM_TICKS + each :: 3] for each in range(3))
    return _median(began, sent), _median(sent, ended)


def _median(starts: list[float], ends: list[float]) -> float:
    return statistics.median(end - start for start, end in zip(starts, ends, strict=True))


if __name__ == "__main__":
    typer.run(main)
