import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldloop import InputError, Setpoints, Site
from coldloop.config.load import load
from coldloop.model import (
    Evidence,
    Origin,
    from_document,
    hall_of,
    load_hall,
    save_hall,
    steady_state,
    to_document,
    warnings_for,
)
from tests.model.halls import AI_HALL, KINDS, settings_of, unusual

HALL = unusual(settings_of(KINDS["pads and chiller"]))
PATH = Path("model.json")


def rest(hall):
    return steady_state(hall.site, hall, hall.resting(), hall.full_load_w, 293.0, dry_bulb_k=300.0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_hall_behaves_as_it_did(kind):
    save_hall(hall := unusual(settings_of(KINDS[kind])), PATH)
    was, now = rest(hall), rest(load_hall(PATH, hall.site))
    assert now.branch_temperature_k == pytest.approx(was.branch_temperature_k, abs=0.002)
    assert now.cooling_power_w == pytest.approx(was.cooling_power_w, rel=1e-3)


def test_the_config_may_list_the_cdus_in_another_order():
    save_hall(HALL, PATH)
    turned = load_hall(PATH, Site(HALL.site.cdus[::-1], HALL.site.branches[::-1]))
    assert turned.flow_kg_per_s == pytest.approx(HALL.flow_kg_per_s[::-1], rel=1e-5)
    assert turned.heaviest_w[-1] == pytest.approx(HALL.heaviest_w[0], rel=1e-5)
    with pytest.raises(InputError, match=r"only one of them has branch.*Mend \[site\]"):
        load_hall(PATH, Site.uniform(3, 1))


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"version": 1', '"version": 2', "version 2.*Upgrade"),
        ('"coldloop-model"', '"other"', "not a model of a hall"),
        ('"fan_law"', '"fan_low"', "fans.fan_low is not a known key.*fan_law"),
        ('"fan_law": 3.0', '"fan_law": -3', "fans.fan_law should be above 0"),
        ('"fan_law": 3.0', '"fan_law": NaN', "not a finite number"),
        ('"least_duty": 0.01', '"least_duty": [0.1]', "a list of 3"),
        ('"fans": {', '"fans": {{', "line"),
    ],
)
def test_an_edit_that_will_not_do_is_refused_by_its_place(old, new, told):
    save_hall(HALL, PATH)
    assert old in PATH.read_text()
    PATH.write_text(PATH.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=f"model.path.*{told}"):
        load_hall(PATH, HALL.site)


DOCUMENT = json.dumps(to_document(HALL))
_VALUES = st.none() | st.floats() | st.text(max_size=3) | st.integers(-2, 2)


@given(st.data(), st.recursive(_VALUES, lambda inner: st.lists(inner, max_size=3), max_leaves=4))
def test_any_value_in_any_place_is_taken_or_refused_with_a_reason(data, value):
    document = holder = json.loads(DOCUMENT)
    key = data.draw(st.sampled_from(sorted(holder)))
    while isinstance(holder[key], dict) and data.draw(st.booleans()):
        holder = holder[key]
        key = data.draw(st.sampled_from(sorted(holder)))
    holder[key] = value
    try:
        hall = from_document(document, HALL.site)
    except InputError:
        return
    assert hall.batch == ()


def test_the_examples_file_of_version_1_opens():
    hall = hall_of(load(AI_HALL))
    assert hall.peak_load_w == pytest.approx(3.7e6)
    assert warnings_for(hall, load(AI_HALL).limits) == []


def test_frontiers_model_says_when_the_hall_is_plainly_another():
    frontier = hall_of(load())
    assert warnings_for(frontier, load().limits, branch_power_w=60e3) == []
    (told,) = warnings_for(frontier, {"dp_kpa": [100, 250]}, branch_power_w=400e3)
    assert all(part in told for part in ("Frontier", "100 to 250 kPa", "load", "coldloop fit"))


def test_a_fitted_model_says_when_it_is_run_outside_what_it_saw():
    ranges = {"dp_kpa": (150.0, 200.0), "dry_bulb_k": (283.15, 303.15)}
    seen = Evidence(period=("", ""), ranges=ranges, held_out={}, branch_bias_k=np.zeros(6))
    hall = replace(HALL, origin=Origin.FITTED, evidence=seen)
    held = Setpoints(303.0, 180.0, hall.site.equal_shares, 295.0)
    assert warnings_for(hall, setpoints=held, dry_bulb_k=[284.0, 304.0]) == []
    (told,) = warnings_for(hall, setpoints=held, dry_bulb_k=[263.15, 293.15])
    assert "outdoor air -10 to 20 °C (10 to 30 °C)" in told
    (told,) = warnings_for(hall, dry_bulb_k=[263.15, 293.15], unit="F")
    assert "outdoor air 14 to 68 °F (50 to 86 °F)" in told
    assert "set limits.dp_kpa" in warnings_for(hall, {})[0]
