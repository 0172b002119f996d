import csv
import json
import time
from datetime import datetime
from pathlib import Path

import pytest

from coldloop import InputError
from coldloop.codes import Custody, Mode
from coldloop.journal.moments import find, span
from coldloop.journal.reader import Reader
from tests.explain.scenes import LOAD_ROSE, ZERO, a_trip, offer, reading, run
from tests.journal.stored import store
from tests.running import STATE, drop_in, simulate
from tests.support import coldloop, data, exported


def test_a_frontier_morning_runs_and_every_part_of_the_record_is_there():
    day = ["--workload", data("frontier/input_04-07-24.csv"), "--set", "workload.scale=0.6"]
    coarse = ["--set", "loop.period_s=15", "--set", 'web.listen=""']
    done = coldloop("run", "--fast", "--duration", "1h", "--json", *day, *coarse)
    summary, ticks = json.loads(done.stdout), exported()

    assert (summary["controller"], summary["ticks"], summary["missed_ticks"]) == ("ppo", 240, 0)
    assert 0 < summary["tick_ms_p50"] <= summary["tick_ms_p99"]
    assert [tick["tick"] for tick in ticks] == [*range(240)]
    assert ticks[0]["reading"]["branch_power_w"][0] == pytest.approx(1013385 * 0.6 / 9, abs=1)
    assert max(max(tick["reading"]["branch_temperature_k"]) for tick in ticks) < 323.15
    assert ticks[230]["explanation"] in coldloop("why", ticks[230]["time"]).stdout


def test_a_time_may_be_written_in_many_ways():
    record = simulate("baseline", 200)[125]
    local = datetime.fromtimestamp(record.time)
    spellings = ["125", "#125", "+125s", "2m5s", "+2m 5s", "74s ago", "-74s", str(record.time)]
    spellings += [f"{local:{form}}" for form in ("%X", "%F %X", "%I:%M:%S %p", "%d %b %Y %X")]
    spellings += [f"{local:%d.%m.%Y %X}", local.astimezone().isoformat()]
    with Reader(STATE) as reader:
        assert {text: find(reader, text).tick for text in spellings} == dict.fromkeys(
            spellings, 125
        )
        with pytest.raises(InputError, match=r"runs from tick 0 .* to tick 199"):
            find(reader, "2001-01-01")
        with pytest.raises(InputError, match="is not a time"):
            find(reader, "teatime")


def test_an_old_tick_does_not_pass_for_the_present():
    store(run((3, {"time": time.time() - 7202})))
    assert "The journal ends 2 h ago." in coldloop("why").stdout
    assert "ends" not in coldloop("why", "1").stdout


def test_why_tells_a_span_with_its_events():
    drop_in("flaky", "if observation.time_s == 5: raise ValueError('oops')")
    simulate("flaky", 10)
    text = coldloop("why", "2", "--until", "8").stdout
    assert "flaky raised ValueError: oops (flaky.py, line" in text
    assert text.startswith("Tick 2,")


@pytest.mark.parametrize("command", ["why", "export", "replay"])
def test_a_missing_journal_is_named_and_not_made(command):
    assert "no journal in nowhere" in coldloop(command, "--state-dir", "nowhere", status=2).stderr
    assert not Path("nowhere").exists()


def test_csv_has_a_column_for_each_branch_and_no_formula():
    drop_in("=cmd", file="formula")
    records = simulate("=cmd", 3, "site.cdus=['a', 'b']", "site.branches=[1, 2]")
    rows = list(csv.DictReader(coldloop("export", "--format", "csv").stdout.splitlines()))
    assert float(rows[2]["branch_temperature_k[b:2]"]) == records[2].reading.branch_temperature_k[2]
    assert (rows[2]["controller"], rows[2]["dew_point_k"]) == ("'=cmd", "")


def test_replay_shows_what_other_limits_or_another_controller_would_have_sent():
    drop_in("warm", "return coldloop.Proposal(supply_k=305.15, keeps_reserve=True)")
    simulate("warm", 90, "site.cdus=2", "limits.dp_kpa=[26, 36]")

    def replayed(*arguments):
        return json.loads(coldloop("replay", "--json", *arguments).stdout)

    assert replayed()["identical"]
    assert replayed("--controller", "warm")["identical"]
    capped = replayed("--set", "limits.supply_k=[293.15, 303.2]")
    assert capped["first_different_tick"] == 20
    assert capped["largest_difference"]["supply_k"] == pytest.approx(1.95)
    assert capped["interventions"]["range"] == [0, 90]
    assert replayed("--controller", "fixed")["largest_difference"]["supply_k"] == pytest.approx(4)


def test_the_time_that_a_tick_is_shown_with_finds_that_tick():
    epoch = datetime(2030, 1, 2, 13, 5, 0, 700_000).timestamp()
    simulate("baseline", 20, epoch=epoch)
    with Reader(STATE) as reader:
        asked = ["13:05:00", "13:05:10", "13:05:19", "13:05:10.5", "13:05:10.7"]
        assert [find(reader, text).tick for text in asked] == [0, 10, 19, 9, 10]


def test_a_span_that_reaches_past_the_journal_or_into_a_gap_has_the_ticks_that_there_are():
    for minute in (0, 30):
        simulate("baseline", 100, epoch=datetime(2030, 1, 2, 13, minute).timestamp())
    with Reader(STATE) as reader:
        assert span(reader, "1h ago", "9999") == (0, 199)
        assert span(reader, "12:00", "13:15") == (0, 99)
        assert span(reader, "13:15", "15:00") == (100, 199)
        with pytest.raises(InputError, match="No tick lies between"):
            span(reader, "13:10", "13:20")
        with pytest.raises(InputError, match="has no tick at 15:00"):
            span(reader, "15:00", None)
    assert coldloop("why", "2h ago", "--until", "13:15").stdout.startswith("Tick 0,")


def test_why_takes_a_cdu_and_the_runs_unit():
    records = a_trip()
    store(records, [(records[0], "start", "Started.", {"unit": "F"})])
    assert "its supply is going from 87.8 to 85.1 °F" in coldloop("why", "130").stdout
    other = coldloop("why", "130", "--cdu", "cdu 1", "--unit", "c").stdout
    assert ("36.0 °C" in other, "CDU 3" in other) == (True, False)
    assert "It has 1, 2 and 3" in coldloop("why", "--cdu", "north", status=2).stderr
    told = json.loads(coldloop("why", "--since", "9m ago", "--cdu", "3", "--json").stdout)
    assert told["ticks"] == [59, 599]
    assert "CDU 3 was tripped" in told["text"]


def test_export_keeps_asked_sent_and_in_force_apart():
    moving = {"offered": offer((31, 31, 29.5), reasons=LOAD_ROSE)}
    store(run((1, moving | {"modes": (Mode.OBSERVE, Mode.CONTROL, Mode.CONTROL)})))
    (line,) = exported()
    assert (line["modes"], line["sent"]) == (["observe", "control", "control"], [False, True, True])
    supply = [each["supply_k"][2] for each in (line["offer"]["proposal"], line["command"])]
    assert [*supply, line["in_force"]["supply_k"][2]] == pytest.approx(
        [ZERO + 29.5, ZERO + 30.9, ZERO + 31]
    )
    assert line["in_force"].keys() >= {"supply_k", "dp_kpa", "tower_k"}
    assert [reason["kind"] for reason in line["reasons"]][-3:] == ["slew", "reading", "cheapest"]


def test_export_resamples_and_takes_a_choice_of_columns():
    def table(*arguments):
        text = coldloop("export", "--format", "csv", *arguments).stdout
        return list(csv.reader(text.splitlines()))

    store(a_trip())
    columns = ("--columns", "Peak_K, cooling_kwh,in_control", "--columns", "branch_power_w[3:*]")
    header, *rows = table("--every", "5m", *columns)
    assert header[:5] == ["time", "peak_k", "cooling_kwh", "in_control", "branch_power_w[3:1]"]
    assert [[float(cell) for cell in row[1:]] for row in rows] == [
        pytest.approx([ZERO + 52.3, 3, 1, 58e3, 58e3]),
        pytest.approx([ZERO + 40, 3, 0.8, 70e3, 70e3]),
    ]
    assert len(table("--every", "10s", "--since", "300")) == 1 + 30
    assert table("--columns", "tower_k", "--until", "0")[1][1:] == [str(ZERO + 26)]
    wrong = coldloop("export", "--columns", "suply_k", status=2)
    assert (wrong.stdout, "Did you mean supply_k" in wrong.stderr) == ("", True)


def test_a_pairs_two_journals_read_as_one_history():
    """As docs/journal.md shows."""
    waiting = {"seen": reading(in_control=False, custody=Custody.STANDBY)}
    store(run((4, {}), (6, waiting)), state_dir=Path("a"))
    store(run((4, waiting), (6, {})), state_dir=Path("b"))
    columns = ("--columns", "custody,explanation")
    lines = [
        line
        for folder in "ab"
        for line in coldloop("export", "--state-dir", folder, *columns).stdout.splitlines()
        if '"custody": "standby"' not in line
    ]
    times = [datetime.fromisoformat(json.loads(line)["time"]).second for line in sorted(lines)]
    assert times == [*range(10)]
