"""The sheet for the BMS contractor: topics, payloads, limits and watchdog duties, in Markdown."""

import math
from collections.abc import Iterable, Sequence

from coldloop.commissioning import dialect
from coldloop.config.rules import Limits
from coldloop.plants.mqtt import dsx
from coldloop.plants.mqtt.payloads import flag_words
from coldloop.plants.mqtt.plant import MAX_COUNT
from coldloop.plants.mqtt.pointmap import Input, Output, PointMap, bounds_and_slew
from coldloop.plants.mqtt.reports import ALARMS
from coldloop.text import plain

_EXAMPLE_WALL = 1_750_000_000.0
_EXAMPLES = {"K": 298.15, "W": 40_000.0, "kPa": 30.0, "1": 0.5, None: 0.0}


def spec(points: PointMap, limits: Limits, period_s: float) -> str:
    plant, outputs = points.plant, points.outputs.values()
    login = f", as the user {_code(plant.username)}" if plant.username else ""
    sections = [
        "# Coldloop: points and duties of the BMS",
        f"Coldloop connects to {_code(plant.url)}{login}, with MQTT 3.1.1. It asks for setpoints "
        "of the BMS's own loops. Every interlock and safety trip stays in the BMS.",
        "## Duties of the BMS",
        "\n".join(f"{n}. {duty}" for n, duty in enumerate(_duties(points), 1)),
        "## The BMS publishes",
        _table(
            ("Point", "Topic", "Example payload", "Unit", "Accepted", "Publish"),
            (row for source in points.inputs.values() for row in _input_rows(source, points.dsx)),
        ),
        "## Coldloop writes, in control mode",
        "Setpoints are published at QoS 0, and never retained. A trip goes to full cooling at "
        "once, whatever the rate and the least interval.",
        _table(
            ("Setpoint", "Topic", "Payload", "Unit", "Limits", "When", "Release", "Read-back"),
            (row for output in outputs for row in _output_rows(output, limits)),
        ),
        "## Coldloop's own topics",
        _table(("Topic", "Payload", "When"), _own_rows(points, period_s)),
        "## Alarms",
        _table(
            ("Bit", "Topic", "Meaning"),
            (
                (str(bit), _code(points.own_topic(f"alarm/{code}")), meaning)
                for bit, (code, meaning) in enumerate(ALARMS.items())
            ),
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _duties(points: PointMap) -> list[str]:
    watchdog = f"{points.watchdog_s:g} s"
    if points.dsx:
        lapse = (
            f"when {points.plant.integration}'s HeartbeatTimestampIntegration has not changed for "
            f"{watchdog}, when its System Status is 0, or when a request's quality is not 1"
        )
    else:
        signal = _code(points.own_topic("in_control"))
        lapse = f"when {signal} has not changed for {watchdog}, and at once when it is 0"
    duties = [
        f"**Watchdog.** Go back to local setpoints {lapse}. This must work with no broker.",
        "After that, keep each local setpoint until a new value is written to it.",
        "Clamp every written value to the limits below, and ignore one that is not a number.",
        "Publish as the read-back the setpoint in force, never a copy of the request.",
        "Keep written values in volatile memory: they are rewritten many times a day.",
        "Repeat each measurement as often as stated, even when it has not changed. A retained "
        "value without a timestamp does not count. Mark or withhold a failed sensor's value.",
        "Subscribe with a clean session, so that no setpoint is delivered late.",
        "Let only Coldloop publish to its setpoints, and only operators to its command topic.",
    ]
    if points.dsx:
        duties.append(
            f"Publish retained metadata for every point below, and under {_code(dsx.METADATA)} "
            f"for these System points: {', '.join(dialect.system_points('any'))}."
        )
    duties += [
        f"Provide a read-back for {name}. Without one, Coldloop cannot start without a bump, or "
        "tell that a write was ignored."
        for name, output in points.outputs.items()
        if not output.readback
    ]
    return duties


def _input_rows(source: Input, is_dsx: bool) -> Iterable[Sequence[str]]:
    if source.own is None:
        most = 1 if is_dsx else None  # DSX has numbers only.
        true, false = (", ".join(map(_word, words[:most])) for words in flag_words(source))
        accepted = f"true: {true}; false: {false}"
    else:
        accepted = " to ".join(f"{source.conversion.from_own(x):.6g}" for x in source.plausible)
    if source.point.good:
        accepted += f"; quality {', '.join(map(_word, source.point.good))}"
    often = "on change, retained"
    if math.isfinite(source.max_age_s):
        often = f"every {source.max_age_s / 2:g} s or sooner; stale at {source.max_age_s:g} s"
    low, high = source.plausible
    value = dialect.wire_value(source, min(max(_EXAMPLES[source.own], low), high))
    example = _code(dialect.payload([(source, value)], _EXAMPLE_WALL))
    name = source.key.partition(".")[2]
    return ((name, _code(t), example, source.unit, accepted, often) for t in source.topics)


def _output_rows(output: Output, limits: Limits) -> Iterable[Sequence[str]]:
    point, convert = output.point, output.conversion
    if output.name == "valve":
        meaning = "the largest fully open" if point.positions else "shares of a CDU's flow"
        bounds = f"0 to {convert.from_own(1.0):g}, {meaning}"
    else:
        (low, high), slew = bounds_and_slew(output.name, limits)
        bounds = f"{convert.from_own(low):.5g} to {convert.from_own(high):.5g}"
        bounds += f", ramping at up to {slew / convert.scale:.3g} a second"
    when = f"on a change of {output.deadband / convert.scale:.3g}"
    when += f", at least {point.min_interval_s:g} s apart"
    when += f"; repeated every {point.refresh_s:g} s" if point.refresh_s else ""
    release = "none" if point.release is None else _code(point.release or "(empty)")
    within = f" within {output.tolerance / convert.scale:.3g} in {output.confirm_s:g} s"
    for index, topic in enumerate(output.topics):
        readback = _code(output.readback.topics[index]) + within if output.readback else "none"
        template = _code(output.template)
        yield output.name, _code(topic), template, output.unit, bounds, when, release, readback


def _own_rows(points: PointMap, period_s: float) -> Iterable[Sequence[str]]:
    tick = f"every {period_s:g} s"
    rows = [
        ("in_control", f"a count from 1 to {MAX_COUNT}; 0 at a hand-back", f"{tick}, in control"),
        ("heartbeat", "the tick's number: alive, but perhaps not in control", tick),
        ("status", 'JSON, whose `state` is "online" or "offline"', "retained"),
        ("alarm", "the sum of the bits below; 0 for none", "retained"),
        ("explanation", "a few sentences for the operator", "on change, and every 10 s"),
        ("owner", "for Coldloop alone, which must also be able to subscribe to it", "at connect"),
    ]
    if points.plant.accept_commands:
        rows.append(("command", '`{"action": "pause"}`, or resume, or swap', "sent to Coldloop"))
        rows.append(("command/ack", "JSON, with `ok` and `message`", "after each command"))
    return ((_code(points.own_topic(name)), payload, when) for name, payload, when in rows)


def _word(word: object) -> str:
    return _code(f"{word:g}" if type(word) in (int, float) else str(word).lower())


def _code(text: str) -> str:
    return f"`` {plain(text)} ``" if "`" in text else f"`{plain(text)}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in lines)
