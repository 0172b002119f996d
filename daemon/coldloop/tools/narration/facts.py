"""The sentences that a model may choose from. Their number grows with neither site nor span."""

from dataclasses import dataclass

import numpy as np

from coldloop.config.explain import Detail
from coldloop.control.record import TickRecord
from coldloop.explain import Story, Unit, alarm_texts, tell
from coldloop.explain.stages import concerned
from coldloop.text import plain

#: How many CDUs after the hottest are told of, each by itself.
_CDUS: dict[Detail, int] = {"brief": 0, "detailed": 1, "very-detailed": 3}
_MOST_ALARMS = 3


@dataclass(frozen=True, slots=True)
class Facts:
    sentences: tuple[str, ...]
    #: Those that no account may leave out: who had the plant, trips, and the guard's changes.
    vital: tuple[str, ...]
    #: What is shown where the model fails.
    built_in: str
    ticks: tuple[int, int]
    cdu_names: tuple[str, ...]


def facts_of_tick(
    record: TickRecord, detail: Detail, unit: Unit = "C", cdu: int | None = None
) -> Facts:
    site, told = record.rules.site, tell(record, unit, cdu)
    vital = [told.custody, told.controller, *(each for each in told.why if each in told.guard)]
    said = [*vital, *told.reasons, told.state, *told.guard]
    if detail != "brief":
        alarms = alarm_texts(record, unit, cdu)[:_MOST_ALARMS]
        said += [f"Alarm: {plain(text, 300)}" for text in alarms]
        said += told.challengers
    if cdu is None and site.n_cdus > 1:
        peak_k = site.max_by_cdu(record.reading.branch_temperature_k)
        known = np.flatnonzero(concerned(record, None) & ~np.isnan(peak_k))
        for index in known[np.argsort(-peak_k[known], kind="stable")][1 : 1 + _CDUS[detail]]:
            own = tell(record, unit, int(index))
            said += [own.state, *own.reasons[:1]]
    return Facts(_once(said), _once(vital), told.text, (record.tick, record.tick), site.cdus)


def facts_of_span(story: Story, first: TickRecord, last: TickRecord) -> Facts:
    return Facts(
        _once([*story.happened, *story.done, *story.ended]),
        _once(story.vital),
        "\n\n".join(story.paragraphs),
        (first.tick, last.tick),
        _once([*first.rules.site.cdus, *last.rules.site.cdus]),
    )


def _once(items: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, items)))
