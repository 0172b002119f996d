"""Checks every number: as a measurement first, then as a count, a time or a figure cited."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from coldloop.claims import binding
from coldloop.claims.amounts import Amount, measured, quantities_of, read_amount
from coldloop.claims.facts import Facts
from coldloop.claims.lexicon import MARKS, SETPOINTS, Unit
from coldloop.claims.places import ANYWHERE
from coldloop.claims.sentences import Sentence
from coldloop.site import Floats

_MEASURES = ("K", "kPa", "W", "1")


def check_number(sentence: Sentence, index: int, facts: Facts, found: dict[int, str]) -> str | None:
    """The doubt, if there is one. Notes in `found` which quantity the number turned out to be."""
    amount = read_amount(sentence, index)
    unit = amount.number.unit
    if not facts.complete and _is_its_own_affair(amount):
        return None
    measures = amount.lead != "tick" and (unit is None or unit.dimension in _MEASURES)
    if measures and (quantity := measured(amount, facts)) is not None:
        found[index] = quantity
        return None
    for dimension, values in _others(amount, facts):
        if unit is None or unit.dimension == dimension:
            each = unit or Unit(dimension)
            rows = values.reshape(1, -1)
            if dimension == "K" and amount.fits(rows, each, difference=False).all():
                return None
            if amount.fits(rows, each, difference=True).all():
                return None
    if amount.side and binding.is_supposed(sentence, index) and _is_a_mark(amount, facts):
        return None
    return f'the record does not have the number in "{sentence.quote(index)}"'


def _is_its_own_affair(amount: Amount) -> bool:
    """A controller may state its own rules, versions and horizons, which no observation holds."""
    sentence, index, unit = amount.sentence, amount.index, amount.number.unit
    if sentence.find(index, -1, "if") is not None:
        return True
    if amount.side and (binding.is_supposed(sentence, index) or _follows_when(sentence, index)):
        return True
    if unit is None:
        labelled = sentence.beside(index, -1, "be", "of", "break").kind in ("word", "tick", "edge")
        return labelled or sentence.at(index + 1).kind == "word" or not quantities_of(amount)
    return unit.dimension in ("s", "other") or sentence.tokens[index].text.endswith(
        ("ticks", "times")
    )


def _follows_when(sentence: Sentence, index: int) -> bool:
    return any(token.text in ("when", "where") for token in sentence.tokens[:index])


def _is_a_mark(amount: Amount, facts: Facts) -> bool:
    marks = np.array([[facts.mark(name) for name in MARKS]], dtype=float)
    amount.side = 0
    return amount.number.unit is not None and bool(amount.fits(marks, amount.number.unit, False)[0])


def _others(amount: Amount, facts: Facts) -> Iterator[tuple[str, Floats]]:
    """What else the number may be, each with its dimension."""
    unit, site = amount.number.unit, facts.names.site
    quantities = quantities_of(amount)
    if unit is None and quantities and amount.number.step < 1 and facts.complete:
        return
    for dimension, values in facts.cited():
        if values.shape in ((site.n_cdus,), (site.n_branches,)) and dimension != "count":
            values = facts.view("", values, amount.place)
        if dimension == "target" and "target" in quantities:
            yield "K", values
        elif dimension == "share of ticks" and "valve" not in quantities:
            yield "1", values
        elif dimension == "K/s" and amount.number.per_s:
            yield "K", values
        else:
            yield dimension, values
    if unit is None or unit.dimension == "count":
        yield "count", np.array(_counts(amount, facts), dtype=float)
    elif unit.dimension == "1":
        yield from (("1", ratio) for ratio in _ratios(amount, quantities, facts))


def _counts(amount: Amount, facts: Facts) -> list[int]:
    """How many CDUs or branches there are, and how many fit what the sentence speaks of."""
    site, sentence = facts.names.site, amount.sentence
    counts = [site.n_cdus, site.n_branches, *set(site.branch_counts.tolist())]
    flags = [facts.happened(token.value) for token in sentence.tokens if token.kind == "event"]
    flags += [facts.happened("guard")] * ("guard" in sentence.kinds)
    if "side" in sentence.kinds:
        flags += [facts.series("branch")["now"] > (facts.mark(name) or 0) for name in MARKS]
    if "move" in sentence.kinds:
        for quantity in ("branch", *SETPOINTS):
            series = facts.series(quantity)
            change = series["now"] - series["before"] if "before" in series else series["rate"]
            flags += [change > 0, change < 0]
    for each in flags:
        if each is not None and each.ndim:
            pooled = [each, site.any_by_cdu(each)] if len(each) == site.n_branches else [each]
            counts += [int(n) for f in pooled for n in (f.sum(), len(f) - f.sum())]
    if sentence.near(amount.index, "some") is not None or "place" in sentence.kinds:
        named = {cdu for t in sentence.tokens if t.kind == "place" for cdu in t.value.cdus}
        counts += [total - n for total in counts[:3] for n in (1, 2, len(named))] + [len(named)]
    return counts


def _ratios(amount: Amount, quantities: tuple[str, ...], facts: Facts) -> Iterator[Floats]:
    """A percentage may be a relative change, or one power as a share of another."""
    named = [name for t in amount.sentence.tokens if t.kind == "thing" for name in t.value]
    if "valve" in quantities:
        return
    for quantity in dict.fromkeys(named):
        series = facts.series(quantity)
        if "before" in series and quantity in ("load", "fan", "pump", "cooling", "dp"):
            now, before = (facts.view(quantity, series[r], amount.place) for r in ("now", "before"))
            yield now / before - 1
        if quantity in ("load", "fan", "pump", "cooling"):
            part = facts.view(quantity, series["now"], amount.place, "sum")
            for whole in ("load", "cooling"):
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
