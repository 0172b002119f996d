"""Takes an expert's decisions from tick records, and keeps a balanced share of them."""

import math
import random
from collections import Counter, defaultdict
from itertools import islice, zip_longest

import numpy as np

from coldloop.control.proposals import complete
from coldloop.control.record import BASELINE, Offer, TickRecord
from coldloop.journal.rerun import sense_again
from coldloop.signals import Observation
from coldloop.site import Site
from coldloop_plugins.llm.controller import FORMS
from coldloop_plugins.llm.options import LlmOptions
from coldloop_plugins.llm.prompt import Prompt
from coldloop_plugins.llm.terms import Action, Frame, Setting, branches, groups, scales_w, views
from coldloop_plugins.llm.training.samples import Facts

#: Groups in one tick share their weather and their jobs, so more of them would teach little.
_GROUPS_PER_TICK = 5
#: One episode in so many is held out, beginning with the second.
_HELD_OUT_EVERY = 10


def is_held_out(episode: int) -> bool:
    return episode % _HELD_OUT_EVERY == 1


class Pool:
    """An even random sample of each case, so that memory does not grow with the journal."""

    def __init__(self, size: int, dice: random.Random) -> None:
        self._size, self._dice = size, dice
        self._kept: dict[str, list[Facts]] = defaultdict(list)
        self.seen: Counter[str] = Counter()

    def add(self, facts: Facts) -> None:
        case = facts.case
        self.seen[case] += 1
        if len(self._kept[case]) < self._size:
            self._kept[case].append(facts)
        elif (place := self._dice.randrange(self.seen[case])) < self._size:
            self._kept[case][place] = facts

    def balanced(self) -> list[Facts]:
        """One of each case in turn, for as long as each lasts. None is repeated."""
        cases = [self._dice.sample(kept, len(kept)) for _, kept in sorted(self._kept.items())]
        turns = (facts for turn in zip_longest(*cases) for facts in turn if facts is not None)
        return list(islice(turns, self._size))


class Harvest:
    """`teacher` may be in charge or a shadow. None stands for whoever is in charge."""

    def __init__(
        self, options: LlmOptions, teacher: str | None, size: int, every_s: float, seed: int
    ) -> None:
        self.keeps_reserve = True
        self._options, self._teacher, self._every_s = options, teacher, every_s
        self._dice, self.prompt = random.Random(seed), Prompt(options.prompt_file)
        self.train = Pool(size, self._dice)
        self.held_out = Pool(math.ceil(size / _HELD_OUT_EVERY), self._dice)
        self.teachers: set[str] = set()
        self._last = (-1, -math.inf)

    def take(self, record: TickRecord, episode: int, seen: Observation | None = None) -> None:
        """A record from a journal needs `seen`, since it may lack the state before it."""
        if self._last[0] == episode and 0 <= record.time - self._last[1] < self._every_s:
            return
        offer = self._decision(record)
        if offer is None:
            return
        self._last = (episode, record.time)
        self.teachers.add(offer.controller)
        rules = record.rules
        seen = seen or sense_again(record, record.before, rules).observation
        self.keeps_reserve &= offer.proposal is not None and offer.proposal.keeps_reserve
        frame = Frame.of(rules.site, rules.limits, rules.objective, self._options)
        every = groups(rules.site, self._options.group_size)
        chosen = self._dice.sample(every, min(len(every), _GROUPS_PER_TICK))
        shown = views(rules.site, seen, chosen, scales_w(rules.site, self._options))
        for group, view in zip(chosen, shown, strict=True):
            action = label(rules.site, frame, seen, offer, group)
            if action and FORMS[self._options.form](frame).sees(view):
                facts = Facts(
                    episode=episode,
                    form=self._options.form,
                    frame=frame,
                    prompt=self.prompt.digest,
                    view=view,
                    action=action,
                )
                (self.held_out if is_held_out(episode) else self.train).add(facts)

    def _decision(self, record: TickRecord) -> Offer | None:
        """An answer to this very state, or to one just before it: not a stand-in's, nor stale."""
        if self._teacher == BASELINE:
            return Offer(controller=BASELINE)
        for offer in (record.offer, *(shadow.offer for shadow in record.shadows)):
            if offer.controller == (self._teacher or record.offer.controller):
                fresh = offer.proposal is not None and offer.latency_s is not None
                return offer if fresh or offer.controller == BASELINE else None
        return None


def label(site: Site, frame: Frame, seen: Observation, offer: Offer, group: range) -> Action | None:
    proposal = offer.proposal
    goals_k = np.full(site.n_cdus, frame.target_k)
    if proposal is not None:
        if proposal.abstain is not None and np.asarray(proposal.abstain)[group].any():
            return None
        given = proposal.details.get("goals_k")
        if isinstance(given, np.ndarray) and given.shape == goals_k.shape:
            goals_k = np.where(np.isfinite(given), given, goals_k)
    asked = complete(proposal, seen.baseline, site)
    valves = site.shares(np.maximum(asked.valves, 0.0))
    settings = tuple(
        Setting(
            float(goals_k[cdu]),
            float(asked.supply_k[cdu]) if "supply" in site.actuators else None,
            float(asked.dp_kpa[cdu]) if "dp" in site.actuators else None,
            tuple(valves[branches(site, cdu)].tolist()) if "valve" in site.actuators else None,
        )
        for cdu in group
    )
    if "tower" not in site.actuators:
        return Action(settings, None)
    approach_k = float(asked.tower_k) - frame.datum_k(seen.wet_bulb_k)
    return Action(settings, approach_k) if math.isfinite(approach_k) else None
