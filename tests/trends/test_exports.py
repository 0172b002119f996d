"""One hall's two days, exported in the ways that sites do it."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coldloop import ZERO_C_K, InputError
from coldloop.config.load import load
from coldloop.model.trends import draft, read_trends
from tests.support import data

CONFIG = """
site = { cdus = ["A", "B"], branches = 1, timezone = "Europe/Berlin" }
[trends.read]
branch_temperature = { at = "CDU {cdu} return", unit = "degC" }
branch_power = { at = "CDU {cdu} load", unit = "kW" }
dry_bulb = { at = "Outdoor air", unit = "degC" }
[trends.setpoints]
tower = { at = "Water SP", unit = "degC" }
"""
# The clocks go back in the first night.
TIMES = pd.date_range("2025-10-25 20:00", periods=600, freq="min", tz="Europe/Berlin")
ROWS = np.arange(len(TIMES))


def hall():
    noise = np.random.default_rng(0).normal(0, 0.2, (5, len(ROWS)))
    load_kw = 1200 + 400 * np.sign(np.sin(ROWS / 25)) + 10 * noise[0]
    columns = {
        "CDU A return": 30 + load_kw / 150 + noise[1],
        "CDU B return": 31 + load_kw / 200 + noise[2],
        "CDU A load": load_kw,
        "CDU B load": load_kw / 2 + noise[3],
        "Outdoor air": 8 + ROWS / 100 + noise[4],
        "Water SP": np.where(ROWS < 400, 22.0, 23.5),
    }
    return pd.DataFrame(columns, pd.Index(TIMES.tz_localize(None), name="Time")).round(1)


def long(frame):
    return frame.rename_axis(columns="Point").stack().dropna().rename("Value").reset_index()


def read(*files, config=CONFIG):
    paths = [Path(f"export-{n}.csv") for n in range(len(files))]
    for path, content in zip(paths, files, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    Path("config.toml").write_text(config, encoding="utf-8")
    return read_trends(paths, load())


def on_change(frame):
    return frame.where(frame != frame.shift())


FORMS = {
    "clean": lambda f: [f.to_csv()],
    "German": lambda f: [
        (
            "Trendbericht Halle Süd\n\n"
            + f.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
        ).encode("cp1252")
    ],
    "American": lambda f: [f.to_csv(date_format="%m/%d/%Y %I:%M:%S %p").encode("utf-8-sig")],
    "UTF-16 with tabs": lambda f: [f.to_csv(sep="\t").encode("utf-16")],
    "newest first": lambda f: [f[::-1].to_csv()],
    "with offsets": lambda f: [f.set_axis(TIMES.rename("Time")).to_csv()],
    "nanoseconds": lambda f: [f.set_axis(pd.Index(TIMES.as_unit("ns").asi8, name="ts")).to_csv()],
    "long": lambda f: [long(f).to_csv(index=False)],
    "long, point by point": lambda f: [
        long(f).sort_values("Point", kind="stable").to_csv(index=False)
    ],
    "long, on change": lambda f: [long(on_change(f)).to_csv(index=False)],
    "wide, on change": lambda f: [on_change(f).to_csv()],
    "files by column": lambda f: [f.iloc[:, :3].to_csv(), f.iloc[:, 3:].to_csv(sep=";")],
    "files that overlap, out of order": lambda f: [f[100:].to_csv(), f[:120].to_csv()],
    "units in the cells": lambda f: [
        f.assign(**{"CDU A load": f["CDU A load"].map("{} kW".format)}).to_csv()
    ],
    "other case and spacing": lambda f: [f.rename(columns=lambda n: f" {n.upper()} ").to_csv()],
}


@pytest.mark.parametrize("form", FORMS)
def test_an_export_in_any_form_reads_like_a_clean_one(form):
    frame = hall()
    trends = read(*FORMS[form](frame))
    assert (trends.start, trends.step_s, len(trends)) == (TIMES[0].timestamp(), 60, len(TIMES))
    assert trends["branch_temperature"] - ZERO_C_K == pytest.approx(
        frame.iloc[:, :2].to_numpy(), abs=1e-3
    )
    assert trends["branch_power"] / 1e3 == pytest.approx(frame.iloc[:, 2:4].to_numpy(), abs=1e-3)
    assert trends["tower"] - ZERO_C_K == pytest.approx(frame["Water SP"].to_numpy(), abs=1e-3)
    assert (trends.site.actuators, trends.notes) == ({"tower"}, ())


@pytest.mark.parametrize("first", ["2025-06-02", "2025-06-12", "2025-06-30"])
@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%m.%d.%Y %H:%M"])
def test_files_of_a_day_each_settle_together_whether_the_day_is_first(first, spelling):
    frame = hall().set_axis(pd.date_range(first, periods=len(ROWS), freq="5min", name="Time"))
    trends = read(*(day.to_csv(date_format=spelling) for _, day in frame.resample("D")))
    clean = read(frame.to_csv())
    assert (trends.start, len(trends), trends.notes) == (clean.start, len(clean), ())
    assert trends["branch_power"] == pytest.approx(clean["branch_power"])


def test_one_day_that_reads_either_way_is_told_with_its_mend():
    frame = hall().set_axis(pd.date_range("2025-06-02", periods=len(ROWS), freq="min", name="Time"))
    text = frame.to_csv(date_format="%d/%m/%Y %H:%M")
    assert read(text, text).notes == (
        "The dates were read as 6 February. If they mean 2 June, set trends.day_first = true.",
    )
    told = read(
        text, config=CONFIG.replace("[trends.read]", "[trends]\nday_first = true\n[trends.read]")
    )
    assert (told.start, told.notes) == (read(frame.to_csv()).start, ())


def test_a_slower_point_holds_between_its_samples():
    frame = hall()
    trends = read(frame.drop(columns="Outdoor air").to_csv(), frame[["Outdoor air"]][::15].to_csv())
    assert trends.step_s == 60
    assert trends["dry_bulb"] - ZERO_C_K == pytest.approx(
        frame["Outdoor air"][::15].repeat(15).to_numpy(), abs=1e-3
    )


def test_what_failed_sensors_wrote_is_left_out_and_told():
    frame = hall().astype(object)
    frame.iloc[10, 0], frame.iloc[20, 0], frame.iloc[30, 2] = "???", 0, 0
    frame.iloc[40, 1], frame.iloc[50, 3] = -999, -0.003
    frame.iloc[450:550, 1] = 35.5
    trends = read(frame[(ROWS < 100) | (ROWS >= 160)].to_csv())
    outage = set(range(100, 160))
    unknown = [set(np.flatnonzero(np.isnan(column))) for column in trends["branch_temperature"].T]
    assert unknown == [outage | {10, 20}, outage | {40, *range(451, 550)}]
    assert set(np.flatnonzero(np.isnan(trends["branch_power"][:, 0]))) == outage | {30}
    assert trends["branch_power"][50, 1] == 0
    told = "\n".join(trends.notes)
    for said in (
        "junk.* CDU A return",
        "false zeros",
        "implausible",
        "B return was stuck",
        "1.0 h",
    ):
        assert re.search(said, told)


def test_a_load_that_really_stops_is_no_false_zero():
    frame = hall()
    frame.iloc[200:300, 2] = 0
    assert (read(frame.to_csv())["branch_power"][200:300, 0] == 0).all()


def test_a_value_that_the_bms_marked_bad_is_left_out():
    rows = long(hall()).assign(Status="ok")
    rows.loc[6, "Status"] = "{fault}"
    assert np.flatnonzero(
        np.isnan(read(rows.to_csv(index=False))["branch_temperature"])
    ).tolist() == [2]


def test_a_groups_readings_come_from_the_units_that_run():
    lead = ROWS < 300
    frame = hall().assign(
        **{
            "A1 run": np.where(lead, "On", "Off"),
            "A2 run": np.where(lead, "Off", "On"),
            "B run": "On",
        },
        **{
            "A1 supply": np.where(lead, 30.0, 21.0),
            "A2 supply": np.where(lead, 21.0, 31.0),
            "B supply": 29.0,
        },
    )
    config = CONFIG.replace("branches = 1", 'branches = 1, units = { A = ["A1", "A2"] }').replace(
        "[trends.read]",
        '[trends.read]\nrunning.at = "{unit} run"\n'
        'supply_temperature = { at = "{unit} supply", unit = "degC" }',
    )
    supply_c = read(frame.to_csv(), config=config)["supply_temperature"] - ZERO_C_K
    assert supply_c[:, 0] == pytest.approx(np.where(lead, 30, 31))


def test_a_wet_bulb_comes_from_humidity():
    entry = 'wet_bulb = { at = "Air", unit = "degC", humidity.at = "RH" }'
    config = CONFIG.replace("[trends.read]", f"[trends.read]\n{entry}")
    trends = read(hall().assign(Air=30, RH=50).to_csv(), config=config)
    assert trends["wet_bulb"] - ZERO_C_K == pytest.approx(22.0, abs=0.1)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("{cdu} load", "{cdu} loads", "no file has 'CDU A loads'. Did you mean CDU A load"),
        ('return", unit = "degC"', 'return"', "cannot be a branch temperature in K"),
        ('"kW"', '"psi"', "trends.read.branch_power.unit"),
        ("[trends.read]", '[trends]\ntime = "When"\n[trends.read]', "no column 'When'"),
    ],
)
def test_a_map_that_does_not_fit_is_refused_with_its_mend(old, new, said):
    with pytest.raises(InputError, match=said):
        read(hall().to_csv(), config=CONFIG.replace(old, new))


def test_with_no_map_the_refusal_holds_a_draft_that_works():
    names = {
        "CDU A return": "CDU 1 Rücklauf [°C]",
        "CDU B return": "CDU 2 Rücklauf [°C]",
        "CDU A load": "CDU 1 IT-Leistung [kW]",
        "CDU B load": "CDU 2 IT-Leistung [kW]",
        "Outdoor air": "Außentemperatur [°C]",
        "Water SP": "Kühlwasser Sollwert [°C]",
    }
    content = hall().rename(columns=names).assign(Türkontakt=1).to_csv(sep=";", decimal=",")
    with pytest.raises(InputError, match="draft") as refusal:
        read(content, config="")
    drafted = str(refusal.value).partition("\n\n")[2]
    assert "#   Türkontakt" in drafted
    trends = read(
        content, config=drafted.replace('# timezone = "America/Chicago"', 'timezone = "CET"')
    )
    expected = read(hall().to_csv())
    assert trends.values.keys() == expected.values.keys()
    assert all(np.array_equal(trends[name], expected[name]) for name in expected.values)


def test_the_simulated_halls_export_is_mapped_whole_and_its_faults_are_found():
    path = data("hall/trends.csv")
    Path("config.toml").write_text(text := draft([path], load()).toml, encoding="utf-8")
    trends = read_trends([path], load())
    assert ("Not mapped" not in text, len(trends), len(trends.values)) == (True, 14 * 1440, 17)
    assert sum("stuck" in note for note in trends.notes) == 1
    assert np.nanmin(trends["branch_temperature"]) > ZERO_C_K + 25
    assert np.isnan(trends["branch_power"]).mean() < 0.011


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["clean", "long"]),
    st.integers(0, 600),
    st.text('0129,;.:"\n\r -+e#/Tz', max_size=5),
    st.integers(0, 4),
)
def test_any_damage_gives_trends_or_an_input_error(form, start, noise, cut):
    (content,) = FORMS[form](hall()[:20])
    with contextlib.suppress(InputError):
        assert not np.isinf(
            read(content[:start] + noise + content[start + cut :])["branch_power"]
        ).any()
