"""The daemon in control of a simulated site that publishes 5,500 messages a second.

The broker is Mosquitto on loopback. The simulator sends each second's messages in one burst.
"""

import argparse
import asyncio
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from coldloop.config.load import load
from coldloop_plugins.mqtt.commissioning.processes import Broker, start_daemon, stop_daemon
from coldloop_plugins.mqtt.connection import Connection
from coldloop_plugins.mqtt.payloads import parse_object
from coldloop_plugins.mqtt.pointmap import TopicMap

CONFIG = Path(__file__).parent.parent / "examples" / "mqtt.toml"
WARM_UP_S = 10.0


def topics(cdus: int) -> int:
    points = TopicMap(load(CONFIG, [f"site.cdus={cdus}"]))
    return sum(len(source.places.at) for source in points.inputs.values())


async def watch(points: TopicMap, daemon: psutil.Process, duration_s: float) -> None:
    statuses: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    async def after(seconds: float) -> dict[str, Any]:
        end_s = time.monotonic() + seconds
        while True:
            async with asyncio.timeout(60):
                status = await statuses.get()
            if time.monotonic() >= end_s:
                return status | {"at_s": time.monotonic(), "cpu_s": sum(daemon.cpu_times()[:2])}

    def receive(topic: str, payload: bytes, retained: bool) -> None:
        if (status := parse_object(payload))["state"] == "online":
            statuses.put_nowait(status)
        else:
            print("The daemon's status went offline.")

    async with Connection(points.plant, receive).open() as session:
        await session.subscribe([points.own_topic("status")])
        await after(0)
        first = last = await after(WARM_UP_S)
        memory_mb = [daemon.memory_info().rss / 1e6]
        while (left_s := first["at_s"] + duration_s - time.monotonic()) > 0:
            last = await after(min(left_s, duration_s / 6 - 0.5))
            memory_mb.append(daemon.memory_info().rss / 1e6)
    took_s = last["at_s"] - first["at_s"]
    received = last["mqtt"]["received"] - first["mqtt"]["received"]
    print(f"{points.site.n_cdus} CDUs, {took_s:.0f} s, in control: {last['in_control']}")
    print(f"received       {received / took_s:,.0f} messages/s; dropped {last['mqtt']['dropped']}")
    print(f"missed ticks   {last['missed_ticks']:.0f} of {last['ticks']:.0f}")
    print(f"tick           p50 {last['tick_ms_p50']:.2f} ms, p99 {last['tick_ms_p99']:.2f} ms")
    print(f"daemon's CPU   {(last['cpu_s'] - first['cpu_s']) / took_s:.1%} of a core")
    print(f"its memory     {', '.join(f'{mb:.1f}' for mb in memory_mb)} MB")
    print(f"connects       {last['mqtt']['connects']:.0f}")
    print(f"alarms         {[alarm['code'] for alarm in last['alarms']]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=5500, help="messages a second")
    parser.add_argument("--seconds", type=float, default=60.0)
    arguments = parser.parse_args()
    cdus = math.ceil(arguments.rate / (topics(2) - topics(1)))
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        sets = [*broker.overrides(), f"site.cdus={cdus}", 'web.listen=""']
        simulate = [sys.executable, "-m", "coldloop", "simulate", str(CONFIG)]
        with Path(folder, "log").open("wb") as log:
            simulator = subprocess.Popen([*simulate, *(f"--set={s}" for s in sets)], stderr=log)
            daemon = start_daemon(CONFIG, sets, Path(folder, "state"), log)
        try:
            points = TopicMap(load(CONFIG, sets))
            asyncio.run(watch(points, psutil.Process(daemon.pid), arguments.seconds))
        finally:
            stop_daemon(daemon)
            simulator.terminate()
            simulator.wait()


if __name__ == "__main__":
    main()
