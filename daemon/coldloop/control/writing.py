"""Which setpoints to write and when, and whether the BMS honours them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coldloop.alarms import Alarm, AlarmCode
from coldloop.config.rules import Limits
from coldloop.control.channels import Input, Output, list_places
from coldloop.control.combining import combine
from coldloop.control.measuring import Meter
from coldloop.control.record import TickRecord
from coldloop.points import ACTUATORS
from coldloop.signals import Setpoints
from coldloop.site import Bools, Floats, Site, clip

_DECIMALS = 4
# So that a change of exactly one deadband counts, whichever way it was rounded.
_ROUNDING = 1e-9
#: A request must be this far from the last step to leave it, so that it cannot flap.
_PAST_A_STEP = 0.6
#: A setpoint that was pulled away is an alarm for so many times `confirm_s`, and then in hand.
_NEWS = 6
_SLOWEST_POLL_S = 300.0


class Write(NamedTuple):
    output: Output
    #: Which of its places.
    place: int
    #: As the plant takes it: in the config's unit, over its scale. None releases the point.
    value: float | None


def bounds_of(name: str, limits: Limits, site: Site) -> tuple[Floats, Floats]:
    """The lowest and the highest that the guard allows each of an actuator's values."""
    if name == "valve":
        return np.zeros(site.n_branches), np.ones(site.n_branches)
    if name == "tower":
        return np.array(limits.tower_k[:1]), np.array(limits.tower_k[1:])
    bounds: tuple[Floats, Floats] = getattr(limits.of(site), ACTUATORS[name].field)
    return bounds


def as_written(output: Output, site: Site, setpoints: Setpoints) -> Floats:
    """An actuator's value for each of its places, in Coldloop's unit."""
    values: Floats = np.atleast_1d(getattr(setpoints, ACTUATORS[output.name].field))
    if output.point.positions:
        values = values / site.per_branch(site.max_by_cdu(values))
    return values[output.places.owner]


def as_setpoint(name: str, site: Site, values: Floats) -> Floats:
    """From a value for each CDU or branch. One unknown valve makes its CDU's unknown."""
    if name == "valve":
        return np.where(site.per_branch(site.sum_by_cdu(values) > 0), site.shares(values), np.nan)
    return values.reshape(()) if name == "tower" else values


def on_places(output: Output, cdus: Bools) -> Bools:
    """Flags for CDUs, as flags for an actuator's places. Any CDU counts for the facility water."""
    if output.name == "tower":
        return np.full(len(output.places), cdus.any())
    return cdus[output.places.cdu]


class Setpoint:
    """The writing of one actuator. Its arrays have an entry for each place."""

    def __init__(self, output: Output, site: Site, meter: Meter) -> None:
        self.output, self._site, self._meter = output, site, meter
        size = len(output.places)
        self._asked, self._written, self._seen = np.full((3, size), np.nan)
        self._written_s = np.full(size, -np.inf)
        # Since when the read-back has differed without coming closer, and what it was then.
        self._differs_s, self._anchor = np.full(size, np.inf), np.full(size, np.nan)
        # Where the read-back last came to rest, and whether it went there away from our value.
        self._rest, self._pulled = np.full(size, np.nan), np.zeros(size, dtype=bool)
        #: Since when somebody seems to have held it in hand.
        self._held_s = np.full(size, np.inf)
        # How often the read-back is polled, when it was last heard, and our moves since then.
        self._every_s, self._unshown = np.zeros((2, size))
        self._heard_s = np.full(size, -np.inf)
        self.ignored = np.zeros(size, dtype=bool)

    def restart(self, cdus: Bools) -> None:
        """Forgets what was written to those CDUs."""
        anew = on_places(self.output, cdus)
        self._asked[anew] = self._written[anew] = self._rest[anew] = np.nan
        self._written_s[anew], self._held_s[anew], self._pulled[anew] = -np.inf, np.inf, False

    def _paired(self, source: Input | None, values: Floats | None = None) -> Floats:
        """An input's value for each of our places: its own, where the two pair off."""
        places, meter = self.output.places, self._meter
        if source is None:
            return np.full(len(places), np.nan)
        values = (meter.known if values is None else values)[source.slots]
        if len(source.places) == len(places):
            return np.where(meter.counted[source.slots], values, np.nan)
        return meter.combined(source, values)[places.owner]

    def check(self, writing: Bools, now_s: float) -> tuple[Floats, Floats, Floats | None]:
        """The read-back; what is in force, NaN where that is ours; and what is in hand, if any."""
        output, meter = self.output, self._meter
        self._seen = seen = self._paired(output.readback)
        mine = on_places(output, writing)
        flagged = self._paired(output.in_hand) > 0
        gap = np.abs(seen - self._written)
        differs = (gap > output.tolerance) & mine & ~flagged
        stirred = np.abs(seen - self._rest) > output.tolerance / 2
        away = differs & (gap > np.abs(self._rest - self._written))
        self._pulled = np.where(stirred, away, self._pulled)
        self._rest = np.where(stirred | np.isnan(self._rest), seen, self._rest)
        # A read-back that trails a ramp always differs, but it keeps coming our way.
        progress = (seen - self._anchor) * np.sign(self._written - self._anchor)
        anew = differs & (np.isinf(self._differs_s) | (progress > output.tolerance / 2))
        self._differs_s = np.where(anew, now_s, np.where(differs, self._differs_s, np.inf))
        self._anchor = np.where(anew, seen, self._anchor)
        ignored = now_s - self._differs_s >= output.confirm_s + self._polled_s()
        held = np.isfinite(self._held_s) & mine & ~flagged & ~(stirred & ~differs)
        held |= ignored & self._pulled & (output.name != "valve")
        self._held_s = np.where(held, np.minimum(self._held_s, now_s), np.inf)
        self.ignored = np.where(held, now_s - self._held_s < _NEWS * output.confirm_s, ignored)

        readback = meter.combined(output.readback) if output.readback else self._by_owner(seen)
        theirs = np.where(mine, np.nan, readback[output.places.owner])
        held |= flagged & mine
        if not (ignored.any() or held.any()):
            return readback, self._by_owner(theirs), None
        # One unit that does not listen must not hold back the others of its group.
        held, ignored = (self._all_of(flags, np.isnan(seen)) for flags in (held, ignored | held))
        leashed = clip(self._asked, seen - output.leash, seen + output.leash)
        forced = np.where(held, seen, np.where(ignored, leashed, self._asked))
        theirs = np.where(self._together(ignored), forced, theirs)
        in_hand = self._by_owner(np.where(self._together(held), seen, np.nan))
        return readback, self._by_owner(theirs), in_hand if held.any() else None

    def _polled_s(self) -> Floats:
        """A read-back that repeats itself, or skips our writes, is polled, and cannot follow
        before it is asked again. No poll is slower than the shortest wait since."""
        source, samples = self.output.readback, self._meter.samples
        if source is None or source.point.on_change:
            return self._every_s
        heard_s = self._paired(source, samples.heard_s)
        if (new := heard_s > self._heard_s).any():
            wait_s = np.minimum(self._paired(source, samples.interval_s), _SLOWEST_POLL_S)
            polled = (self._paired(source, samples.before) == self._seen) | (self._unshown > 1)
            learnt_s = np.where(polled, wait_s, np.minimum(self._every_s, wait_s))
            self._every_s = np.where(new, learnt_s, self._every_s)
            self._heard_s[new], self._unshown[new] = heard_s[new], 0
        return self._every_s

    def due(self, record: TickRecord, sent: Bools, now_s: float) -> Iterator[Write]:
        """Takes the due writes as made, and returns them to be formatted as they are sent."""
        output, point, site = self.output, self.output.point, self._site
        self._asked = asked = as_written(output, site, record.command)
        # A trip does not wait for the least interval.
        urgent = on_places(output, site.any_by_cdu(record.tripped) & sent)
        wanted, least = (
            self._as_taken(record, asked, urgent),
            max(output.deadband, _PAST_A_STEP * output.step),
        )
        moved = ~(np.abs(wanted - self._written) < _ROUNDING)
        near = np.abs(asked - self._written) < max(least - _ROUNDING, _ROUNDING)
        moved &= (
            ~near
            | np.isfinite(self._held_s)
            | (np.abs(wanted - asked) > output.step / 2 + _ROUNDING)
        )
        waited_s = now_s - self._written_s
        refresh, rested = waited_s >= (point.refresh_s or np.inf), waited_s >= point.min_interval_s
        due = self._together(((moved | refresh) & rested) | (moved & urgent))
        due &= on_places(output, sent)
        if output.step:
            wanted = np.where(self._together(moved), wanted, self._written)
        self._unshown += due & moved & np.isfinite(self._written)
        self._written = np.where(due, wanted, self._written)
        self._written_s = np.where(due, now_s, self._written_s)
        values = (output.conversion.from_own(wanted[due]) / output.scale).round(_DECIMALS)
        pairs = zip(np.flatnonzero(due).tolist(), values.tolist(), strict=True)
        return (Write(output, place, value) for place, value in pairs)

    def _as_taken(self, record: TickRecord, asked: Floats, urgent: Bools) -> Floats:
        """The command on the device's steps, and never outside what the guard allows."""
        output, limits = self.output, record.rules.limits
        probing = np.isfinite(self._held_s) & np.isfinite(self._seen) & ~urgent
        if not (output.step or probing.any()):
            return asked
        low, high = (b[output.places.owner] for b in bounds_of(output.name, limits, self._site))
        if output.name == "supply":
            dry_k = record.reading.dew_point_k + limits.dew_point_margin_k
            low = np.fmax(low, np.minimum(asked, dry_k))
        # Asked for the very value that is held, the BMS could not show when the hand is lifted.
        beside = asked + np.where(asked - output.leash >= low, -output.leash, output.leash)
        wanted = np.where(probing, clip(beside, low, high), asked)
        if not output.step:
            return wanted
        zero, step = output.conversion.offset, output.step
        lowest, highest = np.ceil((low - zero) / step - 1e-6), np.floor((high - zero) / step + 1e-6)
        return zero + step * clip(np.rint((wanted - zero) / step), lowest, highest)

    def _by_owner(self, values: Floats) -> Floats:
        return combine(values, self.output.places, ACTUATORS[self.output.name], self._site)

    def _all_of(self, flags: Bools, excused: Bools) -> Bools:
        places = self.output.places
        every = places.reduce(np.minimum, (flags | excused).astype(float))[places.owner] > 0
        return flags & every

    def _together(self, flags: Bools) -> Bools:
        """A CDU's valves only make sense as a set, and its units share one value."""
        places = self.output.places
        groups = places.cdu if self.output.name == "valve" else places.owner
        flagged = np.zeros(self._site.n_cdus, dtype=bool)
        flagged[groups[flags]] = True
        return flagged[groups]


class Writer:
    """All of a site's actuators."""

    def __init__(self, site: Site, outputs: Mapping[str, Output], meter: Meter) -> None:
        self._site = site
        self.setpoints = [Setpoint(output, site, meter) for output in outputs.values()]

    def check(self, writing: Bools, now_s: float) -> dict[str, Setpoints | None]:
        """A Reading's `readback`, `in_force` and `in_hand`."""
        found: dict[str, dict[str, Floats]] = {"readback": {}, "in_force": {}, "in_hand": {}}
        for setpoint in self.setpoints:
            name = setpoint.output.name
            for fields, values in zip(found.values(), setpoint.check(writing, now_s), strict=True):
                if values is not None:
                    fields[ACTUATORS[name].field] = as_setpoint(name, self._site, values)
        blank = Setpoints.unknown(self._site)
        return {key: replace(blank, **fields) if fields else None for key, fields in found.items()}

    def alarms(self) -> list[Alarm]:
        flagged = [(s.output, s.ignored) for s in self.setpoints if s.ignored.any()]
        if not flagged:
            return []
        # The place to name is the read-back's, where each of ours has its own.
        named = [
            (o.readback if o.readback and len(o.readback.places) == len(f) else o, f)
            for o, f in flagged
        ]
        cdus = [output.places.cdu[flags] for output, flags in flagged]
        on_site = any(output.name == "tower" for output, _ in flagged)
        text = f"Setpoints are not honoured: the BMS holds another value on {list_places(named)}."
        return [
            Alarm(
                AlarmCode.NOT_HONOURED,
                text,
                () if on_site else tuple(np.unique(np.concatenate(cdus)).tolist()),
            )
        ]
