"""Checks every number: as a measurement first, then as a count, a time or a figure cited."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from coldloop.claims import mood
from coldloop.claims.amounts import Amount, read_amount
from coldloop.claims.facts import Facts
from coldloop.claims.lexicon import DIMENSIONS, MARKS, SETPOINTS, Unit
from coldloop.claims.measures import measured
from coldloop.claims.places import ANYWHERE
from coldloop.claims.sentences import Sentence
from coldloop.site import Floats

#: Numbers, each with its dimension.
_Figures = Iterator[tuple[str, Floats]]


def check_number(sentence: Sentence, index: int, facts: Facts, found: dict[int, str]) -> str | None:
    """The doubt, if there is one. Notes in `found` which quantity the number turned out to be."""
    amount = read_amount(sentence, index)
    # A controller's own figures are tried first, because that is cheap and they are common.
    if not facts.complete and (_is_its_own_affair(amount) or _is_among(_cited, amount, facts)):
        return None
    if _measures(amount) and (quantity := measured(amount, facts)) is not None:
        found[index] = quantity
        return None
    if (facts.complete and _is_among(_cited, amount, facts)) or _is_among(_derived, amount, facts):
        return None
    if amount.side and mood.is_supposed(sentence, index) and _is_a_mark(amount, facts):
        return None
    return f'the record does not have the number in "{sentence.quote(index)}"'


def _measures(amount: Amount) -> bool:
    """False for a count, such as "two of them" or "tick 12", and for a time."""
    if amount.number.unit is not None:
        return amount.number.unit.dimension in DIMENSIONS.values()
    after = amount.sentence.at(amount.index + 1)
    has_a_noun = after.text == "of" or after.kind in ("thing", "word", "event")
    is_a_count = (
        has_a_noun and amount.number.step == 1 and amount.lead not in ("at", "to", "by", "from")
    )
    return not is_a_count and amount.lead != "tick"


def _is_among(source: Callable[[Amount, Facts], _Figures], amount: Amount, facts: Facts) -> bool:
    unit = amount.number.unit
    if unit is None and amount.quantities and amount.number.step < 1 and facts.complete:
        return False
    for dimension, values in source(amount, facts):
        if unit is None or unit.dimension == dimension:
            each, rows = unit or Unit(dimension), values.reshape(1, -1)
            if amount.fits(rows, each, difference=dimension != "K")[0]:
                return True
            if dimension == "K" and amount.fits(rows, each, difference=True)[0]:
                return True
    return False


def _is_its_own_affair(amount: Amount) -> bool:
    """A controller may state its own rules, versions and horizons, which no observation holds."""
    sentence, index, unit = amount.sentence, amount.index, amount.number.unit
    if sentence.find(index, -1, "if") is not None:
        return True
    if amount.side and (mood.is_supposed(sentence, index) or mood.is_a_rule(sentence)):
        return True
    if unit is None:
        labelled = sentence.beside(index, -1, "be", "of", "break").kind in ("word", "tick", "edge")
        return labelled or sentence.at(index + 1).kind == "word" or not amount.quantities
    return unit.dimension in ("s", "other") or sentence.tokens[index].text.endswith(
        ("ticks", "times")
    )


def _is_a_mark(amount: Amount, facts: Facts) -> bool:
    marks = np.array([[facts.mark(name) for name in MARKS]], dtype=float)
    unit = amount.number.unit
    return unit is not None and bool(replace(amount, side=0).fits(marks, unit, difference=False)[0])


def _cited(amount: Amount, facts: Facts) -> _Figures:
    site, unit = facts.names.site, amount.number.unit
    usable = {
        "goal": "K" if "target" in amount.quantities else "",
        "share of ticks": "" if "valve" in amount.quantities else "1",
        "K/s": "K" if amount.number.per_s else "",
    }
    for kind, values in facts.cited():
        dimension = usable.get(kind, kind)
        if dimension and (unit is None or unit.dimension == dimension):
            is_by_place = values.shape in ((site.n_cdus,), (site.n_branches,))
            by_place = is_by_place and kind not in ("count", "s", "share of ticks")
            yield dimension, facts.view("branch", values, amount.place) if by_place else values


def _derived(amount: Amount, facts: Facts) -> _Figures:
    unit = amount.number.unit
    if amount.sentence.tokens[amount.index].text.endswith("times"):
        yield from (("count", ratio + more) for ratio in _ratios(amount, facts) for more in (0, 1))
    elif unit is None or unit.dimension == "count":
        yield "count", np.array(_counts(amount, facts), dtype=float)
    elif unit.dimension == "1":
        yield from (("1", ratio) for ratio in _ratios(amount, facts))


def _counts(amount: Amount, facts: Facts) -> list[int]:
    """How many CDUs or branches there are, and how many fit what the sentence speaks of."""
    site, sentence = facts.names.site, amount.sentence
    counts = [site.n_cdus, site.n_branches, *set(site.branch_counts.tolist())]
    flags = [facts.happened(token.value) for token in sentence.tokens if token.kind == "event"]
    flags += [
        facts.happened("blind"),
        facts.happened("trip"),
        facts.happened("guard") if "guard" in sentence.kinds else None,
    ]
    if "side" in sentence.kinds:
        flags += [facts.series("branch")["now"] > (facts.mark(name) or 0) for name in MARKS]
    if "move" in sentence.kinds:
        for quantity in ("branch", *SETPOINTS):
            series = facts.series(quantity)
            change = series.get("rate", series["now"] - series.get("before", np.nan))
            flags += [change > 0, change < 0]
    for each in flags:
        if each is not None and each.ndim:
            pooled = [each, site.any_by_cdu(each)] if len(each) == site.n_branches else [each]
            counts += [int(n) for f in pooled for n in (f.sum(), len(f) - f.sum())]
    if sentence.near(amount.index, "some") is not None or "place" in sentence.kinds:
        named = {cdu for t in sentence.tokens if t.kind == "place" for cdu in t.value.cdus}
        counts += [total - n for total in counts[:3] for n in (1, 2, len(named))] + [len(named)]
    return counts


def _ratios(amount: Amount, facts: Facts) -> Iterator[Floats]:
    """A percentage may be a relative change, or one power as a share of another."""
    named = [name for t in amount.sentence.tokens if t.kind == "thing" for name in t.value]
    named += ["cooling"] * ("cooling" in amount.sentence.clause_of(amount.index))
    if "valve" in amount.quantities:
        return
    for quantity in dict.fromkeys(named):
        series = facts.series(quantity)
        if "before" in series and DIMENSIONS[quantity] in ("W", "kPa"):
            now, before = (facts.view(quantity, series[r], amount.place) for r in ("now", "before"))
            yield now / before - 1
        if DIMENSIONS[quantity] == "W":
            part = facts.view(quantity, series["now"], amount.place, "sum")
            for whole in ("load", "cooling", *(name for name in ("fan", "pump") if name in named)):
                yield part / facts.view(whole, facts.series(whole)["now"], ANYWHERE, "sum")


def check_clock(sentence: Sentence, index: int, facts: Facts) -> str | None:
    """A date or a time of day must fall inside the record, in UTC or in local time."""
    if facts.times is None:
        return None
    text = sentence.tokens[index].text.removesuffix("t")
    for zone in (UTC, None):
        first, last = (datetime.fromtimestamp(time, zone) for time in facts.times)
        if "-" in text:
            if f"{first:%F}" <= text <= f"{last:%F}":
                return None
            continue
        hours, minutes, *seconds = (int(float(part)) for part in text.split(":"))
        hours = hours % 12 + 12 if sentence.at(index + 1).text == "pm" else hours
        start_s = 3600 * first.hour + 60 * first.minute + first.second
        slack_s = 1 if seconds else 60
        since_s = (3600 * hours + 60 * minutes + sum(seconds) - start_s + slack_s) % 86400
        if since_s <= facts.times[1] - facts.times[0] + 2 * slack_s:
            return None
    return f"{text} is outside the time of the record"
