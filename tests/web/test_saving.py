"""The saving so far and the trial's turn, in Chromium."""

import asyncio
import json
import re
import time

from playwright.sync_api import expect

from coldloop.clock import VirtualClock
from coldloop.config.load import load
from coldloop.service.assembly import open_loop
from tests.support import coldloop
from tests.web.hall import running

TRIAL = (
    "plant.engine=direct",
    "loop.controller=baseline",
    "objective.kind=energy",
    "trial={block_s=3600, washout_s=600}",
)
DAY_S = 86_400


async def a_day_of_the_trial(state_dir):
    clock = VirtualClock(time.time() - DAY_S - 60, latency_s=0.0)
    async with open_loop(load(None, [*TRIAL, "loop.period_s=60"]), clock, [], state_dir) as loop:
        await loop.run(DAY_S)


def test_the_page_gives_the_saving_that_the_command_gives_and_whose_turn_it_is(tmp_path, request):
    asyncio.run(a_day_of_the_trial(tmp_path / ".coldloop"))
    told = json.loads(coldloop("savings", "--json", "--state-dir", tmp_path / ".coldloop").stdout)
    page = request.getfixturevalue("page")  # Only now, since it holds the event loop.
    with running(tmp_path, *TRIAL) as served:
        page.goto(served.url)
        saving = page.locator("#saving")
        expect(saving).to_contain_text("measured in the trial")
        shown = [float(each) / 100 for each in re.findall(r"(-?[\d.]+)%", saving.inner_text())]
        wanted = [told["saved_fraction"], 0.95, *told["interval"]]
        assert max(abs(a - b) for a, b in zip(shown, wanted, strict=True)) < 0.005
        expect(page.locator("#trial")).to_contain_text(re.compile(r"(BMS|Coldloop)'s .* until "))


def test_with_nothing_to_compare_the_page_gives_no_figure_and_says_why(hall, page):
    page.goto(hall.url)
    expect(page.locator("#saving .quiet")).to_contain_text(re.compile("trial|shadow"))
    expect(page.locator("#saving strong")).to_have_count(0)
    expect(page.locator("#trial")).to_be_empty()
