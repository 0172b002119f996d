"""Changes of config, in the audit trail and under a running loop."""

from coldloop.service.changes import last_config
from coldloop.service.history import audit_rows
from tests.running import STATE, drop_in, events
from tests.service.bench import bench, settings

TRIP = {"key": "limits.branch_trip_k", "old": 323.15, "new": 328.15}


def test_a_reload_records_each_keys_old_and_new_value_and_what_waits_for_a_restart():
    changed = {"limits": {"branch_trip_k": "55 degC"}, "journal": {"max_mb": 77}}
    with bench(reread=lambda: settings(**changed)) as hall:
        assert hall.order("reload")["message"] == (
            "The config is reloaded: limits.branch_trip_k from 50.0 °C to 55.0 °C. "
            "The changes to journal need a restart."
        )
        assert hall.ticks().rules.limits.branch_trip_k == 328.15
    made, waiting = audit_rows(STATE)[0]["changes"]
    assert (made, waiting["new"], waiting["needs_restart"]) == (TRIP, 77, True)
    with bench(**changed):
        pass
    assert [each["key"] for each in events("config")[0].facts["changes"]] == ["journal.max_mb"]


def test_a_start_with_a_changed_config_is_audited_and_no_secret_is_stored():
    def secrets(word):
        return {
            "alarms": {"notify": [{"url": f"json://127.0.0.1:9/{word}"}]},
            "controllers": {"mine": {"api_key": word, "server": f"https://me:{word}@127.0.0.1"}},
        }

    for tables in [secrets("hunter1")] * 2 + [
        secrets("hunter2") | {"limits": {"branch_trip_k": 328.15}}
    ]:
        with bench(**tables):
            pass
    (row,) = [row for row in audit_rows(STATE) if row["kind"] == "config"]
    assert row["changes"][0] == TRIP
    assert [each["new"] for each in row["changes"][1:]] == ["(secret)"] * 3
    assert last_config(STATE)["limits.branch_trip_k"] == 328.15
    assert not [path for path in STATE.iterdir() if b"hunter" in path.read_bytes()]


def test_a_reload_during_a_swap_is_not_lost_and_a_pause_does_not_wait():
    drop_in("warm", "return coldloop.Proposal(supply_k=self.options['aim'])")
    after = settings(controllers={"warm": {"aim": 304.0}})
    with bench(controllers={"warm": {"aim": 303.0}}, reread=lambda: after) as hall:
        swap, reload = hall.begin("swap", controller="warm"), hall.begin("reload")
        assert hall.order("pause")["ok"]
        assert "still being tried" in hall.order("swap", controller="fixed")["message"]
        assert hall.finish(swap)["ok"]
        assert hall.finish(reload)["ok"]
        assert hall.ticks().offer.proposal.supply_k[0] == 304.0
