import numpy as np
import pytest

from coldloop.codes import Custody
from coldloop.errors import ColdloopError
from coldloop.journal.reader import Reader
from coldloop.tools.savings import savings
from tests.running import STATE
from tests.service.bench import bench

SHADOW = {"in_control": False, "custody": Custody.SHADOW}


def test_shadow_gives_a_modelled_saving_its_least_margin_and_each_trip_and_hand_back():
    warm = {"use": "fixed", "approach_k": 9.0}
    with bench(loop={"period_s": 60.0, "controller": "warm"}, controllers={"warm": warm}) as hall:
        hall.plant.says = SHADOW
        calm = hall.ticks(30).time
        for upset in ({"leak": 1.0}, {"leak": 1.0}, {"branch_power_w": np.full(3, 1e6)}):
            hall.plant.says = SHADOW
            hall.ticks(2)
            hall.plant.says = SHADOW | upset
            hall.ticks(3)
    modelled = [r.modelled for r in hall.records if r.modelled and r.time <= calm]
    would_w, model_w = np.sum([(m.would_power_w, m.model_power_w) for m in modelled], axis=0)
    with Reader(STATE) as reader:
        before, whole = savings(reader, until=calm).document(), savings(reader).document()
    assert before["basis"] == "model"
    assert before["saved_fraction"] == pytest.approx(1 - would_w / model_w, abs=1e-4)
    assert before["saved_kwh"] == pytest.approx((model_w - would_w) / 60e3, rel=1e-3)
    assert before["interval"][0] < before["saved_fraction"] < before["interval"][1]
    assert any("unchecked" in warning for warning in before["warnings"])
    assert (before["trips"], before["hand_backs"], before["least_margin_k"] > 5) == ([], [], True)
    assert [each["seconds"] for each in whole["hand_backs"]] == [180, 180]
    assert (len(whole["trips"]), whole["least_margin_k"] < 0) == (1, True)


def test_plain_service_has_nothing_to_compare_and_says_what_would():
    with bench() as hall:
        hall.ticks(2)
    with Reader(STATE) as reader, pytest.raises(ColdloopError, match=r"Add a \[trial\]"):
        savings(reader)
