import csv
import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from coldloop import InputError
from coldloop.journal.moments import find, span
from coldloop.journal.reader import Reader
from coldloop.service import saved
from tests.running import STATE, drop_in, simulate
from tests.support import ROOT, coldloop, data, exported


def test_a_frontier_morning_runs_and_every_part_of_the_record_is_there():
    day = ["--workload", data("frontier/input_04-07-24.csv"), "--set", "workload.scale=0.6"]
    coarse = ["--set", "loop.period_s=15", "--set", 'web.listen=""']
    done = coldloop("run", "--fast", "--duration", "3h", "--json", *day, *coarse)
    summary, ticks = json.loads(done.stdout), exported()

    assert (summary["controller"], summary["ticks"], summary["missed_ticks"]) == ("ppo", 720, 0)
    assert 0 < summary["tick_ms_p50"] <= summary["tick_ms_p99"]
    assert [tick["tick"] for tick in ticks] == [*range(720)]
    assert ticks[0]["reading"]["branch_power_w"][0] == pytest.approx(1013385 * 0.6 / 9, abs=1)
    assert max(max(tick["reading"]["branch_temperature_k"]) for tick in ticks) < 323.15
    assert ticks[700]["explanation"] in coldloop("why", ticks[700]["time"]).stdout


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
    drop_in("warm")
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


def test_a_stored_state_folder_of_format_1_opens_whole_and_replays_exactly():
    """The regression test: faults, a trip and a shadow, as the first release recorded them."""
    shutil.copytree(ROOT / "tests" / "journal" / "format-1", STATE)
    ticks = exported()
    assert len(ticks) == 150
    assert {i["rule"] for tick in ticks for i in tick["interventions"]} >= {"slew", "range", "trip"}
    assert any(tick["fallback"] for tick in ticks)
    assert any(tick["shadows"] for tick in ticks)
    largest = json.loads(coldloop("replay", "--json").stdout)["largest_difference"]
    assert set(largest.values()) == {0.0}
    assert saved.load(STATE).paused
    assert simulate("baseline", 1)[0].tick == 150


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
