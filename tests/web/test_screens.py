"""A phone, a wall screen, and a thousand CDUs."""

from playwright.sync_api import expect

from tests.web.hall import running

#: The shown elements that reach past the screen's sides, or whose text is cut off.
SPILT = """[...document.querySelectorAll("header *, #pinned *, #alarms *, #control *, .unit, #cdu *,
  .fact *, .plot, .legend, #summary *")].filter(each => {
  const box = each.getBoundingClientRect(), clips = getComputedStyle(each).overflow !== "visible";
  const cut = clips && each.closest("#control") && each.scrollHeight > each.clientHeight;
  return box.width && (box.left < 0 || box.right > innerWidth || cut);
}).map(each => each.outerHTML.slice(0, 80))""".replace(",\n", ",")


def test_a_phone_shows_the_present_the_whole_explanation_and_a_tapped_cdu(hall, page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(hall.url)
    with hall.hot():
        expect(page.locator("#why")).to_contain_text("full cooling")
        expect(page.locator("#trend-marks .xtick").first).to_be_attached()
        assert page.evaluate(SPILT) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("#trend-power svg").first.bounding_box()["width"] < 390
    page.click("#diagram a:has-text('South-1')")
    expect(page.locator("#cdu h2")).to_be_in_viewport()
    assert page.evaluate(SPILT) == []


def test_a_wall_screen_is_filled_with_large_type_and_needs_no_scrolling(hall, page):
    page.set_viewport_size({"width": 3840, "height": 2160})
    page.goto(hall.url)
    expect(page.locator("#trend-marks .xtick").first).to_be_attached()
    assert page.evaluate(SPILT) == []
    assert page.evaluate("document.documentElement.scrollHeight") == 2160
    box = page.locator("#side").bounding_box()
    assert box["x"] + box["width"] > 3750
    assert box["y"] + box["height"] > 2100
    for part in ("#why", "#trend-marks .xtick text", "#feed .text"):
        size = page.locator(part).first.evaluate("each => getComputedStyle(each).fontSize")
        assert float(size.removesuffix("px")) > 20


def test_a_thousand_cdus_show_the_worst_first_on_a_read_only_page(page, tmp_path):
    power_w = [200_000] * 1000
    power_w[776], power_w[41] = 1_500_000, 400_000
    header = ",".join(f"power[{cdu + 1}]" for cdu in range(1000))
    rows = [f"{time_s},18,{','.join(map(str, power_w))}" for time_s in (0, 3600)]
    (tmp_path / "hall.csv").write_text("\n".join([f"time,wet_bulb_c,{header}", *rows]))
    sets = ("site.cdus=1000", "workload.path=hall.csv", "plant.engine=direct")
    with running(tmp_path, "loop.controller=baseline", *sets) as served:
        page.goto(served.url)
        names = page.locator("#diagram .loop strong")
        expect(names.nth(0)).to_have_text("CDU 777")
        expect(names.nth(1)).to_have_text("CDU 42")
        expect(page.locator("#alarms .alarm").first).to_contain_text("CDU 777")
        expect(page.locator("#hall i")).to_have_count(1000)
        expect(page.locator("button.order:visible")).to_have_count(0)
        colours = page.locator("#hall i").evaluate_all("all => all.map(i => i.style.background)")
        assert len({colours[0], colours[41], colours[776]}) == 3
        page.click("#hall i >> nth=499")
        expect(page.locator("#cdu h2")).to_have_text("CDU 500")
        page.fill("#find", "cdu 50")
        page.keyboard.press("Enter")
        expect(page.locator("#cdu h2")).to_have_text("CDU 50")
