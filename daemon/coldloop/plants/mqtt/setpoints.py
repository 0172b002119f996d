"""Which setpoints to write and when, and whether the BMS honours them. No I/O."""

from collections.abc import Iterator

import numpy as np

from coldloop.plants.mqtt.connection import Message
from coldloop.plants.mqtt.pointmap import Output, PointMap, names_at
from coldloop.plants.mqtt.sensors import list_topics
from coldloop.plants.mqtt.table import PointTable
from coldloop.signals import Alarm, Setpoints
from coldloop.site import ACTUATORS, Bools, Floats, Site

_DECIMALS = 4
# So that a change of exactly one deadband counts, whichever way it was rounded.
_ROUNDING = 1e-9


def as_written(output: Output, site: Site, setpoints: Setpoints) -> Floats:
    """An actuator's value for each of its topics, in Coldloop's unit."""
    values: Floats = getattr(setpoints, ACTUATORS[output.name])
    if output.point.positions:
        values = values / site.per_branch(site.max_by_cdu(values))
    return np.broadcast_to(values, len(output.topics))


def as_setpoint(name: str, site: Site, values: Floats) -> Floats:
    """The reverse. One unknown valve makes its CDU's unknown."""
    if name == "valve":
        unknown = site.siblings(np.isnan(values))
        return np.where(unknown, np.nan, site.shares(values))
    return np.asarray(values.mean()) if name == "tower" else values


class Setpoint:
    """The writing of one actuator."""

    def __init__(self, output: Output, site: Site, table: PointTable) -> None:
        self.output, self._site = output, site
        self.readback = table.channels[output.readback.key] if output.readback else None
        self.restart()

    def restart(self) -> None:
        size = len(self.output.topics)
        self._asked = np.full(size, np.nan)
        self._written = np.full(size, np.nan)
        self._written_s = np.full(size, -np.inf)
        # Since when the read-back has differed without coming closer, and what it was then.
        self._differs_s = np.full(size, np.inf)
        self._anchor = np.full(size, np.nan)
        self.ignored = np.zeros(size, dtype=bool)

    def read_back(self, now_s: float) -> Floats:
        return self.readback.known(now_s) if self.readback else np.full_like(self._asked, np.nan)

    def check(self, now_s: float) -> Floats:
        """Compares with the read-back. Returns what is in force, NaN where that is ours."""
        output, seen = self.output, self.read_back(now_s)
        differs = np.abs(seen - self._written) > output.tolerance
        # A read-back that trails a ramp always differs, but it keeps coming our way.
        progress = (seen - self._anchor) * np.sign(self._written - self._anchor)
        anew = differs & (np.isinf(self._differs_s) | (progress > output.tolerance / 2))
        self._differs_s = np.where(anew, now_s, np.where(differs, self._differs_s, np.inf))
        self._anchor = np.where(anew, seen, self._anchor)
        self.ignored = now_s - self._differs_s >= output.confirm_s
        if not self.ignored.any():
            return np.full_like(seen, np.nan)
        leash = output.leash
        leashed = np.where(
            self.ignored, np.clip(self._asked, seen - leash, seen + leash), self._asked
        )
        return np.where(self._together(self.ignored), leashed, np.nan)

    def due(
        self, command: Setpoints, tripped: Bools, now_s: float, wall: float
    ) -> Iterator[Message]:
        """Takes the due writes as made, and returns them to be formatted as they are sent."""
        output, point = self.output, self.output.point
        self._asked = asked = as_written(output, self._site, command)
        change, waited_s = np.abs(asked - self._written), now_s - self._written_s
        moved = ~(change < max(output.deadband - _ROUNDING, _ROUNDING))
        refresh = waited_s >= (point.refresh_s or np.inf)
        rested = waited_s >= point.min_interval_s
        due = self._together(((moved | refresh) & rested) | (moved & self._urgent(tripped)))
        self._written = np.where(due, asked, self._written)
        self._written_s = np.where(due, now_s, self._written_s)
        values = output.conversion.from_own(asked[due]).round(_DECIMALS).tolist()
        pairs = zip(np.flatnonzero(due).tolist(), values, strict=True)
        return (self._message(output.template, index, wall, value) for index, value in pairs)

    def release(self, wall: float) -> Iterator[Message]:
        if (payload := self.output.point.release) is not None:
            for index in range(len(self.output.topics)):
                yield self._message(payload, index, wall)

    def _urgent(self, tripped: Bools) -> Bools:
        """A trip does not wait for the least interval."""
        cdus = self._site.any_by_cdu(tripped)
        if self.output.name == "valve":
            return self._site.per_branch(cdus)
        return np.asarray(cdus.any()) if self.output.name == "tower" else cdus

    def _together(self, flags: Bools) -> Bools:
        """A CDU's valves only make sense as a set, and the tower's places share one value."""
        if self.output.name == "valve":
            return self._site.siblings(flags)
        return np.full_like(flags, flags.any()) if self.output.name == "tower" else flags

    def _message(self, template: str, index: int, wall: float, value: float = 0.0) -> Message:
        payload = template.replace("{value}", repr(value))
        if "{" in payload:
            cdu, branch = names_at(self._site, self.output.name, index)
            payload = payload.replace("{timestamp_ms}", str(round(wall * 1000)))
            payload = payload.replace("{cdu}", cdu).replace("{branch}", branch)
        return Message(self.output.topics[index], payload)


class Writer:
    """All of a site's actuators."""

    def __init__(self, points: PointMap, table: PointTable) -> None:
        self._site = site = points.site
        self.setpoints = [Setpoint(output, site, table) for output in points.outputs.values()]

    def in_force(self, now_s: float, *, writing: bool) -> Setpoints:
        """While writing, only what the BMS holds against our will; otherwise all that it holds."""
        site = self._site
        fields = {
            "supply_k": np.full(site.n_cdus, np.nan),
            "dp_kpa": np.full(site.n_cdus, np.nan),
            "valves": np.full(site.n_branches, np.nan),
            "tower_k": np.asarray(np.nan),
        }
        for setpoint in self.setpoints:
            name = setpoint.output.name
            values = setpoint.check(now_s) if writing else setpoint.read_back(now_s)
            fields[ACTUATORS[name]] = as_setpoint(name, site, values)
        return Setpoints(**fields)

    def alarms(self) -> list[Alarm]:
        ignored = list_topics((s.readback, s.ignored) for s in self.setpoints if s.readback)
        text = f"Setpoints are not honoured: the BMS holds another value on {ignored}."
        return [Alarm("not_honoured", text)] if ignored else []
