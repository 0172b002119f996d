import re
import subprocess
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest

from coldloop import ZERO_C_K, InputError
from coldloop.config.load import load
from coldloop.errors import PlantError
from coldloop.model.workload import open_workload
from tests.support import ROOT, data, program


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("sized"), Path(__file__).with_name("sized.c")
    library, headers = folder / "Sized.so", Path(fmpy.__file__).parent / "c-code"
    # FMI wants every function exported, even those that a model does not support.
    names = re.findall(r"(?m)^FMI3_Export \w+ +(\w+);", (headers / "fmi3Functions.h").read_text())
    rest = [f"int {name}(void) {{ return 3; }}" for name in names if name not in source.read_text()]
    (folder / "rest.c").write_text("\n".join(rest))
    build = [program("cc"), "-shared", "-fPIC", f"-I{headers}", source, folder / "rest.c"]
    build += ["-o", library]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(path := folder / "sized.fmu", "w") as archive:
        archive.write(source.with_suffix(".xml"), "modelDescription.xml")
        archive.write(library, f"binaries/{fmpy.platform_tuple}/Sized{fmpy.sharedLibraryExtension}")

    def config(parameters, cdus=2, read=(), site=(), **plant):
        outlet = {"at": "outlet[{cdu}]", "unit": "degC"}
        return {
            "site": {"cdus": cdus, "branches": 1, **dict(site)},
            "loop": {"period_s": 60},
            "plant": {
                "kind": "fmu",
                "path": str(path),
                "parameters": parameters,
                "read": {"branch_temperature": outlet, **dict(read)},
                "write": {"supply": {"at": "setpoint[{cdu}]", "unit": "degC"}},
                **plant,
            },
        }

    return config


def test_a_structural_parameter_is_set_first_and_gives_arrays_their_size(rig, sized):
    assert rig.start(sized({"size": 5}, cdus=5)).branch_temperature_k == pytest.approx([301.15] * 5)
    with pytest.raises(InputError, match=r"no variable 'outlet\[2\]'"):
        rig.start(sized({"size": 1}))
    with pytest.raises(InputError, match="gives 'setpoint' the size"):
        rig.start(sized({"size": 1e12}))


def test_an_element_that_was_given_as_a_parameter_stays_while_others_are_written(rig, sized):
    read = {"tower_temperature": {"at": "setpoint[3]", "unit": "degC"}}
    rig.start(sized({"size": 3, "setpoint[3]": 17.5}, read=read))
    assert rig.step(2).tower_temperature_k == pytest.approx(ZERO_C_K + 17.5)


@pytest.mark.parametrize(
    ("needs", "keys", "said", "steps_s"),
    [
        ({"needsStop": 1}, {}, "plant.stop_s = 31536000", 60),
        ({"onlyStep": 600}, {}, "plant.fixed_step_s = 600", 600),
        ({"onlyStep": 900, "needsStop": 1}, {"step_s": 900}, "and plant.fixed_step_s = 900", 900),
        ({"onlyStep": 20, "needsStop": 1}, {"fixed_step_s": 20, "stop_s": "2 d"}, None, 20),
    ],
)
def test_an_fmu_that_needs_a_stop_time_or_a_fixed_step_runs(rig, sized, needs, keys, said, steps_s):
    rig.start(sized(needs, **keys))
    clock_s = [600 * (each.branch_temperature_k[0] - 301.15) for each in rig.steps(20)]
    assert clock_s == pytest.approx(np.ceil(60 * np.arange(1, 21) / steps_s) * steps_s)
    assert (said in rig.events[-1][1]) if said else not rig.events


def test_an_fmu_that_no_step_suits_fails_with_its_first_refusal(rig, sized):
    rig.start(sized({"onlyStep": 7}))
    with pytest.raises(PlantError, match=r"fmi3DoStep failed.*plant\.fixed_step_s"):
        rig.step()


def test_a_unit_that_does_not_run_is_left_out_of_its_cdus_readings(rig, sized):
    values = {"setpoint[2]": 30, "setpoint[3]": 34, "setpoint[4]": 90, "setpoint[5]": 1}
    read = {
        "supply_temperature": {"at": "setpoint[{unit}]", "unit": "degC"},
        "flow": {"at": "setpoint[{unit}]", "unit": "L/s", "scale": 0.5},
        "running": {"at": ["setpoint[5]", "setpoint[2]", "setpoint[6]"]},
        "leak": {"at": "setpoint[6]", "scope": "cdu"},
    }
    site = {"units": {"1": ["2", "3", "4"]}}
    first = rig.start(sized({"size": 6, **values}, cdus=1, read=read, site=site))
    assert first.supply_temperature_k == pytest.approx([ZERO_C_K + 32])
    assert (list(first.flow_l_per_s), list(first.running)) == ([32], [1, 1, 0])
    assert list(first.cdu_leak) == [0]


def test_the_frontier_map_gives_the_papers_day_the_load_and_weather_of_its_logged_runs():
    day = data("frontier/input_04-07-24.csv")
    settings = load(ROOT / "examples/frontier-fmu.toml", [f'workload.path="{day}"'])
    logged = np.loadtxt(data("frontier/workload_even.csv"), delimiter=",", skiprows=1)[::97]
    workload = open_workload(settings.workload, settings.layout, settings.plant.cabinets)
    power_w, wet_bulb_k = workload.sample(logged[:, 0])
    assert power_w == pytest.approx(logged[:, 1:-1], rel=1e-3)
    assert wet_bulb_k - ZERO_C_K == pytest.approx(logged[:, -1], abs=0.01)
