import contextlib
import tracemalloc
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coldloop import InputError, Site
from coldloop.config.workload import WorkloadSettings
from coldloop.model.workload import open_workload, recorded
from tests.support import data

SITE = Site.uniform(1, 2)
HEADER = "time_s,cdu1_branch1_w,cdu1_branch2_w,wet_bulb_c\n"
CLEAN = HEADER + "0,67559,1250.5,20\n15,2000,0,22.5\n"


def read(content, site=SITE, **options):
    Path("load.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_workload(WorkloadSettings(path="load.csv"), site, **options)


def timed(first, second, name="timestamp"):
    return (
        CLEAN.replace("time_s", name)
        .replace("\n0,", f"\n{first},")
        .replace("\n15,", f"\n{second},")
    )


FORMS = {
    "clean": CLEAN,
    "byte order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.replace("wet_bulb_c", "Wet bulb (°C)").encode("cp1252"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "German grouping": HEADER.replace(",", ";") + "0;67.559;1.250,5;20\n15;2.000;0;22,5\n",
    "English grouping": HEADER + '0,"67,559","1,250.5",20\n15,"2,000",0,22.5\n',
    "French grouping": HEADER.replace(",", ";") + "0;67\u202f559;1 250,5;20\n15;2 000;0;22,5\n",
    "title, gaps and remarks": f"Hall 2, time series\n\n{CLEAN},,,\n# a, b\nExported today\n",
    "joined files": f"{HEADER}0,67559,1250.5,20\n{CLEAN}",
    "newest first": HEADER + "15,2000,0,22.5\n0,67559,1250.5,20\n",
    "other order, names and units": "Note,Wet Bulb [degF],CDU01 Branch 2 (kW),CDU01-Branch-1 (MW),"
    "Time (min)\nx,68,1.2505,0.067559,1\ny,72.5,0,0.002,1.25\n",
    "a row of units": "time,cdu1_branch1,cdu1_branch2_w,wetbulb\ns,kW,W,°F\n"
    "0,67.559,1250.5,68\n15,2,0,72.5\n",
    "kelvin": CLEAN.replace("_c\n", "\n").replace(",20\n", ",293.15\n").replace("22.5", "295.65"),
    "counted from 0": CLEAN.replace("cdu1", "cdu0").replace("h1", "h0").replace("h2", "h1"),
    "ISO across a clock change": timed("2024-03-31T01:59:50+01:00", "2024-03-31T03:00:05+02:00"),
    "month first": timed("4/7/2024 11:59:50 PM", "4/8/2024 12:00:05 AM"),
    "day first": timed("07.04.2024 23:59:50", "08.04.2024 00:00:05"),
    "times of day": timed("23:59:50", "0:00:05"),
    "date and time apart": timed("2024-04-07,23:59:50", "2024-04-08,00:00:05", "Date,Time"),
    "Unix milliseconds": timed(1712448000000, 1712448015000),
    "Unix nanoseconds": timed(1712448000 * 10**9, 1712448015 * 10**9),
    "zones by name": timed("02-Nov-25 1:59:50 AM EDT", "02-Nov-25 1:00:05 AM EST"),
    "a zone that nobody knows": timed("2024-04-07 13:00:00 WIB", "2024-04-07 13:00:15 WIB"),
    "no year": timed("Apr 7 23:59:50", "Apr 8 00:00:05"),
    "days of the week": timed("Mon,23:59:50", "Tue,00:00:05", "Day,Time"),
    "a thread's number": timed("7,0", "7,15", "tid,time_s"),
    "racks beside branches": timed("5,0", "5,15", "cdu1_rack_7,time_s"),
    "units in the cells": HEADER + "0,67.559 kW,1250.5 W,20.0 °C\n15,2 kW,0 W,72.5 °F\n",
    "racks": CLEAN.replace("cdu1_branch", "CDU-A1 Rack ").replace("_w", " Power (W)"),
    "an idle meter below zero": CLEAN.replace(",0,", ",-3,"),
    "a broken dry bulb": HEADER.replace("\n", ",OAT\n")
    + "0,67559,1250.5,20,?\n15,2000,0,22.5,99\n",
    "spreadsheet days": timed(45389.5, 45389.5 + 15 / 86_400),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form):
    workload = read(FORMS[form])
    power_w, wet_bulb_k = workload.sample([0, 15])
    assert power_w == pytest.approx(np.array([[67_559, 1250.5], [2000, 0]]))
    assert wet_bulb_k == pytest.approx([293.15, 295.65])
    assert workload.duration_s == 30


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "no header"),
        (HEADER, "no rows"),
        (b"PK\x03\x04\0\0\x81\x8d", "not a text file"),
        (CLEAN.replace("wet_bulb_c", "humidity"), "no wet-bulb column"),
        (CLEAN.replace("time_s", "row"), "no time column"),
        (CLEAN.replace("cdu1_branch2_w", "note"), "lacks cdu1_branch2_w"),
        (CLEAN.replace("branch2_w", "branch1_kw"), "name the same thing"),
        (CLEAN.replace("2000", "nan"), "line 3: cdu1_branch1_w = 'nan' is not a number"),
        (CLEAN.replace("2000", ""), "line 3: cdu1_branch1_w = '' is not a number"),
        (CLEAN.replace("2000", "-5000"), "line 3: cdu1_branch1_w = '-5000' is not a heat load"),
        (CLEAN.replace("22.5", "72.5"), "line 3: wet_bulb_c = '72.5' .* wet_bulb_f"),
        (CLEAN.replace("22.5", "22,5"), "line 3 has 5 cells"),
        (CLEAN.replace("1250.5", '"1250,5"'), "line 2: .* decimal mark"),
        (HEADER + '0,"67,559",0,20\n', "may or may not be in thousands"),
        (timed(0, 0), "line 3: .* also the time of line 2"),
        (timed("#REF!", 15), "line 2: .* not a time"),
        (timed("0 s", "15 s"), "line 2: .* not a time"),
        (CLEAN.replace("2000", "\x1b[31mred"), "= 'red' is not a number"),
    ],
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_place(content, said):
    with pytest.raises(InputError, match=f"load.csv.*{said}"):
        read(content)


def test_a_missing_or_huge_file_is_refused(monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        open_workload(WorkloadSettings(path="none.csv"), SITE)
    monkeypatch.setattr(recorded, "MAX_BYTES", 20)
    with pytest.raises(InputError, match="is over"):
        read(CLEAN)


def test_a_row_holds_until_the_next_and_the_file_repeats():
    workload = read(CLEAN)
    assert [workload.at(t)[0][0] for t in (14.9, 15, 29, 30)] == [67_559, 2000, 2000, 67_559]


def test_a_cdu_column_is_split_over_its_branches_and_cabinets():
    content = "time,power[2],power[1],power[10],wet_bulb_c\n0,1800,900,5,20\n"
    site = Site(("east", "west"), (("a",), ("a", "b")))
    assert read(content, site).at(0)[0].tolist() == [300, 300, 300]
    assert read(content, site, cabinets=1).at(0)[0].tolist() == [900, 900, 900]
    with pytest.raises(InputError, match=r"3 CDU\(s\), and lacks power\[3\] and power\[4\]"):
        read(content, Site.uniform(4))


def test_columns_are_matched_to_the_sites_own_names():
    content = "t,cdu_west_branch_a_kw,cdu_East_branch_a_kw,twb\n0,1,2,20\n"
    assert read(content, Site(("East", "west"), (("a",),) * 2)).at(0)[0].tolist() == [2e3, 1e3]


def test_a_branch_that_the_site_lacks_is_not_dropped_in_silence():
    with pytest.raises(InputError, match="2 branches for CDU 1, but the site has 1"):
        read(CLEAN, Site.uniform(1, 1))


def test_the_frontier_day_at_six_tenths_is_the_even_workload():
    day = WorkloadSettings(
        path=data("frontier/input_04-07-24.csv"), scale=0.6, wet_bulb_offset_k=15
    )
    even = WorkloadSettings(path=data("frontier/workload_even.csv"))
    times_s = np.arange(0, 86_400, 60)
    ours, theirs = (open_workload(each, Site.uniform()).sample(times_s) for each in (day, even))
    assert np.abs(ours[0] - theirs[0]).max() < 1
    assert np.abs(ours[1] - theirs[1]).max() < 0.001


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([f for f in FORMS.values() if isinstance(f, str)]), st.data())
def test_any_damage_gives_finite_values_or_an_input_error(content, drawn):
    start = drawn.draw(st.integers(0, len(content)))
    noise = drawn.draw(st.text('0123456789,;.:"\n\r -+e#/Tz', max_size=5))
    with contextlib.suppress(InputError):
        workload = read(content[:start] + noise + content[start + drawn.draw(st.integers(0, 4)) :])
        assert all(np.isfinite(part).all() for part in workload.sample([0, 20, 1e6]))


@pytest.mark.parametrize("zone", ["America/New_York", "UTC"])
def test_the_hour_that_comes_twice_gives_true_elapsed_time_though_seconds_drift(zone):
    clocks = ["00:30:00", "01:00:01", "01:30:02", "01:00:03", "01:30:04", "02:00:05"]
    rows = [f"2025-11-02 {clock},{n},0,20\n" for n, clock in enumerate(clocks)]
    workload = read(HEADER.replace("time_s", "time") + "".join(rows), zone=ZoneInfo(zone))
    assert workload.sample(1801 * np.arange(6))[0][:, 0].tolist() == list(range(6))
    assert workload.duration_s == 6 * 1801


def test_a_dry_bulb_may_stand_beside_the_wet_one_or_in_its_place():
    alone = read(CLEAN.replace("wet_bulb_c", "dry_bulb_c"))
    assert (float(alone.dry_bulb_k(15)), np.isnan(alone.at(15)[1])) == (295.65, True)
    both = read(HEADER.replace("\n", ",OA Temp (°F)\n") + "0,1,1,20,86\n")
    assert (both.at(0)[1], both.dry_bulb_k(0)) == pytest.approx((293.15, 303.15))
    assert np.isnan(read(CLEAN).dry_bulb_k(0))


def test_a_large_file_takes_a_small_multiple_of_its_size():
    values = np.random.default_rng(0).uniform(1e4, 9e4, (40_000, 15)).round(1)
    names = [f"cdu{cdu}_branch{branch}_w" for cdu, branch in Site.uniform().branch_names]
    text = pd.DataFrame(values, columns=names).assign(wet_bulb_c=20).to_csv(index_label="time_s")
    Path("load.csv").write_text(text)
    tracemalloc.start()
    try:
        workload = open_workload(WorkloadSettings(path="load.csv"), Site.uniform())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert workload.at(39_999)[0] == pytest.approx(values[-1])
    assert peak < 10 * len(text)
