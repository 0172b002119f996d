"""From runs on the twin, or from a journal, to the files that `coldloop finetune` reads."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from coldloop.clock import VirtualClock
from coldloop.config.settings import Settings
from coldloop.errors import InputError
from coldloop.host.hosted import HostedController
from coldloop.journal.reader import Reader
from coldloop.journal.rerun import observations
from coldloop.service.assembly import open_loop
from coldloop.service.loop import Sink
from coldloop_plugins.llm.examples import Example, Examples, off_target_k
from coldloop_plugins.llm.training.harvest import Harvest
from coldloop_plugins.llm.training.rehearsal import rehearse
from coldloop_plugins.llm.training.samples import EXAMPLES, HELD_OUT, TRAIN, Facts, Sample

STEP_S = 15.0
#: Far from the seeds that `coldloop evaluate` starts from, so that it never scores on these.
FIRST_SEED = 2_000_000
_EXAMPLE_COUNT = 12
#: An example shows only so many CDUs, since every prompt pays for it.
_EXAMPLE_CDUS = 2
_EXAMPLE_ORDER = ("hot, even", "near, uneven", "cold, even", "hot, uneven", "near, even")


def run_twin(
    settings: Settings,
    harvest: Harvest,
    teacher: str,
    drivers: Sequence[str],
    seeds: range,
    duration_s: float,
    advance: Callable[[], None],
    hosted: bool = True,
) -> None:
    """The drivers take turns by episode. Beside another, the teacher labels where that gets to.

    Unless they are `hosted`, as in service, all run in this process and on the site's model.
    """
    settings = settings.simulated()
    if settings.workload.path is not None:
        raise InputError(
            "workload.path is set, but a dataset takes generated workloads only, so that recorded "
            "ones stay fair to evaluate on. Take the key out."
        )
    loop = settings.loop.model_copy(update={"period_s": STEP_S})
    for episode, seed in enumerate(seeds):
        workload = settings.workload.model_copy(update={"seed": FIRST_SEED + seed})
        varied = settings.model_copy(update={"loop": loop, "workload": workload})
        driver = drivers[episode % len(drivers)]
        if hosted:
            sink = partial(harvest.take, episode=episode)
            asyncio.run(_episode(varied, teacher, driver, duration_s, sink))
        else:
            for record, seen in rehearse(varied, driver, duration_s, *{teacher} - {driver}):
                harvest.take(record, episode, seen)
        advance()


async def _episode(
    settings: Settings, teacher: str, driver: str, duration_s: float, sink: Sink
) -> None:
    clock = VirtualClock(latency_s=0.0)
    async with open_loop(settings, clock, [sink], controller=driver) as loop:
        if driver != teacher:
            loop.host.challenger = HostedController(teacher, settings, clock, lambda *event: None)
            await loop.host.challenger.prepare(0.0)
            if trouble := loop.host.challenger.trouble(loading_only=True):
                raise InputError(trouble)
        await loop.run(duration_s)


def read_journal(state_dir: Path, harvest: Harvest, episode_s: float) -> None:
    """A journal has no episodes, so each stretch of `episode_s` counts as one."""
    episodes: dict[float, int] = {}
    with Reader(state_dir) as reader:
        first = None
        for record, seen in observations(reader):
            first = record.time if first is None else first
            stretch = (record.time - first) // episode_s
            harvest.take(record, episodes.setdefault(stretch, len(episodes)), seen)


def write(harvest: Harvest, folder: Path) -> list[str]:
    """Returns a summary to show."""
    train, held_out = harvest.train.balanced(), harvest.held_out.balanced()
    if not train:
        raise InputError("The controller made no decision to learn from. Did it run, and answer?")
    if not held_out:
        raise InputError("The second episode, which is held out, is empty. Shorten --duration.")
    teacher = ", ".join(sorted(harvest.teachers))
    files = {
        TRAIN: (f"{Sample.of(facts, harvest.prompt).model_dump_json()}\n" for facts in train),
        HELD_OUT: (f"{Sample.of(facts, harvest.prompt).model_dump_json()}\n" for facts in held_out),
        EXAMPLES: [_examples(train, teacher, harvest.keeps_reserve).model_dump_json() + "\n"],
    }
    for name, lines in files.items():
        with (folder / name).open("w", encoding="utf-8") as file:
            file.writelines(lines)
    kept = Counter(facts.case for facts in train)
    return [
        f"Wrote {len(train):,} samples of {teacher} to {folder / TRAIN}, and {len(held_out):,} "
        f"from other episodes to {HELD_OUT}.",
        *(f"  {case}: {kept[case]:,} of {harvest.train.seen[case]:,}" for case in sorted(kept)),
        *_tower_warning(train),
    ]


def _examples(train: list[Facts], teacher: str, keeps_reserve: bool) -> Examples:
    rank = {case: place for place, case in enumerate(_EXAMPLE_ORDER)}
    turn: Counter[str] = Counter()
    chosen = []
    for facts in train[:_EXAMPLE_COUNT]:
        turn[facts.case] += 1
        chosen.append(((turn[facts.case], rank.get(facts.case, len(rank))), _shortened(facts)))
    chosen.sort(key=lambda pair: pair[0])
    examples = [example for _, example in chosen]
    frame = train[0].frame
    return Examples(
        teacher=teacher,
        target_k=frame.target_k,
        examples=examples,
        dp_kpa=frame.dp_kpa,
        absolute=frame.absolute,
        keeps_reserve=keeps_reserve,
    )


def _shortened(facts: Facts) -> Example:
    cdus = facts.view.cdus
    telling = sorted(range(len(cdus)), key=lambda place: -off_target_k(facts.frame, cdus[place]))
    places = sorted(telling[:_EXAMPLE_CDUS])
    return Example(
        replace(facts.view, cdus=tuple(cdus[place] for place in places)),
        replace(facts.action, cdus=tuple(facts.action.cdus[place] for place in places)),
    )


def _tower_warning(train: list[Facts]) -> list[str]:
    low_k, high_k = train[0].frame.approach_k
    asked_k = [f.action.approach_k for f in train if f.action.approach_k is not None]
    outside = fmean([not low_k - 0.1 <= each <= high_k + 0.1 for each in asked_k] or [0])
    if outside < 0.2:
        return []
    return [
        f"In {outside:.0%} of them the tower is outside approach_k = [{low_k:g}, {high_k:g}], so "
        f"the reply has the nearest level. The expert used {min(asked_k):.1f} to "
        f"{max(asked_k):.1f} K: to learn that, widen approach_k and make the dataset again."
    ]
