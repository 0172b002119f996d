import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from coldloop import admin
from coldloop.journal.reader import Reader
from tests.support import ROOT, until
from tests.web.conftest import TOKEN

BEARER = f"Bearer {TOKEN}"


def test_metrics_hold_the_plants_values_and_all_that_the_alert_rules_use(daemon):
    families = list(text_string_to_metric_families(daemon.ask("metrics")[1]))
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert values["coldloop_ticking",] == values["coldloop_controller", "hostile"] == 1
    assert values["coldloop_trip_celsius",] == pytest.approx(50)
    peaks = [values["coldloop_cdu_peak_celsius", cdu] for cdu in "12345"]
    assert values["coldloop_peak_celsius",] == max(peaks)

    served = {each.name + "_total" * (each.type == "counter") for each in families}
    (group,) = yaml.safe_load((ROOT / "examples" / "alerts.yml").read_text())["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"coldloop_\w+", rule["expr"])}
    assert set() < used <= served
    assert served == set(re.findall(r"`(coldloop_\w+)", (ROOT / "docs" / "page.md").read_text()))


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
def test_other_hosts_and_origins_are_refused(daemon, headers, status):
    assert daemon.ask("api/status", **headers)[0] == status


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ({"action": "pause"}, {}, 401),
        ({"action": "pause"}, {"Authorization": "Bearer é"}, 401),
        ({"action": "pause"}, {"Authorization": BEARER, "Origin": "http://elsewhere.example"}, 403),
        ({"action": "reload"}, {"Authorization": BEARER}, 400),
        (["pause"], {"Authorization": BEARER}, 400),
        (b"[" * 2000, {"Authorization": BEARER}, 400),
        ({"action": "pause", "controller": "x" * 5000}, {"Authorization": BEARER}, 413),
        ({"action": "swap", "controller": "../odd.py"}, {"Authorization": BEARER}, 409),
    ],
)
def test_a_command_that_will_not_do_changes_nothing(daemon, body, headers, status):
    assert daemon.ask("api/command", body, **headers)[0] == status
    now = admin.ask(daemon.state_dir, {"action": "status"})["status"]
    assert (now["paused"], now["controller"]) == (False, "hostile")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("api/tick?tick=999999999", 404),
        ("api/tick?time=5", 404),
        ("api/tick?tick=soon", 400),
        ("api/tick?time=nan", 400),
        ("api/trend?since=0", 400),
        ("api/trend?since=9&until=1", 200),
    ],
)
def test_a_moment_that_the_journal_lacks_gets_a_plain_answer(daemon, path, status):
    assert daemon.ask(path)[0] == status


def test_a_doubted_rationale_and_a_proposals_details_never_leave_the_journal(daemon):
    assert admin.ask(daemon.state_dir, {"action": "shadow", "controller": "liar"}, 60)["ok"]
    try:
        tick = until(lambda: "'liar'" in str((now := daemon.json("api/tick"))["shadows"]) and now)
    finally:
        admin.ask(daemon.state_dir, {"action": "shadow"})
    with Reader(daemon.state_dir) as reader:
        assert "UNCHECKED" in reader.at_tick(tick["tick"]).shadows[0].offer.proposal.rationale
    assert tick["shadows"][0]["withheld"]
    assert "UNCHECKED" not in str(tick) + daemon.ask("api/feed")[1]
