"""`ppo`'s reasons are faithful: with the named reading put back, most of the move is undone."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from coldloop import Because, Objective
from coldloop.config.load import load
from coldloop.control.proposals import validate
from coldloop.points import ACTUATORS, POINTS
from coldloop_plugins.ppo import Ppo
from tests.ppo.scenes import AI_HALL, ENERGY, SITE, C, observation, on_its_model, own_policy, ragged

#: For five minutes the setpoints leave those that were taken over, with no reading changed.
SETTLED = 20


def after(before, now, site=SITE, **options):
    ppo = Ppo(site, options)
    return ppo.decide(before), validate(ppo.decide(replace(now, time_s=75.0)), site)


def put_back(now, then, point):
    if point == "tower":
        return replace(now, command=replace(now.command, tower_k=then.command.tower_k))
    fields = [POINTS[point].field, *["branch_trend_k_per_s"] * (point == "branch_temperature")]
    return replace(now, **{field: getattr(then, field) for field in fields})


class Judged:
    """For each large move: whether putting back the first reading named undoes over half of it."""

    def __init__(self, settings, **options):
        options |= settings.model_dump(include={"objective", "limits", "model"}, exclude_unset=True)
        self.site, self.past, self.last, self.undone = settings.layout, [], None, []
        self.ppo, self.judge = Ppo(self.site, options), Ppo(self.site, options)
        self.large = {"supply": 0.5, "dp": np.ptp(settings.limits.dp_kpa) / 13, "tower": 0.5}

    def decide(self, seen):
        proposal = self.ppo.decide(seen)
        for actuator in self.large if len(self.past) >= SETTLED else ():
            self.weigh(seen, proposal, actuator)
        self.past.append(seen)
        self.last = proposal
        return proposal

    def weigh(self, seen, proposal, actuator):
        def asked(setpoints):
            return np.ravel(getattr(setpoints, ACTUATORS[actuator].field))

        moves = asked(proposal) - asked(self.last)
        move = moves[at := np.abs(moves).argmax()]
        # Where it asks to go back, the move was Coldloop's, over the policy's head.
        if (
            abs(move) < self.large[actuator]
            or move * (asked(proposal) - asked(seen.command))[at] < 0
        ):
            return
        named = [r for r in proposal.reasons if (r.kind, r.actuator) == ("reading", actuator)]
        # The moment that it speaks of is the one since which the reading changed by so much.
        thens = (t for t in self.past[:-170:-1] if named and changed(self.site, seen, t, named[0]))
        then = next(thens, None)
        without = then and copy.copy(self.judge).decide(put_back(seen, then, named[0].point))
        self.undone.append(bool(then) and (asked(without) - asked(self.last))[at] / move < 0.5)


def changed(site, now, then, reason):
    point = POINTS[reason.point]

    def level(seen):
        values = np.ravel(getattr(seen.command if point.name == "tower" else seen, point.field))
        if reason.cdu is not None and point.scope != "site":
            values = values[site.cdu_of(point.scope) == reason.cdu]
        return values.sum() if point.quantity.unit == "W" else values.max()

    close = 1.0 if point.quantity.unit == "W" else 1e-4
    return level(now) - level(then) == pytest.approx(reason.change, abs=close)


@pytest.mark.parametrize("kind", ["track", "energy", "scheduled"])
def test_putting_the_named_reading_back_undoes_most_of_nine_large_moves_in_ten(kind, request):
    sets = ["workload.seed=11", "workload.speed=5"]
    if kind == "scheduled":
        judged = Judged(settings := load(AI_HALL, sets), policy=request.getfixturevalue(kind))
    else:
        judged = Judged(settings := load(None, [*sets, f"objective.kind={kind}"]))
    on_its_model(settings, judged, 4)
    print(f"{kind}: {sum(judged.undone)} of {len(judged.undone)}")
    assert len(judged.undone) >= 20
    assert np.mean(judged.undone) >= 0.9


def test_a_reason_gives_the_cdu_and_the_sign_and_size_of_the_reading_and_the_move():
    warmer = replace(observation(), branch_temperature_k=C + np.repeat([30, 30, 32.0, 30, 30], 3))
    before, now = after(observation(), warmer)
    first = now.reasons[0]
    assert (first.kind, first.actuator, first.cdu) == (Because.READING, "supply", 2)
    assert (first.point, first.change) == ("branch_temperature", pytest.approx(2, abs=1e-3))
    assert first.move == pytest.approx(now.supply_k[2] - before.supply_k[2], abs=1e-3)
    assert first.move < -0.5
    assert now.details["explained_cdu"] == "3"
    assert not now.rationale


def test_a_reading_that_changed_but_moved_nothing_is_not_named(tmp_path):
    policy = own_policy(tmp_path / "own.onnx")
    _, now = after(
        observation(wet_bulb_c=22), observation(load_w=2e5, wet_bulb_c=25), policy=policy
    )
    named = [(r.actuator, r.point, r.change, r.move) for r in now.reasons if r.kind == "reading"]
    assert named == [("tower", "wet_bulb", pytest.approx(3), pytest.approx(3))]


def test_steady_running_says_what_holds_the_setpoints():
    def kinds(seen):
        ppo = Ppo(SITE, {})
        for _ in range(40):
            asked = ppo.decide(seen)
            fields = {point.field: getattr(asked, point.field) for point in ACTUATORS.values()}
            seen = replace(seen, command=replace(seen.command, **fields))
        return {reason.actuator: reason.kind for reason in asked.reasons}

    assert kinds(observation(celsius=30.0))["supply"] == Because.AT_AIM
    assert kinds(observation(celsius=47.0, load_w=4e5))["dp"] == Because.AT_LIMIT
    assert kinds(observation(celsius=35.0, objective=ENERGY))["tower"] == Because.RESERVE


def test_reasons_leave_out_actuators_that_the_site_lacks():
    site, aim = ragged([3, 3], actuators=frozenset({"supply"})), Objective()
    _, now = after(observation(site, objective=aim), observation(site, 34.0, 2e5), site)
    assert {reason.actuator for reason in now.reasons} == {"supply"}


def test_in_a_large_hall_the_one_cdu_that_moved_the_facility_water_is_not_missed():
    site = ragged([3] * 200)
    calm = observation(site, 38.0, objective=ENERGY, wet_bulb_c=8)
    hot_k = calm.branch_temperature_k + 8.0 * (site.cdu_of_branch == 101)
    before, now = after(calm, replace(calm, branch_temperature_k=hot_k), site)
    (reason,) = (each for each in now.reasons if each.actuator == "tower")
    assert (reason.point, reason.change) == ("branch_temperature", pytest.approx(8, abs=1e-3))
    assert reason.move == pytest.approx(now.tower_k - before.tower_k, rel=0.1)
    assert reason.move < -1
