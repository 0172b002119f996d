"""Looking back in Chromium, on a daemon that was restarted ten minutes after a trip."""

import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support import coldloop, until
from tests.web import past
from tests.web.hall import on_mosquitto, prepare


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    prepare(folder)
    times = past.write(folder)
    with on_mosquitto(folder) as served:
        served.times = times
        served.in_control()
        yield served


def clock(time):
    return f"{datetime.fromtimestamp(time, ZoneInfo('America/Chicago')):%H:%M:%S}"


def points(page, plot):
    return page.locator(plot).evaluate("plot => plot.data?.[0].x.length ?? 0")


def shows(page, tick):
    expect(page.locator("#past-text")).to_contain_text(f"tick {tick:,},")


def test_guard_finds_the_trip_and_its_time_typed_in_gives_the_tick_that_why_gives(hall, page):
    page.goto(hall.url)
    page.click("#filters [value=guard]")
    trip = page.locator("#feed .entry", has_text="has tripped")
    expect(trip).to_have_count(1)
    expect(page.locator("#feed .entry", has_text="Steady")).to_have_count(0)
    shown = trip.locator("time").inner_text()
    assert shown.endswith(clock(hall.times[past.TRIP.start]))

    page.evaluate("window.jumps = 0; addEventListener('hashchange', () => jumps++)")
    page.locator("#when").press_sequentially(shown)
    page.keyboard.press("Enter")
    shows(page, past.TRIP.start)
    assert page.evaluate("jumps") == 1
    expect(page.locator("#diagram .tripped")).to_contain_text("North-2")
    why = coldloop("why", shown, "--json", "--state-dir", hall.state_dir).stdout
    assert json.loads(why)["tick"] == past.TRIP.start

    page.fill("#when", "half past")
    page.keyboard.press("Enter")
    expect(page.locator("#when-note")).to_contain_text("is not a time")


def test_six_hours_shade_the_bms_mark_a_trip_apart_and_a_peak_can_be_clicked(hall, page):
    page.goto(hall.url)
    page.click("#spans [value='21600']")
    until(lambda: points(page, "#trend-marks") > 400)
    plot = page.locator("#trend-temperatures")
    shapes = plot.evaluate("plot => plot.layout.shapes.filter(each => each.name === 'bms')")
    for edge, tick in (("x0", past.SHADOW.start), ("x1", past.SHADOW.stop)):
        drawn = datetime.fromisoformat(shapes[0][edge]).replace(tzinfo=ZoneInfo("America/Chicago"))
        assert drawn.timestamp() == pytest.approx(hall.times[tick], abs=60)
    expect(page.locator("#shade-key")).to_contain_text("the BMS had the plant")

    marks = page.locator("#trend-marks").evaluate(
        "plot => plot.data.map(each => [each.name, each.marker, each.y.filter(y => y != null)])"
    )
    marks = {name: (marker["symbol"], marker["color"], rows) for name, marker, rows in marks}
    assert 0 < len(marks["trip"][2]) < 5
    assert marks["slew etc."][2]
    assert all(a != b for a, b in zip(marks["trip"], marks["slew etc."], strict=True))

    plot.scroll_into_view_if_needed()
    x, y = plot.evaluate(
        """plot => {
          const line = plot.data[0], n = line.y.findIndex(y => y > 43 && y < 45);
          const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
          return [box.x + xaxis._offset + xaxis.d2p(line.x[n]),
                  box.y + yaxis._offset + yaxis.d2p(line.y[n])];
        }"""
    )
    page.mouse.move(x + 1, y)
    expect(plot.locator(".hoverlayer")).to_contain_text("hottest branch")
    page.mouse.click(x + 1, y)
    shows(page, past.SPIKE)
    expect(page.locator("#figures strong").first).to_have_text("43.9 °C")


def test_the_feed_follows_a_past_moment_and_a_past_shadow_is_told_as_one(hall, page):
    page.goto(f"{hall.url}#tick={past.SHADOW.start + 5}")
    expect(page.locator("#acting")).to_have_text("The plant's BMS")
    expect(page.locator("#pulse")).to_contain_text("Coldloop has the plant")
    first = page.locator("#feed .entry").first
    expect(first).to_contain_text("shadow mode")
    expect(first.locator("time")).to_contain_text(clock(hall.times[past.SHADOW.start]))
    page.click("#earlier")
    shows(page, past.SHADOW.start + 4)
    page.click("#live")
    expect(page.locator("#acting")).to_have_text("baseline")
    expect(page.locator("#feed")).to_contain_text("Started")


def test_a_link_into_an_outage_says_so_and_earlier_leads_out_of_it(hall, page):
    page.goto(f"{hall.url}#time={hall.times[-1] + past.OUTAGE_S / 2}")
    expect(page.locator("#missing")).to_contain_text("The journal holds no tick")
    page.click("#earlier")
    shows(page, past.LAST)
    page.goto(f"{hall.url}#tick=0")
    page.click("#earlier")
    expect(page.locator("#past-note")).to_have_text("The journal holds nothing earlier.")


def test_a_cdu_is_found_by_part_of_its_name_and_has_its_own_url_limits_and_trends(hall, page):
    page.goto(hall.url)
    expect(page.locator("#diagram .machine strong")).to_have_text(["Dry cooler", "Chiller"])
    expect(page.locator("#diagram .fact", has_text="Chiller power")).to_contain_text("30.0 kW")
    page.fill("#find", "outh")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("#cdu=South-1$"))
    page.reload()
    expect(page.locator("#cdu h2")).to_have_text("CDU South-1")
    expect(page.locator("#cdu")).to_contain_text("mode: control")
    expect(page.locator("#cdu")).to_contain_text("26.0–36.0 kPa")
    expect(page.locator("#cdu .fact", has_text="Flow")).to_contain_text("9.0 L/s")
    page.click("#spans [value='21600']")
    for name in ("supply in force", "supply asked", "pressure in force", "pressure asked", "load"):
        expect(page.locator("#plots")).to_contain_text(name)
    until(lambda: points(page, "#trend-temperatures") > 300)
    peaks = page.locator("#trend-temperatures").evaluate("plot => plot.data[0].y")
    assert 37 < max(filter(None, peaks)) < 38  # The trip and the spike were another CDU's.
    page.goto(f"{hall.url}#cdu=Sooth-1")
    expect(page.locator("#missing")).to_contain_text("Did you mean South-1")


@pytest.mark.parametrize("unit", ["C", "F"])
def test_the_tile_and_the_sentence_give_one_figure_and_one_cdu_on_every_tick(hall, unit):
    for tick in range(0, past.LAST, 41):
        view = hall.json(f"api/tick?tick={tick}&unit={unit}")
        tile, control = view["figures"][0], view["control"]
        assert f"({tile['note']}) is at {tile['value']}" in control["why"] + control["more"]


def test_the_feed_says_when_it_is_held_and_enter_opens_the_entry_that_was_reached(hall, page):
    page.goto(hall.url)
    entry = page.locator("#feed .entry", has_text="has tripped")
    entry.focus()
    hall.order("pause", reason="first look")
    expect(page.locator("#feed .entry", has_text="first look")).to_have_count(1)
    page.keyboard.press("Enter")
    shows(page, past.TRIP.start)

    page.click("#live")
    expect(page.locator("#feed")).to_contain_text("first look")
    box = page.locator("#feed").bounding_box()

    def held():
        page.mouse.move(box["x"] + 50, box["y"] + 20)
        page.mouse.move(box["x"] + 60, box["y"] + 20)
        return "Held" in page.inner_text("#feed-note")

    until(held)
    hall.order("resume", reason="second look")
    expect(page.locator("#feed")).to_contain_text("second look")  # The pointer rests on it.
    expect(page.locator("#feed-note")).to_be_empty()
