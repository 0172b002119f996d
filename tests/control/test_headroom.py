import numpy as np
import pytest

from benchmarks.stress import CASES, stressed
from coldloop import Because, Proposal
from coldloop.journal.reader import Reader
from coldloop.journal.rerun import observations
from tests.control.scene import C, Scene, rules_of
from tests.running import STATE, simulate

STEP_S = 10.0


class Reckless:
    """Anybody's plugin, which knows only that warm water and slow pumps are cheap."""

    def decide(self, observation):
        return Proposal(supply_k=C + 40, dp_kpa=25.0, tower_k=C + 40)


class Hunting:
    def decide(self, observation):
        busy = observation.branch_power_w.mean() > 40e3
        return Proposal(supply_k=C + (20 if busy else 30), tower_k=C + (20 if busy else 30))


@pytest.mark.parametrize(
    ("controller", "objective", "case", "most_c"),
    [
        (Reckless(), "energy", "idle-to-full", 45.5),
        (Reckless(), "energy", "cool-day", 48.0),  # Fixed setpoints trip here.
        ("baseline", "track", "cool-day", 45.5),
    ],
)
def test_a_sudden_job_finds_room(controller, objective, case, most_c):
    assert stressed(controller, objective, CASES[case], STEP_S, hours=1.4).peak_k <= C + most_c


def test_a_controller_that_hunts_does_not_wear_the_plant_out():
    run = stressed(Hunting(), "energy", CASES["wave-60s"], STEP_S)
    assert max(run.travel_per_h("supply_k"), run.travel_per_h("tower_k")) <= 20
    assert any(Because.WEAR in rules_of(record) for record in run.records)


def test_rack_power_brings_cooling_before_the_temperature_has_moved():
    scene = Scene(branch_temperature_k=[C + 38] * 3)
    steady = Proposal(supply_k=C + 28, dp_kpa=27.5, keeps_reserve=True)
    assert not scene.tick(steady, 60).interventions
    scene.reads(branch_power_w=[30e3, 70e3, 30e3])
    record = scene.tick(steady)
    assert Because.HEADROOM in rules_of(record)
    assert np.sign(record.command.supply_k - (C + 28)).tolist() == [0, -1, 0]
    assert np.sign(record.command.dp_kpa - 27.5).tolist() == [0, 1, 0]


def test_what_the_hall_has_shown_survives_a_restart_and_replays():
    first = simulate("baseline", 3600, "loop.period_s=10", "workload.scale=1.3")[-1].before.learned
    again = simulate("baseline", 100, "loop.period_s=10", "workload.scale=0.2")
    known = again[-1].before.learned
    assert known.watched_s > 2000
    assert known.heaviest[0].max() > 0.9 * first.heaviest[0].max()
    with Reader(STATE) as reader:
        replayed = [seen.baseline.dp_kpa for _, seen in observations(reader, again[0].tick)]
    assert np.array(replayed) == pytest.approx(np.array([each.command.dp_kpa for each in again]))
    other = simulate("baseline", 100, "loop.period_s=10", "site.cdus=4")
    assert other[-1].before.learned.watched_s < 100
