"""Checks a controller's rationale against what it was shown and what it proposed."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from coldloop.claims.check import CLAIMS, MAX_CHARACTERS, check_sentences
from coldloop.claims.facts import Facts, Series, numbers_in, series_of
from coldloop.claims.places import Names, names_of
from coldloop.claims.sentences import Sentence, read
from coldloop.control.proposals import complete
from coldloop.signals import Observation, Proposal
from coldloop.site import ACTUATORS, Bools, Floats, Site


def check_rationale(
    text: str, site: Site, observation: Observation, proposal: Proposal
) -> tuple[str, ...]:
    """The doubts about a rationale: empty if it may be shown. It never raises.

    The proposal's arrays are at full size, or None.
    """
    try:
        names = names_of(site)
        sentences = _claims(text[:MAX_CHARACTERS], names)
        return check_sentences(sentences, _facts(names, observation, proposal)) if sentences else ()
    except Exception as error:  # Words must never cost a controller its answer.
        return (f"it could not be checked ({type(error).__name__})",)


def prepare_checks(site: Site) -> None:
    """Indexes the site's names. On a large site that would hold up the first answer."""
    read(f"CDU {site.cdus[0]} is at 30 °C.", names_of(site))


@lru_cache(maxsize=64)
def _claims(text: str, names: Names) -> list[Sentence]:
    return [sentence for sentence in read(text, names) if sentence.kinds & CLAIMS]


def _facts(names: Names, seen: Observation, proposal: Proposal) -> Facts:
    known: dict[str, Series] = {}

    def series(quantity: str) -> Series:
        if quantity not in known:
            values = series_of(quantity, seen, {"before": seen.command, "baseline": seen.baseline})
            if quantity in ACTUATORS:
                asked = getattr(complete(proposal, seen.baseline, names.site), ACTUATORS[quantity])
                values["now"] = names.site.shares(asked) if quantity == "valve" else asked
            elif quantity == "approach":
                values["now"] = np.asarray(series("tower")["now"] - seen.wet_bulb_k)
            elif quantity == "branch":
                values["rate"] = seen.branch_trend_k_per_s
            known[quantity] = values
        return known[quantity]

    def happened(event: str) -> Bools | None:
        if event == "trip":
            hot = seen.branch_temperature_k >= min(
                seen.limits.branch_trip_k, seen.objective.ceiling_k
            )
            return seen.tripped | names.site.any_by_cdu(hot)
        flags = {"leak": seen.leak == 1, "breakdown": False}
        return np.asarray(flags[event]) if event in flags else None

    def cited() -> Iterator[tuple[str, Floats]]:
        yield from numbers_in(proposal.details)
        if seen.advice is not None:
            yield from numbers_in(seen.advice.details)

    return Facts(
        names=names,
        limits=seen.limits,
        objective=seen.objective,
        series=series,
        happened=happened,
        cited=cited,
        complete=False,
    )
