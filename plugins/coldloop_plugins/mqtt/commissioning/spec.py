"""The sheet for the BMS contractor: topics, payloads, limits and watchdog duties, in Markdown."""

import math
from collections.abc import Iterable, Sequence

from coldloop import Limits
from coldloop.plant import ACTIONS, ALARMS, HEARTBEAT, MAX_COUNT, Input, Output, bounds_of, plain
from coldloop_plugins.mqtt import dsx
from coldloop_plugins.mqtt.commissioning import dialect
from coldloop_plugins.mqtt.payloads import flag_words
from coldloop_plugins.mqtt.pointmap import TopicMap, template

_EXAMPLE_MS = 1_750_000_000_000
_EXAMPLES = {"K": 298.15, "W": 40_000.0, "kPa": 30.0, "L/s": 10.0, "1": 0.5, None: 0.0}


def spec(points: TopicMap, limits: Limits, period_s: float) -> str:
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
            (row for source in points.inputs.values() for row in _input_rows(source, points)),
        ),
        "## Coldloop writes, in control mode",
        "Setpoints are published at QoS 0, and never retained. A trip goes to full cooling at "
        "once, whatever the rate and the least interval.",
        _table(
            ("Setpoint", "Topic", "Payload", "Unit", "Limits", "When", "Release", "Read-back"),
            (row for output in outputs for row in _output_rows(output, points, limits)),
        ),
        "## Coldloop's own topics",
        _table(("Topic", "Payload", "When"), _own_rows(points, period_s)),
        "## Alarms",
        _table(
            ("Bit", "Topic", "Meaning"),
            (
                (str(meaning.bit), _code(points.own_topic(f"alarm/{code}")), meaning.means)
                for code, meaning in ALARMS.items()
            ),
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _duties(points: TopicMap) -> list[str]:
    watchdog = f"{points.watchdog_s:g} s"
    if points.dsx:
        lapse = (
            f"when {points.plant.integration}'s HeartbeatTimestampIntegration has not changed for "
            f"{watchdog}, when its System Status is 0, or when a request's quality is not 1"
        )
    else:
        signal = _code(points.own_topic("in_control"))
        lapse = f"when {signal} has not changed for {watchdog}, and at once when it is 0"
        if metric := points.plant.watchdog:
            lapse = lapse.replace(signal, f"the metric {_code(metric)}")
    duties = [
        f"**Watchdog.** Go back to local setpoints {lapse}. This must work with no broker.",
        f"Go back to one CDU's local setpoints at once when {_code(points.own_topic('cdu/NAME'))} "
        "is 0, or on its release payload. The other CDUs stay Coldloop's.",
        "After either, keep each local setpoint until a new value is written to it.",
        "Clamp every written value to the limits below, and ignore one that is not a number.",
        "Publish as the read-back the setpoint in force, never a copy of the request.",
        "Keep written values in volatile memory: they are rewritten many times a day.",
        "Publish each point as stated. Repeat one that has an age, even if it has not changed. "
        "Mark a failed sensor's value, and stop any heartbeat while a device cannot be read.",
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


def _input_rows(source: Input, points: TopicMap) -> Iterable[Sequence[str]]:
    if source.is_heartbeat:
        accepted = "anything but `offline`"
    elif source.quantity.unit is None:
        most = 1 if points.dsx else None  # DSX has numbers only.
        true, false = (", ".join(map(_word, words[:most])) for words in flag_words(source))
        accepted = f"true: {true}; false: {false}"
    else:
        accepted = " to ".join(f"{source.to_plant(x):.6g}" for x in source.plausible)
    if source.point.good:
        accepted += f"; quality {', '.join(map(_word, source.point.good))}"
    often = "on change, retained"
    if math.isfinite(source.max_age_s) and not (source.on_change and HEARTBEAT in points.inputs):
        often = f"every {source.max_age_s / 2:g} s or sooner; stale at {source.max_age_s:g} s"
    low, high = source.plausible
    usual = 1.0 if source.is_heartbeat else _EXAMPLES[source.quantity.unit]
    value = dialect.wire_value(source, min(max(usual, low), high))
    for index, topic in enumerate(source.places.at):
        example = _code(dialect.payload([(source, index, value)], _EXAMPLE_MS))
        yield source.key.partition(".")[2], _code(topic), example, _unit(source), accepted, often


def slew_of(name: str, limits: Limits) -> float:
    """How far the guard lets an actuator move in a second."""
    unit = {"dp": "_kpa", "valve": ""}.get(name, "_k")
    return float(getattr(limits, f"{name}_slew{unit}_per_s"))


def _output_rows(output: Output, points: TopicMap, limits: Limits) -> Iterable[Sequence[str]]:
    point, count = output.point, output.conversion.scale * output.scale
    lows, highs = (b[output.places.owner] for b in bounds_of(output.name, limits, points.site))
    if output.name == "valve":
        rule = ", the largest fully open" if point.positions else ", shares of a CDU's flow"
    else:
        rule = f", ramping at up to {slew_of(output.name, limits) / count:.3g} a second"
    rule += f", in steps of {output.step / count:.3g}" if output.step else ""
    when = f"on a change of {output.deadband / count:.3g}"
    when += f", at least {point.min_interval_s:g} s apart"
    when += f"; repeated every {point.refresh_s:g} s" if point.refresh_s else ""
    release = "none" if point.release is None else _code(point.release or "(empty)")
    within = f" within {output.tolerance / count:.3g} in {output.confirm_s:g} s"
    for index, topic in enumerate(output.places.at):
        bounds = f"{output.to_plant(lows[index]):.5g} to {output.to_plant(highs[index]):.5g}{rule}"
        readback = "none"
        if source := output.readback:
            paired = len(source.places) == len(output.places)
            own = index if paired else (source.places.owner == output.places.owner[index]).argmax()
            readback = _code(source.places.at[own]) + within
        payload = _code(template(output))
        yield output.name, _code(topic), payload, _unit(output), bounds, when, release, readback


def _unit(channel: Input | Output) -> str:
    return f"{channel.scale:g} {channel.unit}" if channel.point.scale else channel.unit


def _own_rows(points: TopicMap, period_s: float) -> Iterable[Sequence[str]]:
    tick = f"every {period_s:g} s"
    rows = [
        ("in_control", f"a count from 1 to {MAX_COUNT}; 0 at a hand-back", f"{tick}, in control"),
        ("cdu/NAME", "1 when that CDU is taken over; 0 when it is handed back", "on change"),
        ("heartbeat", "the tick's number: alive, but perhaps not in control", tick),
        ("status", 'JSON, whose `state` is "online" or "offline"', "retained"),
        ("alarm", "the sum of the bits below; 0 for none", "retained"),
        ("explanation", "a few sentences for the operator", "on change, and every 10 s"),
        ("owner", "for Coldloop alone, which must also be able to subscribe to it", "often"),
    ]
    if points.plant.standby:
        rows.append(("orders", "the same, between the daemons of a pair", "on change"))
    if points.plant.accept_commands:
        rows.append(
            ("command", f'`{{"action": "pause"}}`; or {", ".join(ACTIONS[1:])}', "sent to Coldloop")
        )
        rows.append(("command/ack", "JSON, with `ok` and `message`", "after each command"))
    return ((_code(points.own_topic(name)), payload, when) for name, payload, when in rows)


def _word(word: object) -> str:
    return _code(f"{word:g}" if type(word) in (int, float) else str(word).lower())


def _code(text: str) -> str:
    return f"`` {plain(text)} ``" if "`" in text else f"`{plain(text)}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in lines)
