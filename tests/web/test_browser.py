import re
import signal
import subprocess
from datetime import datetime, timedelta, timezone

from playwright.sync_api import expect

from coldloop import admin
from tests.support import COLDLOOP, ROOT, free_port, program, until
from tests.web.conftest import HOSTILE, TOKEN, Served, running


def test_the_page_shows_the_plant_and_any_moment_with_hostile_text_as_text(daemon, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(daemon.url)
    expect(page.locator("#acting")).to_have_text("hostile")
    expect(page.locator("#why")).to_contain_text(HOSTILE)
    expect(page.locator("#diagram .loop .branch")).to_have_count(15)
    page.click("#filters [value=guard]")
    expect(page.locator("#feed .entry").first).to_contain_text("guard: range")
    expect(page.locator("#feed")).to_contain_text(HOSTILE)

    page.click("#trends .nsewdrag >> nth=0", force=True)
    expect(page.locator("#past")).to_contain_text("Showing the past")
    tick = daemon.json("api/tick")
    in_tokyo = datetime.fromtimestamp(tick["time"] + 1, timezone(timedelta(hours=9)))
    page.fill("#when", in_tokyo.strftime("%Y-%m-%dT%H:%M:%S").removesuffix(":00"))
    expect(page.locator("#moment .heading")).to_contain_text(in_tokyo.strftime("%Y-%m-%d %H:"))
    page.goto(f"{daemon.url}#tick={tick['tick']}")
    expect(page.locator("#past")).to_contain_text(f"tick {tick['tick']:,},")
    cdu, cells = tick["cdus"][0], page.locator("#moment tbody tr").first.locator("td")
    read_c = [branch["temperature_k"] - 273.15 for branch in cdu["branches"]]
    expect(cells.nth(0)).to_have_text(" / ".join(f"{value:.1f}" for value in read_c))
    expect(cells.nth(5)).to_have_text("60.0")
    expect(cells.nth(6)).to_have_text(f"{cdu['sent']['dp']:.1f}")
    expect(cells.nth(6)).to_have_class(re.compile("changed"))

    page.click("#units [value=F]")
    expect(cells.nth(3)).to_have_text("80.6")
    expect(page.locator("#why")).to_contain_text("30 °C (86.0 °F) target")
    text = "It rose by 2.5 °C to 20–25 °C, 3 °C above -5 °C."
    assert page.evaluate("async text => (await import('./format.js')).sentence(text)", text) == (
        "It rose by 2.5 °C to 20–25 °C (68.0–77.0 °F), 3 °C above -5 °C (23.0 °F)."
    )
    page.click("#live")
    expect(page.locator("#past")).to_be_hidden()
    assert "run" not in page.title()
    assert page.locator("img[src=x], body script").count() == 0
    assert all(url.startswith((daemon.url, "data:", "blob:")) for url in asked)


def test_an_operator_with_the_token_pauses_and_sees_a_shadow_and_a_stalled_daemon(daemon, page):
    page.goto(daemon.url)
    page.click("#orders [value=pause]")
    for token, reply in (("wrong", "The token is wrong."), (TOKEN, "Paused.")):
        page.fill("[name=token]", token)
        page.click("#order-send")
        expect(page.locator("#order-reply")).to_have_text(reply)
    expect(page.locator("#control")).to_contain_text("hostile is paused")
    page.click("#orders [value=resume]")
    page.click("#order-send")
    expect(page.locator("#acting")).to_have_text("hostile")
    page.click("#orders [value=swap]")
    page.fill("[name=controller]", "hostle")
    page.click("#order-send")
    expect(page.locator("#order-reply")).to_contain_text("hostile")
    page.click("#order-close")

    admin.ask(daemon.state_dir, {"action": "shadow", "controller": "baseline"}, 60)
    expect(page.locator("#control .shadow .name")).to_have_text("baseline")
    admin.ask(daemon.state_dir, {"action": "shadow"})

    daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#silence")).to_contain_text("not answering")
        assert page.title().startswith("NOT ANSWERING")
        until(lambda: daemon.ask("healthz")[0] == 503)
        assert "coldloop_peak_celsius" not in daemon.ask("metrics")[1]
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("#silence")).to_be_hidden()
    until(lambda: daemon.ask("healthz") == (200, "ok\n"))


def test_a_thousand_cdus_show_the_worst_first_and_a_dead_daemon_is_plain(page, tmp_path):
    power_w = [200_000] * 1000
    power_w[776], power_w[41] = 1_500_000, 400_000
    header = ",".join(f"power[{cdu + 1}]" for cdu in range(1000))
    rows = [f"{time_s},18,{','.join(map(str, power_w))}" for time_s in (0, 3600)]
    (tmp_path / "hall.csv").write_text("\n".join([f"time,wet_bulb_c,{header}", *rows]))
    with running(tmp_path, "baseline", "site.cdus=1000", "workload.path=hall.csv") as served:
        page.goto(served.url)
        names = page.locator("#diagram .loop strong")
        expect(names.nth(0)).to_have_text("CDU 777")
        expect(names.nth(1)).to_have_text("CDU 42")
        expect(page.locator("#alarms")).to_contain_text("trip temperature on CDU 777")
        expect(page.locator("#hall i")).to_have_count(1000)
        expect(page.locator("#orders")).to_be_hidden()
        colours = page.locator("#hall i").evaluate_all("all => all.map(i => i.style.background)")
        assert len({colours[0], colours[41], colours[776]}) == 3
        page.fill("#find", "cdu 500")
        expect(names.nth(0)).to_have_text("CDU 500")
    expect(page.locator("#silence")).to_contain_text("Nothing below is live")


def test_a_shadowed_site_with_few_points_shows_only_what_it_has(page):
    program("mosquitto")
    listen = f"127.0.0.1:{free_port()}"
    sets = [
        f"plant.url=mqtt://127.0.0.1:{free_port()}",
        "plant.mode=shadow",
        f"web.listen={listen}",
    ]
    line = [*COLDLOOP, "simulate", ROOT / "examples/dsx.toml", "--daemon"]
    with subprocess.Popen([*line, *(f"--set={each}" for each in sets)]) as simulator:
        try:
            until(lambda: Served(f"http://{listen}/").ask("api/tick")[0] == 200)
            page.goto(f"http://{listen}/")
            expect(page.locator("#acting")).to_have_text("The plant's BMS")
            expect(page.locator("#diagram")).to_contain_text("Would ask")
            expect(page.locator("#diagram")).not_to_contain_text("Setpoint")
            expect(page.locator("#trends .legend3")).to_contain_text("load")
            axes = page.evaluate("trends.data.map(line => [line.name, line.yaxis])")
            low, high = page.evaluate("trends.layout.yaxis2.range")
        finally:
            simulator.terminate()
    assert dict(axes)["load"] == "y3"
    assert high - low >= 2
