import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fmpy.validation import validate_fmu

from coldloop import InputError, Setpoints
from coldloop.errors import PlantError
from coldloop.twin import Parameters, Twin
from coldloop.twin.workload import open_workload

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
    code = "import coldloop.twin.fmu as fmu; fmu.twin_fmu(fmu.Site.uniform())"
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
        ({"workload": {"path": "none.csv"}}, "none.csv: No such file"),
    ],
)
def test_bad_input_is_refused_and_not_taken_for_a_broken_fmu(rig, config, said):
    with pytest.raises(InputError, match=said):
        rig.start(config)
    assert not rig.events
