import contextlib
import json
import re
import socket
import sqlite3
from urllib.parse import urlsplit

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support import ROOT, coldloop, until
from tests.web.hall import CDUS, TOKEN

BEARER = f"Bearer {TOKEN}"


def test_metrics_hold_the_plants_values_and_all_that_the_rules_and_the_manual_name(hall):
    values = hall.metrics()
    assert values["coldloop_ticking",] == values["coldloop_controller", "baseline"] == 1
    assert values["coldloop_trip_celsius",] == pytest.approx(50)
    assert values["coldloop_peak_celsius",] == values["coldloop_cdu_peak_celsius", "South-1"]
    assert values["coldloop_cdu_flow_litres_per_second", "North-1"] == pytest.approx(9, abs=0.1)
    assert values["coldloop_cooling_power_watts",] == pytest.approx(42e3, abs=100)
    assert ("coldloop_wet_bulb_celsius",) not in values

    families = text_string_to_metric_families(hall.ask("metrics")[1])
    served = {each.name + "_total" * (each.type == "counter") for each in families}
    (group,) = yaml.safe_load((ROOT / "examples" / "alerts.yml").read_text())["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"coldloop_\w+", rule["expr"])}
    assert set() < used <= served
    assert served == set(re.findall(r"`(coldloop_\w+)", (ROOT / "docs" / "page.md").read_text()))


def test_a_journal_that_takes_nothing_hides_no_trip(hall):
    with contextlib.closing(sqlite3.connect(hall.state_dir / "journal.sqlite", 60)) as journal:
        journal.execute("BEGIN IMMEDIATE")
        ((stored,),) = journal.execute("SELECT max(tick) FROM ticks")
        with hall.hot():
            assert hall.metrics()["coldloop_peak_celsius",] == pytest.approx(52.2, abs=0.1)
            view = hall.json("api/tick")
            assert hall.ask("healthz") == (200, "ok\n")
    assert view["tick"] > stored
    assert view["hall"]["tripped"] == [CDUS.index("North-2")]


@pytest.mark.parametrize("said", [b"", b"GET /metrics HTTP/1.1\r\nHost: loc"])
def test_silent_connections_keep_nobody_out(hall, said):
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            silent = socket.create_connection(("127.0.0.1", urlsplit(hall.url).port))
            stack.enter_context(silent).sendall(said)
        assert hall.ask("healthz") == (200, "ok\n")
        assert hall.metrics()["coldloop_ticking",] == 1


def test_a_notice_is_credited_to_its_token_and_wrong_tokens_are_recorded_but_bounded(hall):
    for _ in range(150):
        assert hall.ask("api/command", {"action": "pause"}, Authorization="Bearer no")[0] == 401
    notice = {"action": "expect", "load": "30 kW", "in": "5m", "reason": "job 77"}
    claims = {"user": "somebody else", "channel": "cli"}
    assert hall.ask("api/command", notice | claims, Authorization=BEARER)[0] == 200
    assert [each["load_w"] for each in hall.status()["notices"]] == [30e3]

    until(lambda: "job 77" in hall.ask("api/history?of=audit")[1])
    rows = json.loads(coldloop("audit", "--json", "--state-dir", hall.state_dir).stdout)
    (row,) = (row for row in rows if row["reason"] == "job 77")
    assert (row["user"], row["channel"]) == ("night shift", "page")
    assert 0 < sum("token is wrong" in str(row) for row in rows) < 50


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "cooling.example", "Origin": "https://cooling.example"}, 200),
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "[oops"}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(hall, headers, status):
    assert hall.ask("api/status", **headers)[0] == status


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ({"action": "pause"}, {}, 401),
        ({"action": "pause"}, {"Authorization": "Bearer é"}, 401),
        ({"action": "pause"}, {"Authorization": BEARER, "Origin": "http://elsewhere.example"}, 403),
        ({"action": "reload"}, {"Authorization": BEARER}, 400),
        ({"action": "refused"}, {"Authorization": BEARER}, 400),
        ({"action": ["pause"]}, {"Authorization": BEARER}, 400),
        ({"action": "mode", "mode": "off", "cdus": "all"}, {"Authorization": BEARER}, 400),
        (["pause"], {"Authorization": BEARER}, 400),
        (b"[" * 2000, {"Authorization": BEARER}, 400),
        ({"action": "pause", "controller": "x" * 5000}, {"Authorization": BEARER}, 413),
        ({"action": "swap", "controller": "../odd.py"}, {"Authorization": BEARER}, 409),
    ],
)
def test_a_command_that_will_not_do_changes_nothing(hall, body, headers, status):
    assert hall.ask("api/command", body, **headers)[0] == status
    now = hall.status()
    assert (now["paused"], now["controller"]) == (False, "baseline")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("api/tick?tick=999999999", 404),
        ("api/tick?time=5", 404),
        ("api/tick?tick=soon", 400),
        ("api/tick?time=nan", 400),
        ("api/trend?since=0", 400),
        ("api/trend?since=9&until=1", 200),
        ("api/trend?since=9&until=1&cdu=North-1", 200),
        ("api/trend?since=1&until=9&cdu=nobody", 400),
        ("api/seek?text=13:00&zone=../x", 400),
        ("api/seek?step=later&tick=999999999", 404),
    ],
)
def test_a_moment_that_the_journal_lacks_gets_a_plain_answer(hall, path, status):
    assert hall.ask(path)[0] == status
