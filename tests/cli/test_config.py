from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldloop import InputError
from coldloop.config.load import load
from coldloop.config.units import conversion
from coldloop.text import seconds
from tests.support import ROOT, coldloop


def loaded(text, *overrides):
    Path("config.toml").write_text(text)
    return load(None, overrides)


def test_the_shipped_config_is_the_defaults_but_for_energy_and_is_what_init_writes():
    coldloop("init")
    assert Path("config.toml").read_text() == (ROOT / "config.toml").read_text()
    assert load().model_dump() == loaded("", "objective.kind=energy").model_dump()
    assert "Kept config.toml" in coldloop("init").stdout
    assert Path("config.toml").read_text() == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[limits]\nsupply_k = [20, 40]",
            'supply_k = [20, 40] is below freezing. Did you mean °C? Write ["20 degC", "40 degC"].',
        ),
        (
            "[objective]\ntarget_k = 30",
            'objective.target_k = 30 is below freezing. Did you mean °C? Write "30 degC".',
        ),
        ("[limits]\nbranch_trip_k = 131", 'Did you mean °F? Write "131 degF".'),
        ("[objective]\nchip_ceiling_k = 80", 'Did you mean °C? Write "80 degC".'),
        ("[limits]\nbranch_trip_k = '50 kPa'", "has the wrong unit. Write degC, degF or K."),
        ("[limits]\nbranch_trip_k = '50'", "is not a number with a unit."),
        ("[limits]\ndp_kpa = ['9**9**9 psi', 3]", "has the wrong unit."),
        ("[site]\nobserve = ['7']", "names '7', which is not one of site.cdus."),
        ("[site]\ntimezone = 'America/Chicgo'", "Did you mean America/Chicago"),
        ("[limits]\nsuply_k = 1", "limits.suply_k is not a known key. Did you mean supply_k?"),
        ("[limit]", "limit is not a known key. Did you mean limits?"),
        ("[loop]\nperiod_s = nan", "loop.period_s = nan is not a finite number."),
        ("[limits]\ndp_kpa = [25, inf]", "limits.dp_kpa[1] = inf is not a finite number."),
        ("[limits]\ndp_kpa = [38, 25]", "Write the lower bound first: [25.0, 38.0]."),
        ("[limits]\ndp_kpa = [25000, 38000]", "Did you mean Pa?"),
        ("[loop]\nperiod_s = true", "loop.period_s = True is not valid"),
        ("[site]\ncdus = 10_000_000", "should be a count from 1 to 10,000"),
        ("[site]\ncdus = ['a', 'a']", "has 'a' twice"),
        ("[plant]\nkind = 'bacnet'", "is not a kind of plant"),
        ("[controllers.baseline]\nmargin = 1", "Did you mean margin_k?"),
        ("[loop\n", "line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_its_mend(text, message):
    with pytest.raises(InputError) as caught:
        loaded(text)
    assert str(caught.value).startswith("config.toml")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("key", "text", "number"),
    [
        ("limits.branch_trip_k", "122 degF", 323.15),
        ("limits.branch_trip_k", "50°C", 323.15),
        ("limits.trip_hysteresis_k", "9 degF", 5.0),
        ("limits.supply_k", '["68 degF", 313.15]', (293.15, 313.15)),
        ("limits.dp_kpa", '["1 bar", "26 psi"]', (100.0, 179.2637)),
        ("limits.supply_slew_k_per_s", "9 degF/min", 5 / 60),
        ("limits.blind_s", "1h30m", 5400.0),
        ("objective.chip_ceiling_k", "105 C", 378.15),
        ("plugins.healthy_s", "2 minutes", 120.0),
        ("journal.max_mb", "2 GB", 2000.0),
    ],
)
def test_any_quantity_may_carry_its_unit(key, text, number):
    table, name = key.split(".")
    assert getattr(getattr(load(None, [f"{key}={text}"]), table), name) == pytest.approx(number)


def test_a_cdu_has_limits_of_its_own_and_the_pressure_slew_follows_the_range():
    settings = loaded(
        "[site]\ncdus = ['A', 'B']\n[limits]\ndp_kpa = [100, 230]\n"
        "[limits.cdu.B]\ndp_kpa = [100, 200]\nbranch_trip_k = '55 degC'"
    )
    bounds = settings.limits.of(settings.layout)
    assert bounds.dp_kpa[1].tolist() == [230, 200]
    assert bounds.branch_trip_k.tolist() == [323.15] * 3 + [328.15] * 3
    assert settings.limits.dp_slew_kpa_per_s == 2.0


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_bad_config_exits_with_status_2_and_prints_no_json(command):
    done = coldloop(command, "--set", "limits.tower_k=[20, 30]", status=2)
    assert done.stderr.startswith("--set: limits.tower_k")
    assert done.stdout == ""


def test_check_tries_the_tables_of_controllers_that_are_not_in_charge():
    sets = ["--set", "loop.controller=baseline", "--set", "plant.engine=direct", "--set"]
    assert "valid" in coldloop("check", *sets, "controllers.fixed.supply_k=300").stdout
    assert (
        'Write "28 degC"'
        in coldloop("check", *sets, "controllers.fixed.supply_k=28", status=2).stderr
    )


@given(
    st.sampled_from(["site.cdus", "site.branches", "plant.kind", "limits.supply_k", "plugins.dir"]),
    st.sampled_from(
        ["[]", "{}", "[[]]", "[{}]", "-1", "1e999", "2026-01-01", "[1, 'a']", "'\\u0000'"]
    )
    | st.text(max_size=8),
)
def test_no_value_gets_anything_but_settings_or_a_clear_error(key, value):
    try:
        assert load(None, [f"{key}={value}"]).layout.n_cdus >= 1
    except InputError as error:
        message = str(error)
        assert key.split(".")[0] in message


@pytest.mark.parametrize(
    ("branches", "counts"),
    [
        ("2", [2, 2]),
        ("['x', 'y', 'z']", [3, 3]),
        ("[1, ['p', 'q']]", [1, 2]),
        ("{b=4, a=1}", [1, 4]),
    ],
)
def test_branches_may_be_given_for_all_cdus_or_for_each(branches, counts):
    site = loaded(f"[site]\ncdus = ['a', 'b']\nbranches = {branches}").layout
    assert site.branch_counts.tolist() == counts


def test_paths_start_from_the_config_even_as_windows_saves_it(tmp_path):
    path = tmp_path / "site" / "hall.toml"
    path.parent.mkdir()
    path.write_bytes(b"\xef\xbb\xbf[workload]\r\npath = 'day.csv'\r\n")
    settings = load(path)
    assert settings.workload.path == path.parent / "day.csv"
    assert settings.plugins.dir == path.parent / "plugins.d"


def test_units_convert_or_are_refused():
    assert conversion("°F", "K", "unit").to_own(86.0) == pytest.approx(303.15)
    assert conversion("psi", "kPa", "unit").from_own(6.894757) == pytest.approx(1)
    for unit in ("kW", "9**9**9", ""):
        with pytest.raises(InputError, match="Write degC, degF or K"):
            conversion(unit, "K", "unit")


def test_durations_are_read_as_people_type_them():
    assert [seconds(t, "") for t in ("90", "1h30m", "2 H", "1.5d", "250ms")] == [
        90,
        5400,
        7200,
        129600,
        0.25,
    ]
    with pytest.raises(InputError, match="--duration '-5m' is not a duration"):
        seconds("-5m", "--duration")
