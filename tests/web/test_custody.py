"""Who has the plant, in Chromium and in /metrics, with a rack at 126 °F."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support import until
from tests.web.hall import on_mosquitto

CLAIMS = re.compile(r"taken over \d|guard (sends|has|sets)|(?<!not )(?<!be )\bis sent|Coldloop has")


def never_claims_the_plant(page, served, cause, reason):
    banner = page.locator("#banner")
    expect(banner).to_contain_text("Coldloop is not cooling it")
    expect(banner).to_contain_text("North-2")
    expect(page.locator("#acting")).to_have_text("The plant's BMS")
    expect(page.locator("#pulse")).to_contain_text(cause)
    expect(page.locator("#control")).to_contain_text(cause)
    heads = ["", "", "asked", "would send", "in force (BMS)"]
    expect(page.locator("#moment thead th")).to_have_text(heads)
    expect(page.locator("#diagram")).to_contain_text("BMS supply")
    expect(page.locator("#shade-key")).to_be_visible()
    for part in ("header", "#pinned", "#alarms", "#state", "#moment"):
        assert not CLAIMS.search(page.inner_text(part)), page.inner_text(part)
    assert "Sent" not in page.inner_text("#diagram")
    for name in page.locator("#legend-setpoints span").all_inner_texts():
        assert re.search("in force|after the guard", name)

    metrics = served.metrics()
    assert metrics["coldloop_with_bms", reason] == 1
    assert metrics["coldloop_in_control",] == metrics["coldloop_cdu_in_control", "North-2"] == 0
    assert not re.search(r"\bsent\b", served.ask("metrics")[1])


def shows_the_setpoints_of_the_bms(page, served):
    # The read-back comes a tick or more after the handover.
    held = "coldloop_cdu_supply_in_force_celsius", "North-2"
    until(lambda: served.metrics()[held] == pytest.approx(29))
    expect(page.locator("#moment td.in-force").first).to_have_text("29.0 °C")
    expect(page.locator("#diagram .fact", has_text="BMS supply").first).to_contain_text("29.0 °C")


def test_a_trip_is_the_guards_only_until_a_pause_or_a_leak(hall, page):
    page.goto(hall.url)
    with hall.hot():
        expect(page.locator("#why")).to_contain_text("The guard sends full cooling")
        expect(page.locator("#moment thead")).to_contain_text("sent")
        expect(page.locator("#banner")).to_be_hidden()
        hall.order("pause")
        never_claims_the_plant(page, hall, "paused", "paused")
        shows_the_setpoints_of_the_bms(page, hall)
        hall.bms.exact["bms/leak"] = 1
        hall.order("resume")
        never_claims_the_plant(page, hall, "leak", "leak")


def test_an_observed_cdu_is_the_bmss_while_coldloop_has_the_others(hall, page):
    hall.order("mode", mode="observe", cdus=["North-2"])
    page.goto(hall.url)
    with hall.hot():
        expect(page.locator("#banner")).to_contain_text("Coldloop is not cooling it")
        expect(page.locator("#pulse")).to_contain_text("Coldloop has 2 of 3 CDUs")
        expect(page.locator("#diagram .unit.observe")).to_contain_text("BMS supply")
        expect(page.locator("#moment tbody", has_text="North-2")).to_contain_text("not sent")
        expect(page.locator("#moment tbody", has_text="North-1")).not_to_contain_text("not sent")
        page.click("#diagram .unit.observe")
        expect(page.locator("#acting")).to_have_text("The plant's BMS")
        expect(page.locator("#alarms")).to_contain_text("Coldloop is not cooling it")


def test_shadow_mode_says_so_and_so_does_a_daemon_that_stalls(page, tmp_path):
    with on_mosquitto(tmp_path, "plant.mode=shadow") as hall, hall.hot():
        page.goto(hall.url)
        never_claims_the_plant(page, hall, "shadow mode", "shadow")
        shows_the_setpoints_of_the_bms(page, hall)

        hall.process.send_signal(signal.SIGSTOP)
        expect(page.locator("#banner")).to_contain_text("not answering")
        assert page.title().startswith("NOT ANSWERING")
        until(lambda: hall.ask("healthz")[0] == 503)
        assert hall.metrics() == {("coldloop_ticking",): 0}
        hall.process.send_signal(signal.SIGCONT)
        expect(page.locator("#banner")).to_contain_text("Coldloop is not cooling it")
        assert hall.ask("healthz") == (200, "ok\n")


def test_no_broker_says_so_and_a_daemon_killed_in_a_trip_was_not_well(page, tmp_path):
    with on_mosquitto(tmp_path) as hall:
        hall.in_control()
        page.goto(hall.url)
        with hall.hot():
            hall.broker.stop()
            never_claims_the_plant(page, hall, "no connection", "cut_off")
            expect(page.locator("#feed .entry").first).to_be_visible()
    expect(page.locator("#banner")).to_contain_text(re.compile(r"Last answered at \d\d:\d\d:\d\d"))
    expect(page.locator("#acting")).to_have_text("Not known")
    expect(page.locator("#alarms")).to_contain_text("trip")
    page.locator("#feed .entry").first.click()
    expect(page.locator("#missing")).to_contain_text("The daemon is not answering.")
    assert not re.search("well|Failed to fetch", page.inner_text("body"))
