import asyncio
import math
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from coldloop import Limits, Objective, Proposal
from coldloop.codes import Custody, Mode
from coldloop.control.record import Fault, Offer, Rules
from coldloop.control.step import observe, state_after, step
from coldloop.explain import story
from coldloop.journal import reader as queries
from coldloop.journal.codec import Decoder, Encoder
from coldloop.journal.reader import Reader
from coldloop.journal.series import Series
from coldloop.orders import Notice, Override
from coldloop.points import SENSORS, Scope
from coldloop.service.replay import replay
from tests.control import strategies
from tests.explain.scenes import (
    EPOCH,
    HELD,
    LOAD_ROSE,
    RULES,
    SITE,
    ZERO,
    a_trip,
    offer,
    reading,
    run,
)
from tests.journal.stored import store
from tests.running import STATE, simulate


def assert_same(ours, theirs):
    if is_dataclass(ours):
        for field in fields(ours):
            if field.name != "before" or theirs.before is not None:
                assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    elif isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, str):
        assert ours == theirs
    else:
        np.testing.assert_equal(ours, theirs)


@given(st.lists(arrays(float, 6, elements=strategies.ANYTHING), max_size=4))
def test_a_series_gives_back_every_bit(vectors):
    scale = np.array([1.0, 10, 1e3, 1e3, 1e6, 1e6])
    encoder, decoder = Series(scale), Series(scale)
    for vector in vectors:
        assert decoder.decode(encoder.encode(vector)).tobytes() == vector.tobytes()


@pytest.mark.filterwarnings("ignore::RuntimeWarning:coldloop.control")
@settings(max_examples=40)
@given(st.data(), strategies.sites())
def test_any_record_is_read_back_whole(data, site):
    rules, state = Rules(site, Limits(), Objective(), 1.0), None
    encoder, decoder = Encoder(rules), Decoder(rules)
    for tick in range(3):
        asked = data.draw(strategies.setpoints(site))
        said = {"rationale": data.draw(st.text(max_size=9)), "details": {"a": [1, asked.dp_kpa]}}
        proposal = Proposal(supply_k=asked.supply_k, valves=asked.valves, **said)
        offers = [
            Offer(controller="a", proposal=proposal, doubts=("why",), age_s=2.0, latency_s=0.1),
            Offer(controller="b", standing="failing", fault=Fault("hung", "hung")),
        ]
        first, *shadows = data.draw(st.permutations(offers))[: data.draw(st.integers(1, 2))]
        sensed = observe(data.draw(strategies.readings(site)), state, rules, tick, float(tick))
        record = step(sensed, first, time=1e9 + tick, shadows=shadows)
        assert_same(record, decoder.decode(tick, encoder.encode(record)))
        state = state_after(record)


def test_ticks_count_on_across_runs_and_each_is_found_by_number_and_time():
    first, second = simulate("baseline", 130), simulate("fixed", 10, "site.cdus=2")
    with Reader(STATE) as reader:
        assert_same(tuple(first + second), tuple(reader.ticks()))
        assert_same(first[77], reader.at_tick(77))
        assert reader.at_time(first[100].time + 0.5).tick == 100
        assert reader.at_time(second[5].time).tick == 135
        assert reader.at_time(first[0].time - 10) is None
        assert reader.at_tick(140) is None


def test_every_point_order_and_custody_is_read_back_and_replays_exactly():
    site = replace(SITE, sensors=frozenset(SENSORS), units=(("1a", "1b"), ("2",), ("3",)))
    rules = replace(RULES, site=site, limits=Limits(cdu={"2": {"dp_kpa": [26, 33]}}))
    added = {
        point.field: np.full(site.size(point.scope), point.quantity.plausible[1])
        for point in list(SENSORS.values())[12:]
        if point.scope is not Scope.SITE
    } | {"cdu_leak": np.zeros(3), "enable": 1.0, "dew_point_k": ZERO + 10}
    orders = {
        "modes": (Mode.CONTROL, Mode.OBSERVE, Mode.OUT),
        "overrides": (Override("dp", 0, 31.0, EPOCH + 99, "kim", "why not"),),
        "notices": (Notice(4e5, (0, 1), 50.0, 500.0),),
    }
    stretches = [
        {"seen": reading(**added), "offered": offer((31, 33, 29.5), reasons=LOAD_ROSE), **orders},
        {"seen": reading(52.0, **added, taken=np.array([True, False, True]), in_hand=HELD)},
        {"seen": reading(**added, in_control=False, custody=Custody.SHADOW), "shadows": [offer()]},
        {"seen": reading(load_w=9e4, **added), "offered": offer((39,) * 3, keeps_reserve=False)},
        {"seen": reading(np.nan, **added), "block": 7, "bms_block": True},
    ]
    records = run(*((25, each | {"rules": rules}) for each in stretches))
    store(records)
    with Reader(STATE) as reader:
        assert_same(tuple(records), tuple(reader.ticks()))
        for first in (0, 17, 77):
            found = asyncio.run(replay(reader, first))
            assert (found.ticks, found.different_ticks) == (125 - first, 0)


def test_reading_a_journal_needs_no_guard_and_no_step():
    store(a_trip()[145:155])
    program = """
import sys
for name in ("guard", "step", "baseline"):
    sys.modules[f"coldloop.control.{name}"] = None
from coldloop.journal.document import as_dict
from coldloop.journal.reader import Reader
print(as_dict(Reader(".coldloop").latest())["explanation"])
"""
    assert "has tripped" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_trends_give_the_peaks_own_tick_and_who_had_the_plant():
    records = run((400, {}), (1, {"seen": reading(51.0)}), (399, {}), (100, {"paused": True}))
    store(records)
    with Reader(STATE) as reader:
        # The first of a CDU's is from minutes, and the second from ticks.
        spans = (EPOCH, EPOCH + 900), (EPOCH + 390, EPOCH + 900)
        for trend in reader.trend(0, math.inf, 7), *(reader.cdu_trend("3", *s, 7) for s in spans):
            at = int(np.argmax(trend["peak_k"]))
            assert len(trend["time"]) <= 7
            assert (trend["peak_tick"][at], trend["peak_time"][at]) == (400, EPOCH + 400)
            assert trend["peak_k"][at] == pytest.approx(ZERO + 51)
            assert trend["bms"][0] == 0 < trend["bms"][-1]
            assert trend["in_force_supply_k"][at] == pytest.approx(ZERO + 31)
        assert max(reader.cdu_trend("1", *spans[0], 7)["peak_k"]) == pytest.approx(ZERO + 36)
        assert (reader.onsets("tripped"), reader.onsets("bms")) == ([400], [800])


def test_a_minute_never_spans_a_change_of_custody_or_block():
    store(run((90, {"block": 0}), (60, {"block": 1, "bms_block": True, "seen": reading(41.0)})))
    with Reader(STATE) as reader:
        minutes = {name: column.tolist() for name, column in reader.minutes().items()}
    assert minutes["seconds"] == [60, 30, 30, 30]
    assert minutes["custody"] == ["", "", "trial", "trial"]
    assert (minutes["block"], minutes["sent"]) == ([0, 0, 1, 1], [1, 1, 0, 0])
    assert minutes["peak_k"] == pytest.approx(np.array([38, 38, 41, 41]) + ZERO)


def test_a_long_span_is_told_as_well_from_its_outline(monkeypatch):
    monkeypatch.setattr(queries, "MOST_TOLD", 100)
    monkeypatch.setattr(queries, "_MOST_SAMPLED", 5)
    calm = [(700, {}), (1, {"seen": reading(44.0)})]
    records = run(*calm, *calm, (130, {"seen": reading(52.0)}), *calm, (300, {"paused": True}))
    store(records)
    with Reader(STATE) as reader:
        for cdu in (None, "3"):
            outline = list(reader.outline(7, 2500, cdu))
            assert len(outline) < 800
            assert story(outline, cdu=cdu).vital == story(records[7:2501], cdu=cdu).vital
            assert (
                story(outline, cdu=cdu).happened[:2] == story(records[7:2501], cdu=cdu).happened[:2]
            )


def test_the_cap_drops_the_oldest_and_replay_is_exact_from_what_is_left():
    records = simulate("baseline", 600, "site.cdus=100", "journal.max_mb=1")
    assert sum(path.stat().st_size for path in STATE.glob("journal.*")) <= 1e6
    with Reader(STATE) as reader:
        kept = [record.tick for record in reader.ticks()]
        assert kept == [record.tick for record in records[kept[0] :]]
        assert kept[0] > 0
        found = asyncio.run(replay(reader))
        assert (found.ticks, found.different_ticks) == (len(kept), 0)
        assert reader.minutes()["seconds"].sum() == 600
