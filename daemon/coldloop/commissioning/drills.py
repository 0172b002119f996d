"""The failure drills. Each breaks one thing for real, and times what the BMS sees."""

import contextlib
import os
import signal
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coldloop.commissioning.hall import ROOM_DEW_POINT_K
from coldloop.commissioning.rehearsal import Missed, Rehearsal, rehearse
from coldloop.control.record import BASELINE
from coldloop.plants.mqtt.pointmap import bounds_and_slew

#: For a busy machine, beyond the ticks that a reaction needs.
_GRACE_S = 3.0
_RECONNECT_S = 30.0
#: What a signed 16-bit register of tenths reads when its sensor is open.
_OPEN_CIRCUIT = -3276.8


@dataclass(frozen=True)
class Result:
    drill: str
    #: pass, fail, or skip where the site has nothing to drill.
    result: str
    reaction_s: float | None
    limit_s: float | None
    detail: str


class _Skipped(Exception):
    pass


#: The reaction time, its limit, and what was seen.
_Seen = tuple[float, float, str]


def _slack_s(stage: Rehearsal) -> float:
    return 3 * stage.settings.loop.period_s + _GRACE_S


async def _hung_plugin(stage: Rehearsal) -> _Seen:
    name, note = stage.settings.controller, ""
    if name == BASELINE:
        name, note = "fixed", " The baseline has no worker, so fixed was swapped in."
        if not (answer := await stage.ask(action="swap", controller=name))["ok"]:
            raise Missed(answer["message"])
    # A slow controller may not have answered yet.
    start_s = stage.settings.plugins.start_timeout_s + (stage.status.get("max_age_s") or 0.0)
    await stage.until(f"{name} acts", lambda: stage.status.get("acting") == name, start_s)
    limit_s = stage.status["max_age_s"] + _slack_s(stage)
    workers = _children(stage.daemon.pid)
    try:
        _signal(workers, signal.SIGSTOP)
        took_s = await stage.until(
            "the baseline stood in",
            lambda: stage.status.get("acting") == BASELINE and stage.is_in_control(),
            limit_s,
        )
    finally:
        _signal(workers, signal.SIGCONT)
        if note:
            await stage.ask(action="swap", controller=BASELINE)
    return took_s, limit_s, f"The baseline stood in for {name}, and kept the plant.{note}"


async def _bad_sensor(stage: Rehearsal) -> _Seen:
    outputs, written, limit_s = stage.points.outputs, stage.simulator.written, _slack_s(stage)
    stage.simulator.faults["read.branch_temperature", 0] = _OPEN_CIRCUIT
    try:
        took_s = await stage.until("it was noticed", lambda: stage.has_alarm("sensor"), limit_s)
        if supply := outputs.get("supply"):
            limits, topic = stage.settings.limits, supply.topics[0]
            floor_k = max(limits.supply_k[0], ROOM_DEW_POINT_K + limits.dew_point_margin_k)
            aim_k = max(written[topic] - supply.tolerance, floor_k + supply.tolerance)
            ramp_s = (supply.tolerance + supply.deadband) / limits.supply_slew_k_per_s
            await stage.until(
                "its CDU's supply was lowered",
                lambda: written[topic] <= aim_k,
                ramp_s + 2 * supply.point.min_interval_s + limit_s,
            )
    finally:
        stage.simulator.faults.clear()
    cooled = ", and its CDU went towards full cooling" if supply else ""
    return took_s, limit_s, f"A reading of {_OPEN_CIRCUIT} raised an alarm{cooled}."


async def _ignored_write(stage: Rehearsal) -> _Seen:
    output = next((each for each in stage.points.outputs.values() if each.readback), None)
    if output is None:
        raise Missed("No setpoint has a read-back, so an ignored write cannot be noticed.")
    limits, topic, written = stage.settings.limits, output.topics[0], stage.simulator.written
    bounds, slew = bounds_and_slew(output.name, limits)
    held = max(bounds, key=lambda bound: abs(bound - written[topic]))
    limit_s = output.confirm_s + _slack_s(stage)
    stage.hall.in_hand[output.name] = held
    try:
        took_s = await stage.until(
            "it was noticed", lambda: stage.has_alarm("not_honoured"), limit_s
        )
        if output.name != "valve":
            near = output.leash + output.deadband + slew * stage.settings.loop.period_s
            await stage.until(
                "requests stayed near the read-back",
                lambda: abs(written[topic] - held) <= near,
                output.point.min_interval_s + _slack_s(stage),
            )
    finally:
        stage.hall.in_hand.clear()
    return took_s, limit_s, f"With {output.name} held in hand, the not_honoured alarm was raised."


async def _leak(stage: Rehearsal) -> _Seen:
    if "read.leak" not in stage.points.inputs:
        raise _Skipped("plant.read.leak is not mapped, so a leak will not hand the plant back.")
    limit_s, stage.hall.leak = _slack_s(stage), True
    try:
        took_s = await stage.until(
            "the plant was handed back",
            lambda: stage.status.get("hand_back") == "leak" and not stage.hall.is_remote,
            limit_s,
        )
    finally:
        stage.hall.leak = False
    return took_s, limit_s, "The plant was handed back to the BMS."


async def _lost_broker(stage: Rehearsal) -> _Seen:
    limit_s = stage.points.watchdog_s + _slack_s(stage)
    before = (await stage.ask(action="status"))["status"]
    stage.broker.stop()
    try:
        took_s = await stage.until("the BMS took over", lambda: not stage.hall.is_remote, limit_s)
        during = (await stage.ask(action="status"))["status"]
    finally:
        stage.status = {}
        stage.broker.start()
    if during["ticks"] <= before["ticks"] or during["in_control"]:
        raise Missed("Without a broker, the daemon stopped ticking, or still claimed control.")
    back_s = await stage.until("control resumed", stage.is_in_control, _RECONNECT_S + limit_s)
    detail = (
        f"The BMS took over and ticks went on. Control resumed {back_s:.1f} s after the broker."
    )
    return took_s, limit_s, detail


async def _killed_daemon(stage: Rehearsal) -> _Seen:
    limit_s, began_s = stage.points.watchdog_s + _slack_s(stage), time.monotonic()
    stage.daemon.kill()
    will_s = await stage.until(
        "the status went offline", lambda: stage.status.get("state") == "offline", limit_s
    )
    await stage.until("the BMS took over", lambda: not stage.hall.is_remote, limit_s - will_s)
    detail = f"The BMS's watchdog took over. The status said offline after {will_s:.1f} s."
    return time.monotonic() - began_s, limit_s, detail


_DRILLS = {
    "hung plugin": _hung_plugin,
    "bad sensor": _bad_sensor,
    "ignored write": _ignored_write,
    "leak": _leak,
    "lost broker": _lost_broker,
    "killed daemon": _killed_daemon,
}


async def run_drills(config: Path | None, overrides: Sequence[str]) -> AsyncIterator[Result]:
    async with rehearse(config, overrides) as stage:
        ready_s = stage.settings.plugins.start_timeout_s + _RECONNECT_S + _slack_s(stage)

        def ready() -> bool:
            followed = all(np.isfinite(values).all() for values in stage.hall.remote.values())
            troubled = stage.has_alarm("sensor") or stage.has_alarm("not_honoured")
            return stage.is_in_control() and followed and not troubled

        for name, drill in _DRILLS.items():
            try:
                await stage.until("the daemon took control", ready, ready_s)
                took_s, limit_s, detail = await drill(stage)
                yield Result(name, "pass", round(took_s, 2), round(limit_s, 2), detail)
            except Missed as missed:
                yield Result(name, "fail", None, None, str(missed))
            except _Skipped as skipped:
                yield Result(name, "skip", None, None, str(skipped))


def _children(pid: int) -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                children.append(int(stat.parent.name))
    return children


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
