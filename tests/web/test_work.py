"""An operator's day in Chromium: orders, alarms and the audit trail."""

import re

from playwright.sync_api import expect

from tests.support import until
from tests.web.hall import HOSTILE, OTHER_TOKEN, TOKEN


def fill_in(page, button, token=TOKEN, within=None, **fields):
    (within or page).locator(f"button.order:visible:has-text('{button}')").first.click()
    for name, value in (fields | {"token": token}).items():
        field = page.locator(f"#order [name={name}]")
        is_list = field.evaluate("field => field.tagName") == "SELECT"
        (field.select_option if is_list else field.fill)(value)
    page.click("#order-send")


def give(page, button, tone="good", **fields):
    """Returns the daemon's answer."""
    fill_in(page, button, **fields)
    expect(page.locator("#order-reply")).to_have_class(re.compile("good|warn|bad"))
    answer = page.inner_text("#order-reply")
    assert page.get_attribute("#order-reply", "class") == tone, answer
    page.click("#order-close")
    return answer


def test_orders_reach_the_plant_and_the_audit_trail_names_who_gave_each(hall, page):
    page.goto(f"{hall.url}#cdu=North-1")
    hold = {"actuator": "supply", "value": "82.4 °F", "for": "2h", "reason": HOSTILE}
    assert "wrong" in give(page, "Override", "bad", token="not-the-right-token", **hold)
    assert "unit" in give(page, "Override", "bad", **hold | {"value": "82 kW"})
    give(page, "Override", **hold)
    expect(page.locator("#in-force")).to_contain_text("Hold CDU North-1's supply at 28.0 °C until")
    expect(page.locator("#in-force")).to_contain_text(f"night shift: {HOSTILE}")
    until(lambda: hall.metrics()["coldloop_overrides",] == 1)
    give(page, "Cancel")
    expect(page.locator("#in-force")).to_contain_text("None.")
    give(page, "Expect load", load="40 kW", **{"in": "5m"})
    expect(page.locator("#in-force")).to_contain_text("Expect 40.0 kW from")
    give(page, "Mode", token=OTHER_TOKEN, mode="out", reason="New strainer")
    expect(page.locator("#cdu")).to_contain_text("mode: out")
    until(lambda: hall.bms.exact["held/North-1/supply"] == 29)

    page.click("#views >> text=Audit")
    row = page.locator("#history tbody tr", has_text="New strainer")
    expect(row.locator("[data-label=Who]")).to_have_text("day")
    expect(row.locator("[data-label=Through]")).to_have_text("page")
    expect(page.locator("#history tr", has_text="token is wrong").first).to_contain_text("refused")
    expect(page.locator("#history")).to_contain_text(HOSTILE)
    assert page.locator("img[src=x], body script").count() == 0


def test_an_alarm_is_acknowledged_and_shelved_and_stays_in_the_history(hall, page):
    page.goto(f"{hall.url}#view=alarms")
    with hall.hot("South-1"):
        alarm = page.locator("#alarms .alarm", has_text="critical: trip").filter(has_text="South-1")
        expect(alarm).to_contain_text("Check the CDU's pump")
        give(page, "Acknowledge", within=alarm)
        expect(alarm).to_contain_text("acknowledged by night shift")
        give(page, "Shelve", within=alarm, reason="Known", **{"for": "1h"})
        expect(alarm).to_contain_text("shelved until")
        give(page, "Unshelve", within=alarm)
        expect(alarm).not_to_contain_text("shelved until")
    row = page.locator("#history tbody tr", has_text="critical: trip").filter(has_text="South-1")
    expect(row.locator("[data-label=Acknowledged]")).to_have_text("night shift")
    over = page.locator("#history tbody tr", has_text="ceiling").filter(has_text="South-1").first
    expect(over.locator("[data-label=Cleared] a")).to_be_visible()
    give(page, "Acknowledge", within=over)
    expect(over.locator("[data-label=Acknowledged]")).to_have_text("night shift")
    row.locator("[data-label=Raised] a").click()
    expect(page.locator("#diagram .tripped")).to_contain_text("South-1")


def test_a_pause_does_not_wait_for_a_slow_swap_and_a_warning_stays_to_be_read(hall, page):
    page.goto(hall.url)
    fill_in(page, "Swap", controller="slow")
    expect(page.locator("#order [name=controller]")).to_contain_text("predictive")
    until((hall.folder / "starting").exists)
    page.click("#order-close")
    assert "Paused" in give(page, "Pause")
    until(lambda: not hall.status()["in_control"])

    page.click("#resume")
    (hall.folder / "go").touch()
    expect(page.locator("#replies")).to_contain_text("slow is in charge")
    expect(page.locator("#order-title")).to_have_text("Resume control")
    expect(page.locator("#order-reply")).to_be_empty()
    assert hall.status()["paused"]

    hall.bms.exact["bms/leak"] = 1
    until(lambda: hall.status()["custody"] == "leak")
    page.click("#order-send")
    expect(page.locator("#order-reply.warn")).to_contain_text("leak")
    expect(page.locator("#pulse")).to_contain_text("leak")
    expect(page.locator("#order")).to_be_visible()


def test_a_plugins_words_are_text_fahrenheit_is_whole_and_nothing_is_fetched_elsewhere(hall, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(hall.url)
    page.click("#units [value=F]")
    expect(page.locator("#control")).to_contain_text(re.compile(r"\d °F above the 86.0 °F target"))
    expect(page.locator("#legend-setpoints")).to_contain_text("°F")
    for part in ("#state", "#moment", "#trends"):
        assert not re.search(r"\d K\b|°C", page.inner_text(part))
    tile, sentence = page.evaluate(
        "[document.querySelector('.figure').innerText, control.innerText]"
    )
    _, value, place = tile.split("\n")
    assert f"({place}) is at {value}" in sentence

    hall.order("swap", controller="hostile")
    hall.order("shadow", controller="liar")
    expect(page.locator("#why")).to_contain_text(HOSTILE)
    expect(page.locator("#control .challenger .name")).to_have_text("liar")
    row = page.locator("#moment tr", has_text="pressure").first
    expect(row.locator(".asked")).to_have_text("60.0 kPa")
    expect(row.locator(".command")).to_have_attribute("title", re.compile("range"))
    expect(page.locator("#moment td.challenger").first).to_have_text("77.0 °F")
    expect(page.locator("#feed")).to_contain_text(HOSTILE)
    assert "UNCHECKED" not in "".join(hall.ask(f"api/{each}")[1] for each in ("tick", "feed"))
    assert "run" not in page.title()
    assert page.locator("img[src=x], body script").count() == 0
    assert all(url.startswith((hall.url, "data:", "blob:")) for url in asked)
