import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fmpy.validation import validate_fmu

from coldloop import InputError, Setpoints, parse_table
from coldloop.config.load import load
from coldloop.config.settings import Settings
from coldloop.errors import PlantError
from coldloop.model import Parameters, Twin, hall_of
from coldloop.model.workload import open_workload
from coldloop.points import SENSORS
from tests.support import ROOT

AI_HALL = ROOT / "examples/ai-hall.toml"
FIELDS = "branch_temperature_k supply_temperature_k tower_temperature_k fan_power_w pump_power_w"


@pytest.mark.parametrize("engine", ["fmu", "direct"])
def test_both_engines_agree_with_the_model_itself(rig, engine):
    mismatch = {"exchanger": 0.8, "lags": 1.2}
    reading = rig.start(
        {
            "site": {"cdus": 3, "branches": [1, 4, 2]},
            "loop": {"period_s": 5},
            "plant": {"engine": engine, "mismatch": mismatch},
        }
    )
    site, random = rig.settings.layout, np.random.default_rng(0)
    workload = open_workload(rig.settings.workload, site)
    twin = Twin(site, Parameters().scaled(mismatch))
    twin.settle(Setpoints.resting(site, workload.at(0)[1]), *workload.at(0))
    for time_s in range(0, 300, 5):
        for name in FIELDS.split():
            assert getattr(reading, name) == pytest.approx(getattr(twin.outputs(), name), rel=1e-12)
        assert reading.branch_power_w == pytest.approx(workload.at(time_s)[0])
        assert reading.wet_bulb_k == workload.at(time_s)[1]
        assert (reading.in_force is None) == (time_s > 0)
        rig.command = Setpoints(
            random.uniform(294, 310, 3),
            random.uniform(25, 38, 3),
            site.shares(random.uniform(1, 2, 7)),
            np.array(random.uniform(296, 305)),
        )
        twin.step(rig.command, *workload.at(time_s), 5)
        reading = rig.step()


def test_a_cold_start_is_settled_within_the_limits(rig):
    Path("cold.csv").write_text("time,power[1],wet_bulb_c\n0,500000,2\n")
    first = rig.start({"site": {"cdus": 1}, "workload": {"path": "cold.csv"}})
    assert first.in_force.tower_k == 293.15
    assert rig.step(200).branch_temperature_k == pytest.approx(first.branch_temperature_k, abs=0.01)


def test_noise_and_delay_act_on_the_sensors_alone(rig):
    def temperatures(**plant):
        rig.start({"loop": {"period_s": 10}, "plant": {"engine": "direct", **plant}})
        return np.array([reading.branch_temperature_k for reading in rig.steps(60)])

    error_k = temperatures(noise_k=0.2, delay_s=30)[3:] - temperatures()[:-3]
    assert error_k.std() == pytest.approx(0.2, rel=0.1)
    assert abs(error_k.mean()) < 0.03


def test_a_thousand_cdus_each_get_their_own_setpoint(rig):
    first = rig.start({"site": {"cdus": 1000}, "plant": {"engine": "fmu"}})
    rig.command = replace(rig.command, supply_k=np.where(np.arange(1000) == 876, 310, 301.15))
    rise_k = rig.step(200).supply_temperature_k - first.supply_temperature_k
    assert rise_k.argmax() == 876


def test_racing_builds_leave_one_valid_fmu_which_is_reused_until_damaged(rig):
    code = "from coldloop import Site, model; from coldloop_plugins.fmu.twin_fmu import twin_fmu"
    code += "; twin_fmu(model.frontier(Site.uniform()))"
    builds = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [build.wait() for build in builds] == [0, 0, 0]
    (path,) = Path("cache").iterdir()
    assert validate_fmu(str(path)) == []
    built = path.read_bytes()
    rig.start({"plant": {"engine": "fmu"}})
    assert path.read_bytes() == built
    path.write_bytes(built[:5000])
    assert np.isfinite(rig.start({"plant": {"engine": "fmu"}}).fan_power_w)


def test_without_its_fmu_the_twin_is_stepped_directly_and_says_so(rig):
    Path("cache").write_text("a file, where the folder should be")
    assert np.isfinite(rig.start({}).branch_temperature_k).all()
    ((_, text, facts),) = rig.events
    assert facts == {"engine": "direct"}
    assert "cache" in text
    with pytest.raises(PlantError, match="The twin failed"):
        rig.start({"plant": {"engine": "fmu"}})


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"plant": {"mismatch": {"towr": 0.8}}}, "no parameter 'towr'"),
        ({"model": {"path": "none.json"}}, "cannot read .*none.json.*coldloop fit"),
        ({"plant": {"points": ["branch_temperature", "flw"]}}, "Did you mean flow"),
        ({"workload": {"path": "none.csv"}}, "none.csv: No such file"),
    ],
)
def test_bad_input_is_refused_and_not_taken_for_a_broken_fmu(rig, config, said):
    with pytest.raises(InputError, match=said):
        rig.start(config)
    assert not rig.events


@pytest.mark.parametrize("engine", ["fmu", "direct"])
def test_the_twin_runs_the_sites_own_model_and_reports_its_every_point(rig, engine):
    own_limit = "limits.cdu.B.dp_kpa=[100, 150]"
    sets = [f'plant.engine="{engine}"', "plant.mismatch.fans=1.5", "loop.period_s=30", own_limit]
    rig.start(load(AI_HALL, sets))
    assert list(rig.command.dp_kpa) == [180, 150, 180, 180]
    hall = hall_of(rig.settings)
    workload = open_workload(rig.settings.workload, hall.site, hall=hall)
    twin = Twin(hall.site, hall.scaled({"fans": 1.5}))
    twin.settle(rig.command, *workload.at(0), dry_bulb_k=workload.dry_bulb_k(0))
    rig.command = replace(rig.command, tower_k=np.array(285.15))
    for time_s in range(0, 600, 15):
        twin.step(rig.command, *workload.at(time_s), 15, dry_bulb_k=workload.dry_bulb_k(time_s))
    reading, expected = rig.steps(20)[-1], twin.outputs()
    assert len(expected.by_point(hall.site)) == 11
    for name, values in expected.by_point().items():
        assert getattr(reading, SENSORS[name].field) == pytest.approx(values, rel=1e-9)
    assert reading.chiller_power_w > 0
    assert reading.cooling_power_w(hall.site) == pytest.approx(expected.cooling_power_w)
    assert reading.dry_bulb_k == workload.dry_bulb_k(600)


def test_a_real_plants_twin_has_only_its_points_and_its_spare_unit(rig):
    read = {name: "{cdu}/" + name for name in ("branch_temperature", "flow")}
    read |= {"pump_power": "pumps", "running": "{unit}/on", "dry_bulb": "air", "leak": "leak"}
    config = {
        "site": {"cdus": ["A", "B"], "branches": 1, "units": {"A": ["A1", "A2", "A3"]}},
        "model": {"rejection": "dry_cooler", "rated_w": "1.35 MW"},
        "limits": {"dp_kpa": [100, 250]},
        "plant": {"kind": "mqtt", "read": read, "write": {"supply": "{cdu}/set"}},
    }
    first = rig.start(parse_table(Settings, config).simulated())
    site = rig.settings.layout
    assert (site.sensors, site.actuators) == (read.keys() - {"leak"}, {"supply"})
    assert list(first.running) == [1, 1, 0, 1]
    assert np.isnan([*first.branch_power_w, first.fan_power_w, first.wet_bulb_k]).all()
    rig.command = replace(rig.command, dp_kpa=np.full(2, 100.0))
    assert rig.step(120).flow_l_per_s == pytest.approx(first.flow_l_per_s)


def test_a_cdu_whose_command_is_not_sent_keeps_its_setpoints(rig):
    rig.start(load(AI_HALL, ['plant.engine="direct"', "loop.period_s=60"]))
    rig.command = replace(rig.command, dp_kpa=np.full(4, 120.0))
    rig.sent = np.array([True, False, True, True])
    assert rig.step(10).pressure_kpa == pytest.approx([120, 180, 120, 120], abs=0.1)
