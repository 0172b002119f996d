"""The failure drills. Each breaks one thing for real, and times what the BMS sees."""

import asyncio
import contextlib
import os
import re
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coldloop import AlarmCode, InputError
from coldloop.control.record import BASELINE
from coldloop.plant import HEARTBEAT, bounds_of, some
from coldloop.plants.bms import ROOM_DEW_POINT_K
from coldloop_plugins.mqtt.commissioning import dialect
from coldloop_plugins.mqtt.commissioning.habits import Habit
from coldloop_plugins.mqtt.commissioning.rehearsal import Missed, Rehearsal, rehearse
from coldloop_plugins.mqtt.commissioning.simulator import FALSE_K
from coldloop_plugins.mqtt.commissioning.spec import slew_of

#: For a busy machine, beyond the ticks that a reaction needs.
_GRACE_S = 3.0
_RECONNECT_S = 30.0
#: A jump in a point that is sent on change is believed after this long.
_UNCONTRADICTED_S = 5.0
_FOR_DRILLS = ("limits.blind_s=5", "site.observe=[]")
#: What a signed 16-bit register of tenths reads when its sensor is open.
_OPEN_CIRCUIT = -3276.8
_TROUBLES = (AlarmCode.SENSOR, AlarmCode.STALE, AlarmCode.NOT_HONOURED, AlarmCode.TRIP)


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
_Seen = tuple[float | None, float | None, str]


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
        took_s = await stage.until(
            "it was noticed", lambda: stage.has_alarm(AlarmCode.BAD_VALUE), limit_s
        )
        if supply := outputs.get("supply"):
            limits, topic = stage.settings.limits, supply.places.at[0]
            lowest_k = float(limits.of(stage.points.site).supply_k[0][0])
            floor_k = max(lowest_k, ROOM_DEW_POINT_K + limits.dew_point_margin_k)
            aim_k = max(written[topic] - supply.tolerance, floor_k + supply.tolerance + supply.step)
            ramp_s = (supply.tolerance + supply.deadband + supply.step) / limits.supply_slew_k_per_s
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
    limits, topic, written = stage.settings.limits, output.places.at[0], stage.simulator.written
    bounds = [float(each[0]) for each in bounds_of(output.name, limits, stage.points.site)]
    slew = slew_of(output.name, limits)
    held = max(bounds, key=lambda bound: abs(bound - written[topic]))
    late_s = _UNCONTRADICTED_S if output.readback and output.readback.on_change else 0.0
    limit_s = output.confirm_s + stage.simulator.period_s + late_s + _slack_s(stage)
    if output.in_hand:  # The BMS says so itself, and then it is no fault.
        stage.simulator.faults |= {
            (output.in_hand.key, i): dialect.wire_value(output.in_hand, 0)
            for i in range(len(output.in_hand.places))
        }
    stage.hall.in_hand[output.name] = held
    try:
        took_s = await stage.until(
            "it was noticed", lambda: stage.has_alarm(AlarmCode.NOT_HONOURED), limit_s
        )
        if output.name != "valve":
            near = output.leash + output.deadband + output.step
            near += slew * stage.settings.loop.period_s
            await stage.until(
                "requests stayed near the read-back",
                lambda: abs(written[topic] - held) <= near,
                output.point.min_interval_s + late_s + _slack_s(stage),
            )
    finally:
        stage.hall.in_hand.clear()
        stage.simulator.faults.clear()
    return took_s, limit_s, f"With {output.name} held in hand, the not_honoured alarm was raised."


async def _leak(stage: Rehearsal) -> _Seen:
    if "read.leak" not in stage.points.inputs:
        raise _Skipped("plant.read.leak is not mapped, so a leak will not hand the plant back.")
    limit_s, stage.hall.leak = _slack_s(stage), True
    try:
        took_s = await stage.until(
            "the plant was handed back",
            lambda: stage.status.get("in_control") is False and not stage.hall.is_remote,
            limit_s,
        )
    finally:
        stage.hall.leak = False
    return took_s, limit_s, "The plant was handed back to the BMS."


async def _false_sample(stage: Rehearsal) -> _Seen:
    inputs, simulator = stage.points.inputs, stage.simulator
    false = {"read.branch_temperature": FALSE_K, "read.dew_point.humidity": 0.999}
    if "read.dew_point.humidity" not in inputs:
        false["read.dew_point"] = ROOM_DEW_POINT_K + 25
    simulator.once |= {
        (key, 0): dialect.wire_value(inputs[key], value)
        for key, value in false.items()
        if key in inputs
    }
    await _moves_nothing(stage)
    return (
        None,
        None,
        "One sample of 85 °C, and one of a wet room if that is mapped, moved nothing.",
    )


async def _backlog(stage: Rehearsal) -> _Seen:
    stage.simulator.habits.add(Habit.BACKLOG)
    try:
        await _moves_nothing(stage)
    finally:
        stage.simulator.habits.remove(Habit.BACKLOG)
    return None, None, "Samples from 20 minutes ago, sent among the live ones, moved nothing."


async def _moves_nothing(stage: Rehearsal) -> None:
    """For five ticks there is no trip, no hand-back, and no supply moves faster than its slew."""
    supply, first, began_s = (
        stage.points.outputs.get("supply"),
        stage.status["ticks"],
        time.monotonic(),
    )
    before, limits = dict(stage.simulator.written), stage.settings.limits

    def over() -> bool:
        if any(map(stage.has_alarm, _TROUBLES)) or not stage.is_in_control():
            raise Missed(f"It was believed. {stage.alarm_texts()}")
        return bool(stage.status["ticks"] >= first + 5 and not stage.simulator.once)

    await stage.until("ticks went on", over, 2 * _slack_s(stage) + 5)
    if supply:
        span_s = time.monotonic() - began_s + supply.point.min_interval_s + _slack_s(stage)
        most_k = limits.supply_slew_k_per_s * span_s + supply.deadband + supply.step
        if any(abs(stage.simulator.written[t] - before[t]) > most_k for t in supply.places.at):
            raise Missed("A supply setpoint jumped.")


async def _outside_limits(stage: Rehearsal) -> _Seen:
    output = next(o for o in stage.points.outputs.values() if o.readback and o.name != "valve")
    highest = bounds_of(output.name, stage.settings.limits, stage.points.site)[1].max()
    limit_s = _slack_s(stage)
    await stage.ask(action="pause")
    try:
        await stage.until("it paused", lambda: not stage.hall.is_remote, limit_s)
        stage.hall.in_hand[output.name] = highest + 3 * output.tolerance + output.step
        await asyncio.sleep(3 * stage.simulator.period_s + _UNCONTRADICTED_S * stage.points.dsx)
    finally:
        await stage.ask(action="resume")
    try:
        said = "outside the limits"
        took_s = await stage.until("it was named", lambda: said in stage.alarm_texts(), limit_s)
        if stage.hall.is_remote:
            raise Missed("Coldloop took over from a setpoint outside its limits.")
    finally:
        stage.hall.in_hand.clear()
    return took_s, limit_s, f"With {output.name} over its limit at the BMS, Coldloop stayed out."


async def _lost_sensors(stage: Rehearsal) -> _Seen:
    source = stage.points.inputs["read.branch_temperature"]
    limit_s = stage.settings.limits.blind_s + _slack_s(stage)
    stage.simulator.faults |= {(source.key, i): _OPEN_CIRCUIT for i in range(len(source.places))}
    try:
        took_s = await stage.until("the BMS took over", lambda: not stage.hall.is_remote, limit_s)
    finally:
        stage.simulator.faults.clear()
    detail = f"Blind for {stage.settings.limits.blind_s:g} s (shortened), it handed the plant back."
    return took_s, limit_s, detail


async def _silent_gateway(stage: Rehearsal) -> _Seen:
    limit_s = stage.points.inputs[HEARTBEAT].max_age_s + _slack_s(stage)
    stage.simulator.silent = True
    try:
        took_s = await stage.until(
            "it was noticed", lambda: stage.has_alarm(AlarmCode.BMS_HEARTBEAT), limit_s
        )
    finally:
        stage.simulator.silent = False
    return took_s, limit_s, "The gateway's heartbeat was missed, and vouched for nothing more."


async def _lost_journal(stage: Rehearsal) -> _Seen:
    limit_s = _slack_s(stage) + 10.0
    for path in stage.state_dir.glob("journal.sqlite*"):
        path.unlink(missing_ok=True)
    took_s = await stage.until(
        "it was noticed, with control kept",
        lambda: stage.has_alarm(AlarmCode.JOURNAL) and stage.is_in_control(),
        limit_s,
    )
    return took_s, limit_s, "Its journal was deleted. An alarm was raised, and control was kept."


async def _second_daemon(stage: Rehearsal) -> _Seen:
    with stage.another() as other:
        wait_s = stage.settings.plugins.start_timeout_s + _RECONNECT_S
        if not stage.points.plant.standby:
            await stage.until("it stayed out", lambda: other.has_alarm(AlarmCode.RIVAL), wait_s)
            if not stage.is_in_control():
                raise Missed("The first daemon lost the plant to the second.")
            return None, None, "It raised rival, and the first kept the plant."
        await stage.until(
            "a standby was missed", lambda: stage.has_alarm(AlarmCode.STANDBY), wait_s
        )
        await stage.until("it was fit", lambda: not stage.has_alarm(AlarmCode.STANDBY), wait_s)
        stage.daemon.kill()
        stage.adopt(other)
        limit_s = 4.0 + stage.settings.loop.period_s + _GRACE_S
        await stage.until("it was offline", lambda: stage.status.get("state") == "offline", limit_s)

        def taken() -> bool:
            if not stage.hall.is_remote:
                raise Missed("The BMS's watchdog acted first. Raise plant.watchdog_s.")
            return stage.is_in_control()

        took_s = await stage.until("the standby took over", taken, limit_s)
    return took_s, limit_s, "The first was killed, and the standby took over with no release."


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


def _drills(stage: Rehearsal) -> dict[str, Callable[[Rehearsal], Awaitable[_Seen]]]:
    """Those that need a habit which the site's gateway does not have are left out."""
    inputs, outputs = stage.points.inputs, stage.points.outputs.values()
    drills = {
        "hung plugin": (_hung_plugin, True),
        "false sample": (_false_sample, True),
        "old samples": (_backlog, inputs["read.branch_temperature"].point.timestamp_field),
        "bad sensor": (_bad_sensor, True),
        "ignored write": (_ignored_write, True),
        "leak": (_leak, True),
        "over the limit": (_outside_limits, any(o.readback and o.name != "valve" for o in outputs)),
        "lost sensors": (_lost_sensors, True),
        "dead gateway": (_silent_gateway, HEARTBEAT in inputs),
        "lost journal": (_lost_journal, True),
        "second daemon": (_second_daemon, True),
        "lost broker": (_lost_broker, True),
        "killed daemon": (_killed_daemon, True),
    }
    return {name: drill for name, (drill, applies) in drills.items() if applies}


async def run_drills(
    config: Path | None, overrides: Sequence[str], only: Sequence[str] = ()
) -> AsyncIterator[Result]:
    async with rehearse(config, [*overrides, *_FOR_DRILLS]) as stage:
        ready_s = stage.settings.plugins.start_timeout_s + _RECONNECT_S + _slack_s(stage)

        def ready() -> bool:
            followed = all(np.isfinite(values).all() for values in stage.hall.remote.values())
            troubled = any(map(stage.has_alarm, _TROUBLES))
            return stage.is_in_control() and followed and not troubled

        drills = _drills(stage)
        chosen = {re.sub("[-_]", " ", name.lower()) for name in only}
        if strangers := sorted(chosen - drills.keys()):
            raise InputError(f"--only {strangers[0][:80]!r}: this site has {some(drills, 20)}.")
        for name, drill in drills.items():
            if chosen and name not in chosen:
                continue
            try:
                await stage.until("the daemon took control", ready, ready_s)
                took_s, limit_s, detail = await drill(stage)
                yield Result(
                    name, "pass", took_s and round(took_s, 2), limit_s and round(limit_s, 2), detail
                )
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
