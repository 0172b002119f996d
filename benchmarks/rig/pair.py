"""A pair of real daemons, each behind a link that can be cut, and a BMS that notes who writes."""

import asyncio
import contextlib
import json
import math
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from coldloop import ColdloopError, admin
from coldloop.config.load import load
from coldloop_plugins.mqtt.commissioning.processes import Broker, start_daemon
from coldloop_plugins.mqtt.connection import Connection, Message, Session
from coldloop_plugins.mqtt.pointmap import TopicMap

WATCHDOG_S = 10.0
_HOST, _OWN_C = "127.0.0.1", 28.0
#: The setpoint of CDU 1 is written in every tick, and says by whom.
_CONFIG = """
[site]
cdus = 2
branches = 1
[web]
listen = ""
[plant]
kind = "mqtt"
mode = "control"
standby = true
accept_commands = true
[plant.read]
branch_temperature = { at = "return/{cdu}", unit = "degC" }
[plant.write.supply]
at = "supply/{cdu}/set"
readback = "supply/{cdu}"
unit = "degC"
min_interval_s = 0
refresh_s = 0.01
"""


class Written(NamedTuple):
    at_s: float
    by: str
    #: From the setpoint that was in force.
    move_k: float


class Relay:
    """A network link. What is sent while a direction is cut is kept, and is delivered late."""

    def __init__(self, to_port: int) -> None:
        self._to_port, self.up, self.down = to_port, asyncio.Event(), asyncio.Event()
        self.mend()

    def mend(self) -> None:
        self.up.set()
        self.down.set()

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            back, onward = await asyncio.open_connection(_HOST, self._to_port)
            await asyncio.gather(_pump(reader, onward, self.up), _pump(back, writer, self.down))


async def _pump(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, gate: asyncio.Event
) -> None:
    with contextlib.closing(writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                await gate.wait()
                writer.write(data)
                await writer.drain()
        await gate.wait()


class Member:
    def __init__(self, name: str, config: Path, relay: Relay, sets: list[str]) -> None:
        self.name, self.relay, self.state_dir = name, relay, config.with_name(name)
        template = f"""'{{"value": {{value}}, "by": "{name}"}}'"""
        self._config, self.sets = config, [*sets, f"plant.write.supply.template={template}"]
        self.process = self._start()
        #: When the broker last passed on a beat of its lease.
        self.heard_s = -math.inf

    def _start(self) -> "subprocess.Popen[bytes]":
        with self._config.with_name(f"{self.name}.log").open("ab") as log:
            return start_daemon(self._config, self.sets, self.state_dir, log)

    async def restart(self) -> None:
        """Once it has ended."""
        await asyncio.to_thread(self.process.wait)
        self.process = self._start()

    async def ask(self, **request: Any) -> dict[str, Any]:
        return await asyncio.to_thread(admin.ask, self.state_dir, request, 60.0)

    async def status(self) -> dict[str, Any]:
        """Empty while it is not running."""
        with contextlib.suppress(ColdloopError):
            return dict((await self.ask(action="status"))["status"])
        return {}


class Pair:
    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.members: list[Member] = []
        #: In the broker's order.
        self.writes: list[Written] = []
        #: How often the BMS has gone back to its own setpoints.
        self.fallbacks = 0
        self.supply_c, self.return_c = {"1": _OWN_C, "2": _OWN_C}, {"2": 35.0}
        self._fed_s = math.inf
        self.session: Session | None = None

    async def settled(self) -> tuple[Member, Member]:
        """The one that has the plant, and its standby, once that is fit."""

        async def found() -> tuple[Member, Member] | None:
            statuses = {member: await member.status() for member in self.members}
            for active, standby in (self.members, self.members[::-1]):
                ours, theirs = statuses[active], statuses[standby]
                alarms = {alarm["code"] for alarm in ours.get("alarms", ())}
                holds = ours.get("in_control") or ours.get("custody") == "paused"
                # The alarm for a missing standby comes some seconds late.
                fit = time.monotonic() - standby.heard_s < 1.0 and "standby" not in alarms
                if holds and theirs.get("custody") == "standby" and fit:
                    return active, standby
            return None

        both: tuple[Member, Member] = await until(found)
        return both

    async def next_write(self, by: Member | None = None) -> Written:
        count = len(self.writes)

        async def found() -> Written | None:
            return next((w for w in self.writes[count:] if by is None or w.by == by.name), None)

        written: Written = await until(found, 0.02)
        return written

    def receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic.endswith("/in_control"):
            self._fed_s = -math.inf if payload == b"0" else time.monotonic()
            return
        if topic.endswith("/owner"):
            for member in self.members:
                if f"process {member.process.pid} on ".encode() in payload:
                    member.heard_s = time.monotonic()
            return
        cdu, said = topic.split("/")[1], json.loads(payload)
        if cdu == "1":
            move_k = abs(said["value"] - self.supply_c[cdu])
            self.writes.append(Written(time.monotonic(), said["by"], move_k))
        self.supply_c[cdu] = said["value"]
        if self.session is not None:
            self.session.put(Message(f"supply/{cdu}", str(said["value"])))

    async def serve(self, session: Session) -> None:
        self.session = session
        await session.subscribe(["coldloop/in_control", "coldloop/owner", "supply/+/set"])
        while True:
            if (now_s := time.monotonic()) - self._fed_s > WATCHDOG_S:
                self.fallbacks, self._fed_s = self.fallbacks + 1, math.inf
                self.supply_c = dict.fromkeys(self.supply_c, _OWN_C)
            # A load that comes and goes keeps the setpoint on the move.
            self.return_c["1"] = round(self.supply_c["1"] + 6 + 3 * math.sin(now_s / 20), 2)
            for name, values in (("supply", self.supply_c), ("return", self.return_c)):
                await session.put_all(Message(f"{name}/{c}", str(v)) for c, v in values.items())
            await asyncio.sleep(0.5)


async def until(found: Callable[[], Awaitable[Any]], every_s: float = 0.25) -> Any:
    async with asyncio.timeout(90):
        while not (result := await found()):  # noqa: ASYNC110
            await asyncio.sleep(every_s)
    return result


@contextlib.asynccontextmanager
async def open_pair(folder: Path, overrides: Sequence[str] = ()) -> AsyncIterator[Pair]:
    config = folder / "pair.toml"
    config.write_text(_CONFIG)
    async with contextlib.AsyncExitStack() as stack:
        pair = Pair(broker := stack.enter_context(Broker()))
        # As one of a pair, it reconnects as soon as the daemons do.
        bms = Connection(TopicMap(load(config, broker.overrides())).plant, pair.receive)
        stack.callback(asyncio.create_task(bms.keep(pair.serve)).cancel)
        for name in "AB":
            relay = Relay(broker.port)
            server = await asyncio.start_server(relay.carry, _HOST)
            stack.callback(server.close)
            url = f"plant.url=mqtt://{_HOST}:{server.sockets[0].getsockname()[1]}"
            pair.members.append(member := Member(name, config, relay, [url, *overrides]))
            stack.callback(_kill, member)
        yield pair


def _kill(member: Member) -> None:
    member.process.kill()
    member.process.wait()
