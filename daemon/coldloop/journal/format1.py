"""Reads format 1, which the first release wrote. Its layout and its formulas are frozen here.

A row is zstd around msgpack: a vector of all the large arrays, coded by `Series`, and those of
the small fields that differ from the row before.
"""

import math
from typing import Any

import numpy as np
import zstandard

from coldloop.alarms import Alarm, AlarmCode
from coldloop.control.record import Fault, Intervention, Offer, Rules, Shadow, State, TickRecord
from coldloop.journal.packing import build, unpack
from coldloop.journal.series import Series
from coldloop.orders import Orders
from coldloop.reasons import Because
from coldloop.signals import Command, Proposal, Reading, Setpoints
from coldloop.site import Floats

_ARRAYS = {"branch_temperature_k": 1e3, "branch_power_w": 10.0, "supply_temperature_k": 1e3}
_SCALARS = dict.fromkeys(
    ["wet_bulb_k", "tower_temperature_k", "dew_point_k", "leak", "enable"], 1e3
)
_SCALARS |= {"fan_power_w": 10.0, "pump_power_w": 10.0}
_ACTUATORS = {"supply": "supply_k", "dp": "dp_kpa", "valve": "valves", "tower": "tower_k"}
_SETPOINT_SCALE = 1e6
_TREND_S = 60.0


def rules_by_name(stored: list[Any]) -> dict[str, Any]:
    site = dict(zip(("cdus", "branches", "actuators", "sensors"), stored, strict=False))
    rest = zip(("limits", "objective", "tuning", "period_s"), stored[4:], strict=True)
    return {"site": site, **dict(rest)}


class Decoder:
    """Reads one block's rows, in order.

    The vector holds the reading, then the command, the proposal and the setpoints in force.
    """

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
        self._decompressor = zstandard.ZstdDecompressor()
        self._values: dict[str, Any] = {}
        self._last: TickRecord | None = None

    def skip(self, data: bytes) -> None:
        self.decode(0, data)

    def decode(self, tick: int, data: bytes) -> TickRecord:
        time, time_s, changed, coded = unpack(self._decompressor.decompress(data))
        self._values |= {name: unpack(packed) for name, packed in changed.items()}
        fields, vector = self._values, self._series.decode(coded)
        parts: list[Any] = [vector[part] for part in self._parts]
        sent, proposed, in_force = (
            [*parts[i : i + 3], parts[i + 3].reshape(())] for i in (4, 8, 12)
        )
        missed, paused, hand_back, controller, fallback, in_control, held, shadows = fields["flags"]
        alarms, plant_alarms = (tuple(map(_alarm, each)) for each in fields["alarms"])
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
            orders=Orders(paused=paused),
        )
        return self._last

    def _start(self, reading: Reading) -> tuple[State | None, Setpoints]:
        if self._last is not None:
            ours, theirs = self._last.command, reading.in_force
            if theirs is None:
                return _state_after(self._last), ours
            pairs = zip(theirs.arrays(), ours.arrays(), strict=True)
            held = Setpoints(*(np.where(np.isfinite(told), told, mine) for told, mine in pairs))
            return _state_after(self._last), held
        state, previous = self._values["start"]
        if state is not None:
            time_s, command, tripped, smoothed_k, limited, dew_point_k = state
            state = State(
                time_s, Setpoints(*command), tripped, tuple(limited), smoothed_k, dew_point_k
            )
        return state, Setpoints(*previous)

    def _offer(self, prefix: str, arrays: list[Any]) -> Offer:
        *who, fault = self._values[f"{prefix}who"]
        age_s, latency_s = self._values[f"{prefix}age"]
        said, doubts = self._values[f"{prefix}said"]
        names = (*_ACTUATORS.values(), "abstain", "rationale", "details")
        named = dict(zip(("controller", "version", "digest", "standing"), who, strict=True))
        return Offer(
            **{name: build(Offer.__annotations__[name], text) for name, text in named.items()},
            proposal=said and Proposal(**dict(zip(names, [*arrays, *said], strict=True))),
            doubts=tuple(doubts),
            age_s=age_s,
            fault=fault and build(Fault, {"kind": fault[0], "text": fault[1]}),
            latency_s=latency_s,
        )

    def _shadow(self, prefix: str) -> Shadow:
        command = self._values[f"{prefix}command"]
        offer = self._offer(prefix, self._values[f"{prefix}asked"])
        return Shadow(offer, command and Setpoints(*command))


def _state_after(record: TickRecord) -> State:
    before, reading = record.before, record.reading
    smoothed_k, dew_point_k = reading.branch_temperature_k, reading.dew_point_k
    if before is not None:
        dt_s = record.time_s - before.time_s
        start_k = np.where(np.isnan(before.smoothed_k), smoothed_k, before.smoothed_k)
        smoothed_k = start_k + (smoothed_k - start_k) / (_TREND_S + dt_s) * dt_s
        dew_point_k = before.dew_point_k if math.isnan(dew_point_k) else dew_point_k
    limited = tuple(dict.fromkeys(each.rule for each in record.interventions))
    return State(record.time_s, record.command, record.tripped, limited, smoothed_k, dew_point_k)


def _alarm(pair: list[str]) -> Alarm:
    return Alarm(AlarmCode(pair[0]), pair[1])


def _intervention(
    offer: Offer, command: Command, rule: str, actuator: str, mask: bytes, asked: Floats | None
) -> Intervention:
    name = _ACTUATORS[actuator]
    applied = np.ravel(getattr(command, name))
    where = np.flatnonzero(_unpack_bits(mask, applied.size))
    if asked is None:
        asked = np.ravel(getattr(offer.proposal, name))[where]
    return Intervention(Because(rule), actuator, where, asked, applied[where])


def _unpack_bits(data: bytes, count: int) -> Any:
    return np.unpackbits(np.frombuffer(data, np.uint8), count=count).astype(bool)
