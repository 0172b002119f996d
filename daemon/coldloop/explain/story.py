"""A span as a story: what happened, what was done, and how it ended."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Protocol

import numpy as np

from coldloop.alarms import AlarmCode
from coldloop.codes import Custody, EventKind, Health
from coldloop.control.record import TickRecord
from coldloop.explain import guard
from coldloop.explain.custody import absence, left_to_others, who_has
from coldloop.explain.stages import asked, concerned, hottest, hottest_name
from coldloop.explain.tick import tell
from coldloop.explain.units import Unit, Units, duration, sentence, within
from coldloop.points import ACTUATORS, Scope
from coldloop.reasons import Because
from coldloop.site import Floats
from coldloop.text import counted, plain, some

_MOST_EPISODES = 8
_MOST_EVENTS = 8
_LEAST_MOVE_K = 0.05
#: The others are told from the ticks, or are no part of the plant's story.
_EVENTS = (
    *(EventKind.START, EventKind.STOP, EventKind.RUN_FAILED, EventKind.OUTAGE, EventKind.CLOCK),
    *(EventKind.GAP, EventKind.JOURNAL, EventKind.REQUEST, EventKind.CONFIG, EventKind.FAULT),
    *(EventKind.LOCKED_OUT, EventKind.ALARM),
)
_TOLD_ALARMS = (
    *(AlarmCode.TRIP, AlarmCode.CEILING, AlarmCode.FALLBACK),
    *(AlarmCode.LOCKED_OUT, AlarmCode.HAND_BACK),
)
_RULES = {
    Because.BLIND: "cooled harder for an unknown branch temperature",
    Because.DEW_POINT: "kept the supply above the dew point",
    Because.OVERRIDE: "followed an operator's override",
    Because.HEADROOM: "cooled harder than the controller asked, to keep headroom",
    Because.OBSERVED: "kept the facility water cold for a CDU that the BMS ran",
}


class Happening(Protocol):
    @property
    def time(self) -> float: ...
    @property
    def kind(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def facts(self) -> dict[str, object]: ...


@dataclass(frozen=True, slots=True)
class Story:
    """Each is a list of sentences."""

    happened: list[str]
    done: list[str]
    ended: list[str]
    #: Those among them that no account may leave out: trips, and who had the plant.
    vital: list[str]

    @property
    def paragraphs(self) -> list[str]:
        """What happened has a line for each thing."""
        parts = "\n".join(self.happened), " ".join(self.done), " ".join(self.ended)
        return list(filter(None, parts))


@dataclass(slots=True)
class _Episode:
    words: str
    began: float
    vital: bool
    seconds: float = 0.0
    times: int = 0


@dataclass(slots=True)
class _Course:
    """One figure through the span."""

    first: float = math.nan
    last: float = math.nan
    low: float = math.inf
    high: float = -math.inf

    def add(self, value: float) -> None:
        if not math.isnan(value):
            self.first = value if math.isnan(self.first) else self.first
            self.last, self.low, self.high = value, min(self.low, value), max(self.high, value)

    def words(self, units: Units, own: str | None) -> str:
        first, last, low, high = (
            units.show(value, own) for value in (self.first, self.last, self.low, self.high)
        )
        if low == high:
            return f"stayed at {last}"
        beyond = [f"as low as {low}"] * (low not in (first, last))
        beyond += [f"as high as {high}"] * (high not in (first, last))
        ends = f"went from {units.number(self.first, own)} to {last}"
        ends = f"began and ended at {last}" if first == last else ends
        return ends + (f" ({' and '.join(beyond)})" if beyond else "")


class _Span:
    def __init__(self, cdu: str | None) -> None:
        self._name = cdu
        self.episodes: dict[object, _Episode] = {}
        self.load = _Course()
        self.setpoints = {n: _Course() for n, p in ACTUATORS.items() if p.scope is not Scope.BRANCH}
        self.acted: Counter[str] = Counter()
        self.peak_k = -math.inf
        #: Whether the largest move was sent, which counts for more, and its size.
        self.move = False, _LEAST_MOVE_K
        self.peak: tuple[TickRecord, int] | None = None
        #: Its tick, its actuator's label, and its CDU.
        self.moved: tuple[TickRecord, str, int | None] | None = None
        self._last_tick = 0
        self._standing: set[object] = set()

    def index(self, record: TickRecord) -> int | None:
        return None if self._name is None else record.rules.site.cdus.index(self._name)

    def add(self, record: TickRecord) -> None:
        site, reading, cdu = record.rules.site, record.reading, self.index(record)
        here, in_force, wanted = concerned(record, cdu), record.in_force, asked(record)
        sent = bool((record.sent & here).any())
        self.load.add(float(reading.branch_power_w[site.per_branch(here)].sum()))
        branch = hottest(record, cdu)
        if branch is not None and reading.branch_temperature_k[branch] > self.peak_k:
            self.peak_k, self.peak = reading.branch_temperature_k[branch], (record, branch)
        for name in self.setpoints.keys() & site.actuators:
            old, new = (getattr(each, ACTUATORS[name].field) for each in (in_force, wanted))
            self.setpoints[name].add(_mean(old[here] if old.ndim else old))
            if name == "dp" or record.tripped.any():
                continue
            moves = np.ravel(np.fmax(np.abs(new - old), 0.0)) * (here if old.ndim else 1)
            for each in record.interventions:
                if each.actuator == name and each.rule is not Because.SLEW:
                    moves[each.where] = 0.0
            place = int(moves.argmax())
            if moves[place] >= _LEAST_MOVE_K and (sent, moves[place]) > self.move:
                self.move = sent, moves[place]
                self.moved = record, ACTUATORS[name].label, place if old.ndim else cdu
        if sent:
            self.acted[record.controller] += 1
        standing, ticks = set(), record.tick - self._last_tick
        for key, vital, words in _conditions(record, cdu, branch):
            if key in standing:
                continue
            standing.add(key)
            if key not in self.episodes:
                self.episodes[key] = _Episode(words(), record.time, vital)
            episode, goes_on = self.episodes[key], key in self._standing
            episode.times += not goes_on
            episode.seconds += record.rules.period_s * (ticks if goes_on else 1)
        self._standing, self._last_tick = standing, record.tick


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else math.nan


def _conditions(
    record: TickRecord, cdu: int | None, branch: int | None
) -> Iterator[tuple[object, bool, Callable[[], str]]]:
    """What is out of the ordinary in a tick: what it is known by, whether vital, and its words."""
    site, offer, sent = record.rules.site, record.offer, record.sent
    for cause, cdus in left_to_others(record, cdu).items() if not sent.all() else ():
        words = _past(who_has(site, cause, cdus))
        yield words, cause is not Custody.OUT, words.__str__
    tripped = site.any_by_cdu(record.tripped) & concerned(record, cdu)
    for index in np.flatnonzero(tripped)[:_MOST_EPISODES]:
        done = "the guard cooled it" if sent[index] else "Coldloop was not cooling it"
        words = f"CDU {site.cdus[index]} was tripped, and {done}"
        yield words, True, words.__str__
    ceiling_k = record.rules.objective.ceiling_k
    if branch is not None and record.reading.branch_temperature_k[branch] > ceiling_k:
        yield "ceiling", False, lambda: "a branch was over the ceiling"
    if not sent.any():
        return
    if record.paused:
        yield "paused", True, lambda: "control was paused, which left the baseline"
    elif record.fallback and offer.standing != Health.STARTING:
        words = f"the baseline stood in for {offer.controller}"
        yield words, True, lambda: f"{words}, which {absence(offer)}"
    for each in record.interventions:
        if each.rule in _RULES and guard.describe_intervention(record, each, "C", cdu):
            words = f"Coldloop {_RULES[each.rule]}"
            yield words, False, words.__str__


def _past(words: str) -> str:
    for now, then in (("has", "had"), ("is", "was"), ("are", "were"), ("sends", "sent")):
        words = words.replace(f" {now} ", f" {then} ")
    return words.replace(" cannot ", " could not ").replace(" claims ", " claimed ")


def story(
    records: Iterable[TickRecord],
    events: Iterable[Happening] = (),
    unit: Unit = "C",
    cdu: str | None = None,
    zone: tzinfo | None = None,
) -> Story:
    """`cdu` is a name, since its index may change within the span. There must be a tick with it.
    What stands in two records is taken to have stood in any ticks between them."""
    span, units, ends = _Span(cdu), Units(unit), list[TickRecord]()
    for record in records:
        if cdu is None or cdu in record.rules.site.cdus:
            span.add(record)
            ends[1:] = [record]
    first, last = ends[0], ends[-1]

    def at(time: float) -> str:
        moment = datetime.fromtimestamp(time, UTC).astimezone(zone)
        return f"{moment:%X}" if abs(last.time - first.time) < 43200 else f"{moment:%F %X}"

    whose = "the" if cdu is None else f"CDU {cdu}'s"
    happened, vital = [], []
    if not math.isnan(span.load.last):
        load = span.load.words(units, "W")
        happened.append(f"From {at(first.time)} to {at(last.time)}, {whose} load {load}.")
    if span.peak is not None:
        record, branch = span.peak
        happened.append(
            f"{hottest_name(record.rules.site, branch, cdu)} peaked at "
            f"{units.show(span.peak_k, 'K')}, at {at(record.time)}."
        )
    ranked = sorted(span.episodes.values(), key=lambda each: (not each.vital, -each.seconds))
    timed, more = _events(events, at)
    timed = [(time, units.restate(text)) for time, text in timed]
    for episode in sorted(ranked[:_MOST_EPISODES], key=lambda each: each.began):
        length = duration(episode.seconds)
        length += f" in all, over {episode.times} spells" if episode.times > 1 else ""
        words = episode.words.replace("The BMS", "the BMS").replace("This ", "this ")
        timed.append((episode.began, f"From {at(episode.began)}, for {length}, {words}."))
        vital += [timed[-1][1]] * episode.vital
    happened += [text for _, text in sorted(timed, key=lambda each: int(each[0]))]
    if len(ranked) > _MOST_EPISODES:
        happened.append(f"{len(ranked) - _MOST_EPISODES} shorter episodes are left out.")
    if more:
        happened.append(f"`coldloop export --events` has {more} other events.")

    done = []
    if span.acted:
        done.append(f"The commands that were sent came from {some(span.acted)}.")
    for name, course in span.setpoints.items():
        if not math.isnan(course.last):
            point, many = ACTUATORS[name], cdu is None and last.rules.site.n_cdus > 1
            what = f"{whose} {'mean ' * many}" if point.scope is Scope.CDU else "the "
            words = course.words(units, point.quantity.unit)
            done.append(sentence(f"{what}{point.label} setpoint in force {words}"))
    if span.moved is not None and span.moved[0] is not last:
        record, label, place = span.moved
        why = [each for each in tell(record, unit, place).reasons if f" {label} " in each][:1]
        done += [f"The largest move was asked for at {at(record.time)}: “{w}”" for w in why]

    now = tell(last, unit, span.index(last))
    ended = [f"At the end, {within(now.state)}", now.custody, now.controller]
    ended += [each for each in now.why if now.state[1:] not in each][: 1 + bool(now.guard)]
    return Story(happened, done, list(filter(None, ended)), vital)


def _events(
    events: Iterable[Happening], at: Callable[[float], str]
) -> tuple[list[tuple[float, str]], int]:
    """Each with its time, and how many more there are. One that is repeated is told once."""
    times: dict[str, list[float]] = {}
    for event in events:
        if event.kind in _EVENTS and event.text and event.facts.get("code") not in _TOLD_ALARMS:
            times.setdefault(plain(event.text, 400).rstrip("."), []).append(event.time)
    said = []
    for text, (first, *later) in list(times.items())[:_MOST_EVENTS]:
        again = f", and {counted(len(later), 'more time')}" if later else ""
        said.append((first, f"At {at(first)}{again}: {text}."))
    return said, len(times) - len(said)
