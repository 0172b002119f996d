import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from coldloop import Because, Reading, Reason, Setpoints
from coldloop.config.load import load
from coldloop.control.proposals import validate
from coldloop.control.record import Offer, Rules
from coldloop.control.step import observe, state_after, step
from coldloop.model import hall_of
from coldloop.points import POINTS
from coldloop.signals import Proposal
from coldloop_plugins.ppo.contract import Sight
from coldloop_plugins.ppo.training.environment import CoolingEnv
from coldloop_plugins.ppo.training.hall import Halls
from coldloop_plugins.ppo.training.twins import Twins
from coldloop_plugins.ppo.vectors import Vectors
from tests.ppo.scenes import AI_HALL
from tests.support import ROOT

IN_FORCE = (("supply", "_k"), ("dp", "_kpa"), ("valves", ""), ("tower", "_k"))

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    "overrides", [[], ["site.cdus=2", "site.branches=[1, 4]", "plant.noise_k=0.2"]], ids=len
)
def test_the_twin_passes_gymnasiums_checker(overrides):
    check_env(gymnasium.make("Coldloop-v0", overrides=overrides).unwrapped)


def test_a_users_fmu_passes_gymnasiums_checker(other_fmu):
    overrides = [f"plant.path={other_fmu}", "plant.settle_s=0"]
    with CoolingEnv(ROOT / "examples/other-plant/config.toml", overrides) as env:
        check_env(env, skip_render_check=True)
        assert env.action_space.shape == (3 + 3 + 9 + 1,)


def test_a_real_plants_config_runs_its_model_with_only_the_actuators_that_it_maps():
    settings = load(ROOT / "examples/modbus.toml")
    with pytest.warns(UserWarning, match="only a guide"):
        env = CoolingEnv(ROOT / "examples/modbus.toml")
    assert env.actuated.keys() == settings.layout.actuators < {"supply", "dp", "valve", "tower"}
    check_env(env, skip_render_check=True)


def test_a_plugin_builds_the_same_observation_and_reads_the_same_action():
    settings, env = load(AI_HALL), CoolingEnv(AI_HALL)
    vector, info = env.reset(seed=2)
    points = {POINTS[name].field for name in settings.layout.sensors} & info.keys()
    fans_w = info["fan_power_per_cdu_w"] * settings.layout.n_cdus
    in_force = [info[f"{name}_in_force{unit}"] for name, unit in IN_FORCE]
    reading = Reading(
        **{name: info[name] for name in points}, fan_power_w=fans_w, in_force=Setpoints(*in_force)
    )
    vectors = Vectors(hall_of(settings), settings.limits)
    seen = observe(reading, None, settings.rules, 0, 0.0).observation
    assert vectors.observe(seen) == pytest.approx(vector, abs=1e-3)
    proposal = vectors.propose(np.ones(env.action_space.shape))
    assert (proposal.valves, *proposal.dp_kpa) == (None, *[250] * 4)


@pytest.mark.parametrize(("asked", "rule", "moved_k"), [(1, "slew", 1.5), (np.nan, "finite", 0)])
def test_actions_go_through_the_guard(asked, rule, moved_k):
    env = CoolingEnv()
    _, before = env.reset(seed=1)
    observation, reward, *_, after = env.step(np.full(env.action_space.shape, asked))
    assert rule in after["limited"]
    assert after["supply_in_force_k"] - before["supply_in_force_k"] == pytest.approx(moved_k)
    assert np.isfinite([*observation, reward]).all()


def test_an_episode_is_cut_short_at_its_length():
    env = CoolingEnv(episode_steps=3)
    env.reset(seed=0)
    action = np.zeros(env.action_space.shape)
    assert [env.step(action)[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(action)


def test_a_policy_is_given_in_training_what_it_is_given_in_service():
    settings = load(None, ["site.cdus=2", "site.branches=[2, 3]", "limits.branch_trip_k=313"])
    halls, random = Halls(settings, Twins(settings)), np.random.default_rng(3)
    halls.reset(random, 40)
    rules, state = Rules(halls.site, settings.limits, settings.objective, 15.0), None
    trips = 0
    for tick in range(40):
        seen = {name: value[0] for name, value in halls.seen.items() if name != "dp_kpa"}
        sensed = observe(Reading(**seen), state, rules, tick, 15.0 * tick)
        # Sensing rounds, which could break a tie for the hottest branch another way.
        halls.seen["branch_temperature_k"] = sensed.reading.branch_temperature_k[None]
        served = Sight(halls.site, sensed.observation).values(halls.offered)
        for name, value in halls.values().items():
            assert value == pytest.approx(served[name], rel=1e-5, abs=1e-3), name
        asked = [random.uniform(300, 320, 2), random.uniform(20, 45, 2), random.random(5), 310.0]
        # Training has the guard alone, and constant setpoints meet nothing else on their way.
        fields = dict(zip(Setpoints.__slots__, asked, strict=True))
        proposal = validate(
            Proposal(**fields, reasons=[Reason(Because.CONSTANT, "dp")]), halls.site
        )
        state = state_after(step(sensed, Offer(controller="x", proposal=proposal), time=0.0))
        halls.step(Setpoints(*(np.asarray(each)[None] for each in asked)))
        trips += halls.tripped.any()
    assert 0 < trips < 40


def test_copies_of_a_varied_scenario_agree_and_scenarios_differ():
    settings = load()
    halls = Halls(settings, Twins(settings, scenarios=8, copies=2, varied=True))
    halls.reset(np.random.default_rng(0), 5)
    for _ in range(5):
        halls.step(halls.command)
    seen, true = halls.seen["branch_temperature_k"], halls.true["branch_temperature_k"]
    assert np.array_equal(seen[::2], seen[1::2])
    assert len(np.unique(seen[:, 0])) == 8
    assert (seen != true).all()


def test_a_delayed_sensor_shows_the_past():
    settings = load(None, ["plant.delay_s=30"])
    halls, truths = Halls(settings, Twins(settings)), []
    halls.reset(np.random.default_rng(0), 5)
    for _ in range(5):
        halls.step(halls.command)
        truths.append(halls.true["branch_temperature_k"])
    assert np.array_equal(halls.seen["branch_temperature_k"], truths[-3])
