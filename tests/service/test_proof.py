"""What `savings` is made from: shadow mode's closed loop, and a trial on a simulated plant."""

import numpy as np

from coldloop.codes import Custody
from coldloop.journal.reader import Reader
from tests.running import STATE, drop_in, simulate
from tests.service.bench import bench

SHADOW = {"in_control": False, "custody": Custody.SHADOW}
SLOW = {"period_s": 15.0}


def test_in_shadow_the_controller_runs_the_model_far_from_the_bms_setpoints():
    drop_in("warm", "return coldloop.Proposal(supply_k=306, tower_k=302, keeps_reserve=True)")
    with bench(loop=SLOW | {"controller": "warm"}) as hall:
        assert hall.records[0].modelled is None
        hall.plant.says, held = SHADOW, hall.plant.held
        first, last = hall.ticks().modelled, hall.ticks(160).modelled
        assert np.array_equal(hall.plant.held.supply_k, held.supply_k)
    assert first.would_power_w == first.model_power_w > 0
    assert abs(last.model_peak_k - first.model_peak_k) < 0.01
    assert last.would_peak_k > last.model_peak_k + 2
    assert abs(last.would_power_w / last.model_power_w - 1) > 0.02
    with Reader(STATE) as reader:
        assert np.nanmax(reader.minutes(None, None)["would_peak_k"]) >= last.would_peak_k - 0.01


def test_the_closed_loop_trips_hands_back_and_waits_for_loads_as_the_real_one_would():
    with bench(loop=SLOW) as hall:
        hall.plant.says = SHADOW | {"branch_power_w": np.full(3, 1e6)}
        assert hall.ticks(2).modelled.would_tripped
        hall.plant.says = SHADOW | {"leak": 1.0}
        assert hall.ticks().modelled.would_hand_back
        hall.plant.says = SHADOW | {"branch_power_w": np.full(3, np.nan)}
        assert hall.ticks(2).modelled is not None
        assert hall.ticks(20).modelled is None


def test_on_a_simulated_plant_fixed_takes_the_bms_blocks_without_a_bump():
    records = simulate("baseline", 120, "trial.block_s=20", "trial.washout_s=5", epoch=1.8e9)
    acted = {(record.orders.bms_block, record.controller) for record in records}
    assert acted == {(True, "fixed"), (False, "baseline")}
    assert np.abs(np.diff([r.command.supply_k for r in records], axis=0)).max() <= 0.1 + 1e-9
