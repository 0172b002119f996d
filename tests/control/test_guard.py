from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from coldloop import Limits, Setpoints, Site
from coldloop.control.guard import guard
from tests.control import strategies

SITE = Site.uniform(2, 3)
HUMID = replace(SITE, sensors=SITE.sensors | {"dew_point"})
LIMITS = Limits()
REST = Setpoints.resting(SITE, 295.0)
WARM = replace(REST, supply_k=np.full(2, 305.0))
COOL = [305.0] * 6
TINY = 1e-9


def judge(asked=REST, temperature_k=COOL, site=SITE, previous=REST, tripped=None, **more):
    return guard(
        site,
        more.pop("limits", LIMITS),
        asked,
        previous=previous,
        tripped=np.zeros(6, bool) if tripped is None else tripped,
        branch_temperature_k=np.array(temperature_k),
        branch_power_w=np.full(6, 50e3),
        **{"dt_s": 1.0} | more,
    )


def rules(verdict):
    return {(each.rule, each.actuator) for each in verdict.interventions}


@settings(max_examples=150)
@given(st.data(), strategies.sites(), strategies.limits(), st.sampled_from([0.1, 1.0, 15.0]))
def test_every_limit_holds_for_any_run_of_proposals_and_readings(data, site, limits, dt_s):
    previous, tripped = Setpoints.resting(site, 295.0), np.zeros(site.n_branches, bool)
    for _ in range(3):
        asked = data.draw(strategies.setpoints(site))
        temperature_k = data.draw(arrays(float, site.n_branches, elements=strategies.TEMPERATURE))
        dew_point_k = data.draw(st.floats(270, 320) | st.just(np.nan))
        verdict = guard(
            site,
            limits,
            asked,
            previous=previous,
            tripped=tripped,
            branch_temperature_k=temperature_k,
            branch_power_w=data.draw(arrays(float, site.n_branches, elements=strategies.ANYTHING)),
            dew_point_k=dew_point_k,
            dt_s=dt_s,
        )
        command, tripped = verdict.command, verdict.tripped
        hot, blind = site.any_by_cdu(tripped), np.isnan(temperature_k)

        for name in ("supply_k", "dp_kpa", "tower_k"):
            low, high = getattr(limits, name)
            assert ((getattr(command, name) >= low) & (getattr(command, name) <= high)).all()
        assert np.abs(site.sum_by_cdu(command.valves) - 1).max() < TINY
        assert (command.valves >= limits.valve_floor * site.equal_shares - TINY).all()

        coldest_k = np.full(site.n_cdus, 293.15)
        if "dew_point" in site.sensors:
            dry_k = previous.supply_k if np.isnan(dew_point_k) else dew_point_k + 2
            coldest_k = np.clip(coldest_k * 0 + dry_k, 293.15, 313.15)
        assert (command.supply_k >= coldest_k).all()

        assert tripped[temperature_k >= 323.15].all()
        assert (command.supply_k[hot] == coldest_k[hot]).all()
        assert (command.dp_kpa[hot] == 38).all()
        assert not hot.any() or command.tower_k == 293.15

        slewing = ~hot & (command.supply_k > coldest_k)
        assert (abs(command.supply_k - previous.supply_k)[slewing] <= 0.1 * dt_s + TINY).all()
        assert (abs(command.dp_kpa - previous.dp_kpa)[~hot] <= 0.2 * dt_s + TINY).all()
        assert hot.any() or abs(command.tower_k - previous.tower_k) <= 0.1 * dt_s + TINY
        moved = abs(command.valves - previous.valves)[~site.per_branch(hot)]
        assert (moved <= limits.valve_slew_per_s * dt_s + TINY).all()

        assert (command.valves[blind] >= previous.valves[blind] - TINY).all()
        assert (command.dp_kpa >= previous.dp_kpa)[site.any_by_cdu(blind)].all()

        names = ("supply", "dp", "valve", "tower")
        for name, wanted, sent in zip(names, asked.arrays(), command.arrays(), strict=True):
            mine = [each for each in verdict.interventions if each.actuator == name]
            changed = np.flatnonzero(~(abs(wanted - sent) < 1e-3))
            assert set(changed) <= {index for each in mine for index in each.where}
            for each in mine:
                np.testing.assert_array_equal(each.asked, np.ravel(wanted)[each.where])
                np.testing.assert_array_equal(each.applied, np.ravel(sent)[each.where])
        previous = command


def test_a_safe_proposal_passes_untouched():
    asked = replace(REST, supply_k=REST.supply_k + 0.05, valves=np.full(6, 0.333333))
    verdict = judge(asked)
    assert verdict.interventions == ()
    assert (verdict.command.supply_k == asked.supply_k).all()


def test_nan_holds_the_setpoint_rather_than_becoming_a_bound():
    verdict = judge(replace(REST, supply_k=np.array([np.nan, 301.2])))
    assert verdict.command.supply_k.tolist() == [301.15, 301.2]
    assert rules(verdict) == {("finite", "supply")}


def test_a_starved_valve_is_lifted_to_its_floor():
    verdict = judge(replace(REST, valves=np.array([1.0, 0, 0, *[1 / 3] * 3])), dt_s=100.0)
    assert verdict.command.valves == pytest.approx([2 / 3, 1 / 6, 1 / 6, 1 / 3, 1 / 3, 1 / 3])
    assert rules(verdict) == {("valve_floor", "valve")}


def test_a_trip_cools_its_cdu_at_once_and_leaves_the_other():
    command = judge(temperature_k=[323.15, *COOL[1:]]).command
    assert command.supply_k.tolist() == [293.15, 301.15]
    assert command.dp_kpa.tolist() == [38.0, 27.5]
    assert command.tower_k == 293.15
    assert command.valves == pytest.approx([0.5, 0.25, 0.25, 1 / 3, 1 / 3, 1 / 3])


@pytest.mark.parametrize(("then_k", "held"), [(320.2, True), (np.nan, True), (320.1, False)])
def test_a_trip_ends_only_when_the_branch_is_known_to_have_cooled(then_k, held):
    tripped = judge(temperature_k=[324.0, *COOL[1:]]).tripped
    assert judge(temperature_k=[then_k, *COOL[1:]], tripped=tripped).tripped[0] == held


def test_the_dew_point_beats_a_trip_and_the_range_beats_the_dew_point():
    hot = [330.0, *COOL[1:]]
    assert judge(temperature_k=hot, site=HUMID, dew_point_k=296.0).command.supply_k[0] == 298.0
    assert judge(temperature_k=hot, site=HUMID, dew_point_k=315.0).command.supply_k[0] == 313.15


def test_one_dead_sensor_costs_only_its_own_cdu():
    asked = replace(WARM, tower_k=REST.tower_k + 0.1)
    verdict = judge(asked, [np.nan, *COOL[1:]])
    assert verdict.command.supply_k == pytest.approx([301.05, 301.25])
    assert verdict.command.tower_k == asked.tower_k
    assert ("blind", "supply") in rules(verdict)


def test_a_hall_without_any_temperature_cools_its_tower_too():
    assert judge(temperature_k=[np.nan] * 6).command.tower_k == pytest.approx(REST.tower_k - 0.1)


def test_a_cdu_that_is_out_neither_trips_nor_vouches_for_the_hall():
    out = np.array([True, False])
    assert not judge(temperature_k=[330.0, np.nan, *COOL[2:]], out=out).interventions
    assert ("blind", "tower") in rules(judge(temperature_k=[305.0] * 3 + [np.nan] * 3, out=out))


def test_each_cdu_is_held_to_its_own_limits():
    own = Limits(cdu={"2": {"supply_k": [298, 305], "dp_kpa": [25, 30], "branch_trip_k": 310}})
    verdict = judge(temperature_k=[311.0] * 6, limits=own)
    assert verdict.command.supply_k.tolist() == [301.15, 298]
    assert verdict.command.dp_kpa.tolist() == [27.5, 30]


def test_an_actuator_that_the_site_lacks_stays_put():
    verdict = judge(WARM, site=replace(SITE, actuators=frozenset({"dp"})))
    assert (verdict.command.supply_k == REST.supply_k).all()
    assert verdict.interventions == ()


def test_a_batch_is_guarded_as_its_members_are():
    temperatures_k = [COOL, [330.0, *COOL[1:]], [np.nan, *COOL[1:]]]
    rest = Setpoints.resting(SITE, [295.0] * 3)
    asked = replace(rest, supply_k=np.full((3, 2), 305.0))
    batch = judge(asked, temperatures_k, previous=rest, tripped=np.zeros((3, 6), bool)).command
    for member, temperature_k in enumerate(temperatures_k):
        alone = judge(WARM, temperature_k).command
        for together, single in zip(batch.arrays(), alone.arrays(), strict=True):
            np.testing.assert_array_equal(together[member], single)
