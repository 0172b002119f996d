"""How many of a language model's accounts are usable, at each of the three lengths.

    python -m benchmarks.accounts http://127.0.0.1:8080/v1 MODEL --scenes 20 --seed 1

Each scene is a tick or a span of a run on the twin, drawn by the seed. Every reply is printed.
"""

import argparse
import asyncio
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

from coldloop.chat import Client, LlmSettings
from coldloop.codes import Custody, EventKind
from coldloop.config.explain import Detail
from coldloop.config.load import load
from coldloop.control.record import TickRecord
from coldloop.explain import Unit, story
from coldloop.service.assembly import run_episode
from coldloop.tools.narration import Facts, facts_of_span, facts_of_tick
from coldloop.tools.narration.author import write
from coldloop.tools.narration.reply import LENGTHS

RUNS = [
    ("baseline", ['objective.kind="energy"']),
    ("ppo", []),
    ("predictive", ['objective.kind="energy"', 'site.cdus=["north", "south", "east"]']),
    ("fixed", ['limits.branch_trip_k="39 degC"', 'objective.ceiling_k="37 degC"']),
]
SPAN_TICKS = 60


def recorded(seed: int) -> Iterator[list[TickRecord]]:
    """Each run as it was, and the last as if in shadow mode too."""
    for controller, sets in RUNS:
        common = ['plant.engine="direct"', "loop.period_s=10", f"workload.seed={seed}"]
        records: list[TickRecord] = []
        asyncio.run(run_episode(load(None, [*common, *sets]), controller, 1200, records.append))
        yield records
    shadow = {"in_control": False, "has_bms": True, "custody": Custody.SHADOW}
    yield [
        replace(each, reading=replace(each.reading, **shadow, readback=each.previous))  # type: ignore[arg-type]
        for each in records
    ]


def scenes(runs: list[list[TickRecord]], detail: Detail, seed: int) -> Iterator[Facts]:
    """One in four is a span, and one in three is in °F."""
    chance = random.Random(f"{seed} {detail}")
    for number, records in enumerate(cycle(runs)):
        unit: Unit = "F" if number % 3 == 2 else "C"
        start = chance.randrange(len(records) - SPAN_TICKS)
        if number % 4 == 3:
            span = records[start : start + SPAN_TICKS]
            yield facts_of_span(story(span, unit=unit), span[0], span[-1])
        else:
            yield facts_of_tick(records[start + SPAN_TICKS], detail, unit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("--scenes", type=int, default=20, help="for each length")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--detail", nargs="+", choices=LENGTHS, default=list(LENGTHS))
    given = parser.parse_args()
    client = Client(LlmSettings(base_url=given.base_url, model=given.model, timeout_s=900))
    runs = list(recorded(given.seed))
    drawn = {detail: scenes(runs, detail, given.seed) for detail in given.detail}
    at_once, at_all = Counter[str](), Counter[str]()
    for number in range(1, given.scenes + 1):
        for detail, facts in drawn.items():
            account, entries = asyncio.run(write(client, next(facts), detail, retries=1))
            exchanges = [about for kind, _, about in entries if kind == EventKind.EXCHANGE]
            at_once[detail] += account.by_model and len(exchanges) == 1
            at_all[detail] += account.by_model
            for each in exchanges:
                print("reply:", each.get("reply"), each.get("doubts") or each.get("error", ""))
            print(f"{account.text}\n")
        print(
            f"== Usable of {number}: at once {dict(at_once)}, with a retry {dict(at_all)}\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
