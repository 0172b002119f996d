import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w

from coldloop import InputError
from coldloop.clock import RealClock
from coldloop.config.load import load
from coldloop.config.points import locate
from coldloop.errors import PlantError
from tests.fmu.awkward import CRASH, DAWDLE, DIVERGE, HANG, REFUSE
from tests.support import ROOT, coldloop, exported, until


@pytest.fixture
def awkward(awkward_fmu):
    def config(fault=0, period_s=1, read=(), **plant):
        Path("load.csv").write_text("time,power[1],wet_bulb_c\n0,60000,20\n")
        points = {
            "read": {
                "branch_temperature": {"at": "outlet", "unit": "degC"},
                "fan_power": {"at": "clock"},
                **dict(read),
            },
            "write": {"supply": {"at": "setpoint", "unit": "degC"}},
            "workload": {"branch_power": {"at": "load", "unit": "kW"}},
        }
        return {
            "site": {"cdus": 1, "branches": 1},
            "loop": {"period_s": period_s},
            "workload": {"path": "load.csv"},
            "plant": {"kind": "fmu", "path": str(awkward_fmu), "parameters": {"fault": fault}}
            | points
            | plant,
        }

    return config


@pytest.fixture
def other(other_fmu):
    def config(*overrides):
        path = ROOT / "examples/other-plant/config.toml"
        return load(path, [f'plant.path="{other_fmu}"', *overrides])

    return config


def test_an_fmi_2_model_is_reached_through_its_map_and_units(rig, awkward):
    read = {"pump_power": {"at": ["steps", "clock"], "unit": "kW"}, "leak": {"at": "wet"}}
    rig.start(awkward(read=read, cabinets=2))
    rig.command = replace(rig.command, supply_k=np.array([298.15]))
    reading = rig.step(2)
    assert reading.branch_power_w == [30_000]
    assert reading.branch_temperature_k == pytest.approx([273.15 + 25 + 3])
    assert (reading.pump_power_w, reading.leak) == (4000, 1)
    assert np.isnan([reading.wet_bulb_k, *reading.supply_temperature_k]).all()
    rig.close()
    assert Path("terminated").exists()
    assert not Path("litter.log").exists()


def test_it_settles_first_and_a_long_period_is_divided(rig, awkward):
    config = awkward(period_s=10, step_s=4, settle_s=100, read={"pump_power": {"at": "longest"}})
    assert rig.start(config).fan_power_w == pytest.approx(100)
    reading = rig.step(3)
    assert (reading.fan_power_w, reading.pump_power_w) == pytest.approx((130, 10 / 3))


def test_infinite_and_implausible_values_are_unknown(rig, awkward):
    rig.start(awkward(DIVERGE, read={"fan_power": {"at": "clock", "plausible": [0, 2]}}))
    readings = rig.steps(4)
    assert [np.isnan(each.fan_power_w) for each in readings] == [False, False, True, True]
    assert [np.isnan(each.branch_temperature_k[0]) for each in readings] == [False] * 3 + [True]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (CRASH, "crashed: its process died of signal 11 .* run for 3 s.*solver overflow"),
        (HANG, "hung: a step took over 2 s.*raise plant.step_timeout_s"),
        (REFUSE, "failed: fmi2DoStep failed with status 2"),
    ],
)
def test_a_broken_fmu_ends_the_run_with_its_reason(rig, awkward, fault, said):
    rig.start(awkward(fault, step_timeout_s=2))
    rig.steps(3)
    with pytest.raises(PlantError, match=f"The FMU Awkward.fmu {said}"):
        rig.step()


def test_a_crash_leaves_status_1_a_message_and_every_tick_in_the_journal(rig, awkward):
    Path("config.toml").write_text(tomli_w.dumps(awkward(CRASH) | {"web": {"listen": ""}}))
    done = coldloop("run", "--fast", "--duration", "1m", status=1)
    assert "The FMU Awkward.fmu crashed" in done.stderr.splitlines()[-1]
    assert [line["tick"] for line in exported()] == [0, 1, 2, 3]


def catch_up(rig):
    """Reads the same moment again, until the model has reached it."""

    def reached():
        rig.plant.send(rig.record(rig.time_s - 1))
        reading = rig.run(rig.plant.read(rig.time_s))
        return None if reading.alarms else reading

    return until(reached)


def test_a_slow_fmu_gives_held_then_unknown_readings_and_then_catches_up(rig, awkward):
    read = {"pump_power": {"at": "clock", "max_age_s": 2}}
    rig.start(awkward(DAWDLE, read=read, step_timeout_s=120), RealClock())
    rig.step(3)
    catch_up(rig)
    late = rig.steps(6)
    assert [each.fan_power_w for each in late] == pytest.approx([3] * 5 + [np.nan], nan_ok=True)
    assert [np.isnan(each.pump_power_w) for each in late] == [False] * 2 + [True] * 4
    assert {each.alarms[0].code for each in late} == {"plant_slow"}
    Path("released").touch()
    assert catch_up(rig).fan_power_w == 9


def test_a_hang_in_real_time_ends_the_run_too(rig, awkward):
    rig.start(awkward(HANG, step_timeout_s=1), RealClock())
    with pytest.raises(PlantError, match="hung"):
        rig.steps(100)


def test_every_mistake_in_a_map_is_reported_at_once(rig, awkward):
    read = {
        "supply_temperature": {"at": "Outlett"},
        "wet_bulb": {"at": "zzz"},
        "pump_power": {"at": "clock", "unit": "degC"},
    }
    with pytest.raises(InputError) as refusal:
        rig.start(awkward(read=read, write={"supply": {"at": "outlet"}, "dp": {"at": "load"}}))
    assert str(refusal.value).splitlines() == [
        "plant.read.supply_temperature.at: Awkward.fmu has no variable 'Outlett'. "
        "Did you mean outlet?",
        "plant.read.wet_bulb.at: Awkward.fmu has no variable 'zzz'. "
        "Its variables are fault, load, setpoint, outlet, clock, longest, steps and wet.",
        "plant.read.pump_power.unit = 'degC' is not a unit of this point. Write W, kW or MW.",
        "plant.write.supply.at: 'outlet' cannot be written, as its causality is output. "
        "Name an input or a tunable parameter.",
        "plant.workload.branch_power.at: plant.write.dp.at writes 'load' too. Give each its own.",
    ]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda name, content: (name.replace("linux64", "win64"), content), "has no binary for"),
        (lambda name, xml: (name, xml.replace(b"CoSimulation", b"ModelExchange")), "co-simulation"),
        (lambda name, content: (name + ".old", content), "is not an FMU"),
    ],
)
def test_an_fmu_that_cannot_run_here_is_refused(rig, awkward, awkward_fmu, change, said):
    with zipfile.ZipFile(awkward_fmu) as source, zipfile.ZipFile("odd.fmu", "w") as target:
        for name in source.namelist():
            target.writestr(*change(name, source.read(name)))
    with pytest.raises(InputError, match=f"plant.path: .*odd.fmu .*{said}"):
        rig.start(awkward(path="odd.fmu"))


def test_a_missing_file_is_refused(rig, awkward):
    with pytest.raises(InputError, match=r"none\.fmu: No such file"):
        rig.start(awkward(path="none.fmu"))


def test_an_fmi_3_model_with_arrays_follows_each_setpoint(rig, other):
    Path("load.csv").write_text("time,power[1],power[2],power[3],twb\n0,1e5,1e5,1e5,15\n")
    first = rig.start(other("loop.period_s=60", f'workload.path="{Path.cwd()}/load.csv"'))
    assert first.supply_temperature_k == pytest.approx([301.15] * 3, abs=0.05)
    assert first.tower_temperature_k == pytest.approx(288.15 + 5.556, abs=0.05)
    assert 1000 < first.fan_power_w <= 30_000
    assert first.leak == 0
    valves = np.array([1, 1, 1, 1, 1, 0.5, 1, 1, 1]) / 3
    rig.command = replace(rig.command, supply_k=np.array([298, 301.15, 301.15]), valves=valves)
    later = rig.step(120)
    assert later.supply_temperature_k == pytest.approx([298, 301.15, 301.15], abs=0.05)
    assert later.branch_temperature_k.argmax() == 5
    rig.command = replace(rig.command, dp_kpa=np.full(3, 38.0))
    assert rig.step(10).pump_power_w > later.pump_power_w + 2000


def test_without_a_unit_in_the_map_the_fmus_own_is_used(rig, other):
    first = rig.start(other('plant.read.tower_temperature={at="air.wetBulb"}'))
    assert first.tower_temperature_k == pytest.approx(first.wet_bulb_k)


def test_array_elements_that_the_map_leaves_out_keep_their_start_values(rig, other):
    third = 'plant.read.tower_temperature.at="cdu.supplySet[ 3 ]"'
    assert rig.start(other("site.cdus=2", third)).tower_temperature_k == pytest.approx(300.9278)


def test_an_fmi_3_model_may_ask_to_stop(rig, other):
    rig.start(other("workload.scale=3", 'plant.parameters={"cdu.fouling"=6}', "loop.period_s=60"))
    with pytest.raises(PlantError, match="asked for the simulation to end"):
        rig.step(30)


def test_the_frontier_map_fits_its_site_and_stays_well_below_40_c():
    settings = load(ROOT / "examples/frontier-fmu.toml")
    points = settings.plant.read.mapped() | settings.plant.write.mapped()
    counts = {name: len(locate(p.at, name, settings.layout, name)) for name, p in points.items()}
    assert (counts["valve"], counts["fan_power"], counts["pump_power"]) == (15, 2, 7)
    assert settings.limits.supply_k[1] <= 273.15 + 35
