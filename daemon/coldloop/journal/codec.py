"""Format 1 of a tick's row. Nothing here may change without a new format number.

A row is zstd around msgpack: a vector of all the large arrays, coded by `Series`, and those of
the small fields that differ from the row before.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import zstandard

from coldloop import wire
from coldloop.config.rules import Limits, Objective, Tuning
from coldloop.control.guard import Intervention
from coldloop.control.record import Fault, Offer, Rules, Shadow, State, TickRecord
from coldloop.control.sensing import overlay
from coldloop.control.step import state_after
from coldloop.journal.series import Series
from coldloop.signals import Alarm, Command, Proposal, Reading, Setpoints
from coldloop.site import ACTUATORS, Floats, Site

_ARRAYS = {"branch_temperature_k": 1e3, "branch_power_w": 10.0, "supply_temperature_k": 1e3}
_SCALARS = dict.fromkeys(
    ["wet_bulb_k", "tower_temperature_k", "dew_point_k", "leak", "enable"], 1e3
)
_SCALARS |= {"fan_power_w": 10.0, "pump_power_w": 10.0}
_SETPOINTS = tuple(ACTUATORS.values())
_SETPOINT_SCALE = 1e6


def pack_rules(rules: Rules) -> bytes:
    site = rules.site
    names = [site.cdus, site.branches, sorted(site.actuators), sorted(site.sensors)]
    tables = [table.model_dump() for table in (rules.limits, rules.objective, rules.tuning)]
    return zstandard.compress(wire.pack([*names, *tables, rules.period_s]))


def unpack_rules(data: bytes) -> Rules:
    cdus, branches, actuators, sensors, limits, objective, tuning, period_s = wire.unpack(
        zstandard.decompress(data)
    )
    site = Site(tuple(cdus), tuple(map(tuple, branches)), frozenset(actuators), frozenset(sensors))
    return Rules(site, Limits(**limits), Objective(**objective), period_s, Tuning(**tuning))


class _Block:
    """The vector holds the reading, then the command, the proposal and the setpoints in force."""

    def __init__(self, rules: Rules) -> None:
        cdus, branches = rules.site.n_cdus, rules.site.n_branches
        sizes = [branches, branches, cdus, len(_SCALARS), *[cdus, cdus, branches, 1] * 3]
        scales = [
            np.full(size, scale) for size, scale in zip(sizes, _ARRAYS.values(), strict=False)
        ]
        scales += [np.array([*_SCALARS.values()]), np.full(sum(sizes[4:]), _SETPOINT_SCALE)]
        self._rules = rules
        self._series = Series(np.concatenate(scales))
        ends = np.cumsum(sizes).tolist()
        self._parts = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self._absent = [np.full(size, np.nan) for size in sizes[-4:]]
        self._fields: dict[str, bytes] = {}


class Encoder(_Block):
    """Codes one block: consecutive ticks of one run, under the same rules."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._proposal: Proposal | None = None

    def encode(self, record: TickRecord) -> bytes:
        reading, proposal = record.reading, record.offer.proposal
        parts = [getattr(reading, name) for name in _ARRAYS]
        parts.append([getattr(reading, name) for name in _SCALARS])
        for holder in (record.command, proposal, reading.in_force):
            values = (getattr(holder, name, None) for name in _SETPOINTS)
            parts += [a if v is None else v for v, a in zip(values, self._absent, strict=True)]
        vector = self._series.encode(np.concatenate(parts, axis=None, dtype=float))

        fields = dict(_small_fields(record))
        if proposal is not None and proposal is self._proposal:
            del fields["said"]  # It is held from the last tick, and its details may be large.
        self._proposal = proposal
        packed = {name: wire.pack(value) for name, value in fields.items()}
        if not self._fields:
            packed["start"] = wire.pack([_pack_state(record.before), record.previous.arrays()])
        changed = {name: data for name, data in packed.items() if self._fields.get(name) != data}
        self._fields |= packed
        return self._compressor.compress(wire.pack([record.time, record.time_s, changed, vector]))


def _small_fields(record: TickRecord) -> Iterator[tuple[str, Any]]:
    reading, proposal = record.reading, record.offer.proposal
    flags = record.missed, record.paused, record.hand_back, record.controller, record.fallback
    yield "flags", (*flags, reading.in_control, reading.in_force is not None, len(record.shadows))
    yield "has_bms", reading.has_bms
    yield "reason", record.baseline_reason
    yield "tripped", np.packbits(record.tripped).tobytes()
    yield "alarms", [[(a.code, a.text) for a in each] for each in (record.alarms, reading.alarms)]
    yield "guard", [_pack_intervention(each, record) for each in record.interventions]
    yield from _offer_fields("", record.offer)
    yield "given", [getattr(proposal, name, None) is not None for name in _SETPOINTS]
    for number, shadow in enumerate(record.shadows):
        yield from _offer_fields(f"{number}.", shadow.offer)
        yield f"{number}.asked", [getattr(shadow.offer.proposal, name, None) for name in _SETPOINTS]
        yield f"{number}.command", shadow.command and shadow.command.arrays()


def _offer_fields(prefix: str, offer: Offer) -> Iterator[tuple[str, Any]]:
    proposal, fault = offer.proposal, offer.fault
    who = offer.controller, offer.version, offer.digest, offer.standing
    yield f"{prefix}who", (*who, fault and (fault.kind, fault.text))
    yield f"{prefix}age", (offer.age_s, offer.latency_s)
    said = proposal and (proposal.abstain, proposal.rationale, proposal.details)
    yield f"{prefix}said", (said, offer.doubts)


def _pack_intervention(intervention: Intervention, record: TickRecord) -> list[Any]:
    """What was applied is the command's, and what was asked is usually the proposal's."""
    where, name = intervention.where, ACTUATORS[intervention.actuator]
    mask = np.zeros(getattr(record.command, name).size, bool)
    mask[where] = True
    proposed = getattr(record.offer.proposal, name, None)
    same = proposed is not None and np.array_equal(np.ravel(proposed)[where], intervention.asked)
    asked = None if same else intervention.asked
    return [intervention.rule, intervention.actuator, np.packbits(mask).tobytes(), asked]


def _pack_state(state: State | None) -> list[Any] | None:
    if state is None:
        return None
    arrays = [state.command.arrays(), state.tripped, state.smoothed_k]
    return [state.time_s, *arrays, state.limited, state.dew_point_k]


class Decoder(_Block):
    """Reads one block's rows, in order."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._decompressor = zstandard.ZstdDecompressor()
        self._values: dict[str, Any] = {}
        self._last: TickRecord | None = None

    def decode(self, tick: int, data: bytes) -> TickRecord:
        time, time_s, changed, coded = wire.unpack(self._decompressor.decompress(data))
        self._values |= {name: wire.unpack(packed) for name, packed in changed.items()}
        fields, vector = self._values, self._series.decode(coded)
        parts: list[Any] = [vector[part] for part in self._parts]
        sent, proposed, in_force = (
            [*parts[i : i + 3], parts[i + 3].reshape(())] for i in (4, 8, 12)
        )
        missed, paused, hand_back, controller, fallback, in_control, held, shadows = fields["flags"]
        alarms, plant_alarms = (tuple(Alarm(*pair) for pair in each) for each in fields["alarms"])
        reading = Reading(
            **dict(zip(_ARRAYS, parts, strict=False)),
            **dict(zip(_SCALARS, parts[3].tolist(), strict=True)),
            in_force=Setpoints(*in_force) if held else None,
            in_control=in_control,
            has_bms=fields["has_bms"],
            alarms=plant_alarms,
        )
        before, previous = self._start(reading)
        given = zip(proposed, fields["given"], strict=True)
        offer = self._offer("", [values if there else None for values, there in given])
        command = Command(*sent)
        self._last = TickRecord(
            rules=self._rules,
            tick=tick,
            time=time,
            time_s=time_s,
            missed=missed,
            before=before,
            reading=reading,
            offer=offer,
            paused=paused,
            hand_back=hand_back,
            controller=controller,
            fallback=fallback,
            baseline_reason=fields["reason"],
            previous=previous,
            command=command,
            interventions=tuple(_intervention(offer, command, *each) for each in fields["guard"]),
            tripped=_unpack_bits(fields["tripped"], self._rules.site.n_branches),
            alarms=alarms,
            shadows=tuple(self._shadow(f"{number}.") for number in range(shadows)),
        )
        return self._last

    def _start(self, reading: Reading) -> tuple[State | None, Setpoints]:
        if self._last is not None:
            return state_after(self._last), overlay(self._last.command, reading.in_force)
        state, previous = self._values["start"]
        if state is not None:
            time_s, command, tripped, smoothed_k, limited, dew_point_k = state
            state = State(
                time_s, Setpoints(*command), tripped, tuple(limited), smoothed_k, dew_point_k
            )
        return state, Setpoints(*previous)

    def _offer(self, prefix: str, arrays: list[Any]) -> Offer:
        controller, version, digest, standing, fault = self._values[f"{prefix}who"]
        age_s, latency_s = self._values[f"{prefix}age"]
        said, doubts = self._values[f"{prefix}said"]
        names = (*_SETPOINTS, "abstain", "rationale", "details")
        return Offer(
            controller=controller,
            version=version,
            digest=digest,
            proposal=said and Proposal(**dict(zip(names, [*arrays, *said], strict=True))),
            doubts=tuple(doubts),
            age_s=age_s,
            standing=standing,
            fault=fault and Fault(*fault),
            latency_s=latency_s,
        )

    def _shadow(self, prefix: str) -> Shadow:
        command = self._values[f"{prefix}command"]
        offer = self._offer(prefix, self._values[f"{prefix}asked"])
        return Shadow(offer, command and Setpoints(*command))


def _intervention(
    offer: Offer, command: Command, rule: str, actuator: str, mask: bytes, asked: Floats | None
) -> Intervention:
    name = ACTUATORS[actuator]
    applied = np.ravel(getattr(command, name))
    where = np.flatnonzero(_unpack_bits(mask, applied.size))
    if asked is None:
        asked = np.ravel(getattr(offer.proposal, name))[where]
    return Intervention(rule, actuator, where, asked, applied[where])


def _unpack_bits(data: bytes, count: int) -> Any:
    return np.unpackbits(np.frombuffer(data, np.uint8), count=count).astype(bool)
