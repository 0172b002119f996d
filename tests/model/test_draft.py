from pathlib import Path

import pandas as pd
import pytest

from coldloop.config.load import load
from coldloop.model.trends import draft, read_trends


def drafted(columns):
    """The draft's tables, and the first row that it reads."""
    times = pd.date_range("2025-06-02", periods=3, freq="min", name="Time")
    pd.DataFrame(columns, times).to_csv(path := Path("trends.csv"))
    found = draft([path], load())
    Path("config.toml").write_text(found.toml, encoding="utf-8")
    trends = read_trends([path], load())
    return found.tables, {name: values[0].tolist() for name, values in trends.values.items()}


@pytest.mark.parametrize(
    ("load", "units"),
    [
        ("Row A load (kW)", ["A1", "A2"]),
        ("CDU-1 load (kW)", ["1a", "1b"]),
        ("CDU 3 load (kW)", ["3.1", "3.2"]),
        ("IT load (kW)", ["1", "2"]),
    ],
)
def test_units_that_share_a_load_are_one_cdu_read_from_those_that_run(load, units):
    columns = {load: 500}
    for unit, runs, return_c in zip(units, (0, 1), (46.85, 36.85), strict=True):
        columns |= {f"CDU {unit} return (°C)": return_c, f"CDU {unit} run status": runs}
    tables, row = drafted(columns)
    assert list(tables["site"]["units"].values()) == [units]
    assert (row["branch_power"], row["branch_temperature"]) == ([5e5], [pytest.approx(310)])


def test_a_group_may_stand_beside_a_single_unit_and_cdu_12_is_no_unit_of_cdu_1():
    columns = {f"CDU {cdu} load (kW)": 100 for cdu in ("1", "2")}
    returns_c = {"1a": 26.85, "1b": 36.85, "2": 46.85, "12": 56.85}
    tables, row = drafted(columns | {f"CDU {u} return (°C)": c for u, c in returns_c.items()})
    assert tables["site"]["units"] == {"1": ["1a", "1b"]}
    assert row["branch_temperature"] == pytest.approx([310, 320])


def test_racks_and_pumps_add_up_where_the_return_is_the_cdus():
    columns = {}
    for cdu in "AB":
        columns[f"CDU {cdu} return (°C)"] = 36.85
        for n in (1, 2):
            columns |= {f"CDU {cdu} rack {n} power (kW)": 40 * n, f"CDU {cdu} pump {n} (kW)": n}
    _, row = drafted(columns)
    assert (row["branch_power"], row["cdu_pump_power"]) == ([120e3] * 2, [3e3] * 2)


def test_other_equipment_is_not_taken_for_a_cdu():
    columns = {"CDU 1 T_RL": 35, "RowA (kW)": 3, "Groupe froid (kW)": 9, "CDU 1 P_IT": 100}
    tables, row = drafted(columns | {"Chiller leaving water SP (°C)": 7})
    assert tables["site"]["cdus"] == ["1"]
    assert row.keys() == {"branch_temperature", "branch_power", "chiller_power"}


def test_the_hottest_rack_counts_where_the_load_is_the_cdus():
    columns = {f"CDU {c} rack {n} return (°C)": 35.85 + n for c in "AB" for n in (1, 2)}
    _, row = drafted(columns | {f"CDU {cdu} load (kW)": 100 for cdu in "AB"})
    assert row["branch_temperature"] == pytest.approx([311, 311])


@pytest.mark.parametrize(
    ("meter", "rejection"),
    [
        ("Ventilateurs tour aéroréfrigérante (kW)", "tower"),
        ("Trockenkühler Lüfter (kW)", "dry_cooler"),
        ("Rückkühler (kW)", None),
        ("Pumps (kW)", "none"),
    ],
)
def test_the_build_is_named_only_where_the_columns_tell_it(meter, rejection):
    tables, _ = drafted({"CDU 1 return (°C)": 35, "CDU 1 load (kW)": 100, meter: 5})
    assert tables["model"].get("rejection") == rejection
