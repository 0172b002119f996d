"""Runs the twin beside the plant, corrects it from the readings, and scores its predictions."""

import math
from dataclasses import fields, replace

import numpy as np

from coldloop import Floats, Observation, Setpoints, Site
from coldloop.twin import Outputs, State, Twin, nominal_power_w
from coldloop_plugins.predictive.learning import BranchCorrections, SharedFactors, fade
from coldloop_plugins.predictive.plant import DESIGN_W, FACTORS, PIVOT_KPA, Plant

# What is assumed of a central plant that has no sensors: an easy tower, and at first, water
# a little colder than the supply setpoint.
_UNSEEN_AIR_K, _UNSEEN_APPROACH_K, _UNSEEN_WATER_K = 290.0, 10.0, 3.0
_WATER_S, _WATER_RANGE_K = 400.0, (275.0, 330.0)
_SIZE_RANGE = (0.01, 100.0)
_RESIZE_S = 900.0
_ERROR_MEMORY_S = 600.0
# A moving temperature is forgiven an error of timing of about this much.
_TIMING_S, _MOST_FORGIVEN_K = 60.0, 4.0
# The twin's tower may differ from the real one by this much, which is what it learns from.
_TOWER_SLACK_K = 1.0
_SENSOR_K = 0.3
_POWER_SPREAD = 0.1
#: After a longer silence, the twin's state is worth less than a fresh steady one.
LONGEST_GAP_S = 900.0


class Estimator:
    def __init__(self, site: Site, seen: Observation, tolerance_k: float) -> None:
        self._site, self._tolerance_k = site, tolerance_k
        self._factors = SharedFactors()
        self._size = np.ones(site.n_cdus)
        # Sites sense pressure across different parts of the loop, so its scale is the limits'.
        middle_kpa = sum(seen.limits.dp_kpa) / 2
        self._kpa = 1.0 if 25 <= middle_kpa <= 38 else middle_kpa / PIVOT_KPA
        self._water_k = float(seen.command.supply_k.min()) - _UNSEEN_WATER_K
        self._air_k = math.nan
        self._squared_error = np.zeros(site.n_cdus)

        self.corrections = BranchCorrections(site.n_branches)
        self._metered_w = np.zeros(site.n_branches)
        #: The CDUs whose predictions have been poor, and those that lack a reading now.
        self.lost, self.blind = np.zeros((2, site.n_cdus), bool)
        self._unmet = np.ones(site.n_cdus, bool)
        self.restart(seen)

    @property
    def error_k(self) -> Floats:
        """The recent error of each CDU's worst branch, as a root mean square."""
        return np.sqrt(self._squared_error)

    @property
    def power_w(self) -> Floats:
        """Each branch's last known power, bounded so that a wild meter does not boil the twin."""
        most_w: Floats = 3 * DESIGN_W / self._site.per_branch(self._size)
        return np.fmin(self._metered_w, most_w)

    @property
    def state(self) -> State:
        return State(**{f.name: getattr(self._twin.state, f.name)[0] for f in fields(State)})

    def restart(self, seen: Observation) -> None:
        """Takes the plant to be at rest, and keeps all that was learned."""
        self._take(seen)
        self._first_sizes(seen)
        plants = self._plants()
        self._twin = Twin(self._site, plants.parameters, (len(FACTORS) + 1,), resolution_s=15.0)
        self._twin.settle(plants.as_twin(self.held), plants.sized(self.power_w), self.wet_bulb_k)
        self._recent_k = self._twin.state.branch_k[0]

    def update(self, seen: Observation, dt_s: float) -> None:
        site, before_w = self._site, self.power_w
        self._take(seen)
        if (self._unmet & ~self.blind).any():
            self.restart(seen)
            return
        plants = self._plants()
        self._twin.parameters = plants.parameters
        power_w = plants.sized((before_w + self.power_w) / 2)
        out = self._twin.step(plants.as_twin(self.held), power_w, self.wet_bulb_k, dt_s)

        supply_k = site.per_branch(out.supply_temperature_k)
        rise_k, twin_k = out.branch_temperature_k - supply_k, out.branch_temperature_k[0]
        moved_k = np.abs(twin_k - self._recent_k)
        self._recent_k = self._recent_k + fade(dt_s, _TIMING_S) * (twin_k - self._recent_k)
        measured_k = np.where(site.per_branch(self.blind), np.nan, seen.branch_temperature_k)
        above_k = measured_k - supply_k[0]

        missed_k = np.abs(above_k - self.corrections.as_predicted_k(rise_k[0]))
        missed_k -= np.minimum(moved_k, _MOST_FORGIVEN_K)
        self._score(site.max_by_cdu(np.maximum(missed_k, 0.0)), dt_s)
        branch_k = supply_k + self.corrections.above_supply_k(rise_k)
        self._learn_factors(seen, plants, replace(out, branch_temperature_k=branch_k), dt_s)
        spread_k = np.hypot(_SENSOR_K, moved_k)
        self.corrections.learn(rise_k[0], above_k, spread_k, site.per_branch(self.lost), dt_s)
        if "tower" not in site.actuators and math.isnan(seen.tower_temperature_k):
            unexplained_k = above_k - self.corrections.gain * rise_k[0]
            self._infer_water(seen, out.supply_temperature_k[0], unexplained_k, dt_s)
        self._tether(seen.tower_temperature_k)
        self._resize(dt_s)

    def _plants(self) -> Plant:
        self.plant = Plant(self._site, self._factors.best(), self._size, self._kpa)
        return Plant(self._site, self._factors.with_neighbours(), self._size, self._kpa)

    def _take(self, seen: Observation) -> None:
        """The twin's inputs. One that is unknown keeps its last value."""
        site = self._site
        self.blind = site.any_by_cdu(np.isnan(seen.branch_power_w + seen.branch_temperature_k))
        self._metered_w = np.where(
            np.isnan(seen.branch_power_w), self._metered_w, seen.branch_power_w
        )
        self._air_k = _first_known(seen.wet_bulb_k, self._air_k)
        self._water_k = _first_known(seen.tower_temperature_k, self._water_k)
        steered = "tower" in site.actuators
        easy_k = _UNSEEN_AIR_K if steered else self._water_k - _UNSEEN_APPROACH_K
        self.wet_bulb_k = _first_known(self._air_k, easy_k)

        # What the site does not let us write is taken to stay as it is.
        rest, offered, command = Setpoints.resting(site, 0.0), site.actuators, seen.command
        self.held = Setpoints(
            command.supply_k if "supply" in offered else rest.supply_k,
            command.dp_kpa if "dp" in offered else rest.dp_kpa * self._kpa,
            command.valves if "valve" in offered else rest.valves,
            command.tower_k if steered else np.asarray(self._water_k),
        )

    def _infer_water(
        self, seen: Observation, supply_k: Floats, above_k: Floats, dt_s: float
    ) -> None:
        """Where nothing tells how warm the facility's water is, the supply temperatures do."""
        unsensed_k = self._site.mean_by_cdu(above_k)
        error_k = np.where(
            np.isnan(seen.supply_temperature_k), unsensed_k, seen.supply_temperature_k - supply_k
        )
        wide_open = self._twin.state.opening[0] > 0.9
        telling = np.isfinite(error_k) & (wide_open | (error_k > 2 * _SENSOR_K))
        pull_k = np.where(telling, np.clip(error_k, -3.0, 3.0), 0.0).mean()
        water_k = self._water_k + fade(dt_s, _WATER_S) * pull_k
        self._water_k = float(np.clip(water_k, *_WATER_RANGE_K))

    def _first_sizes(self, seen: Observation) -> None:
        """Sizes each CDU when it is first read, by its rise, if that is large enough to tell."""
        self._plants()
        site, plant = self._site, self.plant
        held = plant.as_twin(self.held)
        twin_k = plant.settled(held, site.sum_by_cdu(self._metered_w), self.wet_bulb_k)
        sensed_k = seen.supply_temperature_k
        supply_k = np.where(np.isnan(sensed_k), twin_k.supply_temperature_k, sensed_k)
        rise_k = site.mean_by_cdu(seen.branch_temperature_k) - supply_k
        expected_k = site.mean_by_cdu(
            plant.rise_k(plant.mixed(self._metered_w), held.dp_kpa, held.valves)
        )
        telling = (rise_k > 1.0) & (expected_k > 0.02) & self._unmet & ~self.blind
        size = np.divide(rise_k, expected_k, out=self._size.copy(), where=telling)
        self._unmet = self._unmet & self.blind
        self._size = np.clip(size, *_SIZE_RANGE)

    def _score(self, missed_k: Floats, dt_s: float) -> None:
        # The bound lets one wild reading lose a CDU at once, but not for hours.
        squared = np.minimum(missed_k, 5 * self._tolerance_k) ** 2
        change = np.nan_to_num(squared - self._squared_error)
        self._squared_error = self._squared_error + fade(dt_s, _ERROR_MEMORY_S) * change
        self.lost = self.error_k > np.where(self.lost, 0.5, 1.0) * self._tolerance_k

    def _learn_factors(self, seen: Observation, plants: Plant, out: Outputs, dt_s: float) -> None:
        site = self._site
        fans = plants.factor["fan_power"]
        # Powers are compared as ratios, lifted so that a fan at rest has one too.
        lift_w = 0.03 * nominal_power_w(site) * fans[0]
        # Only their own scales learn from them: an odd fan curve must not pass for a weak tower.
        fans_w = fans * out.fan_power_w[0]
        pumps_w = plants.factor["pump_power"] * out.pump_power_w[0]
        steered = "tower" in site.actuators
        # A sensor of each kind counts as much, however many of them the site has.
        kinds = (
            (
                out.branch_temperature_k,
                np.where(site.per_branch(self.blind), np.nan, seen.branch_temperature_k),
                _SENSOR_K * math.sqrt(site.n_branches),
            ),
            (
                out.supply_temperature_k,
                np.where(self.blind, np.nan, seen.supply_temperature_k),
                _SENSOR_K * math.sqrt(site.n_cdus),
            ),
            (out.tower_temperature_k, seen.tower_temperature_k if steered else np.nan, _SENSOR_K),
            (np.log(fans_w + lift_w), np.log(seen.fan_power_w + lift_w), _POWER_SPREAD),
            (np.log(pumps_w), np.log(np.maximum(seen.pump_power_w, 1.0)), 3 * _POWER_SPREAD),
        )
        self._factors.learn(
            np.column_stack([predicted for predicted, _, _ in kinds]),
            np.hstack([measured for _, measured, _ in kinds]),
            np.hstack([np.full(np.size(measured), spread) for _, measured, spread in kinds]),
            dt_s,
        )

    def _tether(self, tower_k: float) -> None:
        """Keeps one CDU's faulty meter from warming every other CDU of the twin."""
        state = self._twin.state
        apart_k = np.nan_to_num(tower_k - state.basin_k[0])
        pull_k = apart_k - np.clip(apart_k, -_TOWER_SLACK_K, _TOWER_SLACK_K)
        self._twin.state = replace(
            state,
            hot_k=state.hot_k + pull_k,
            cold_k=state.cold_k + pull_k,
            basin_k=state.basin_k + pull_k,
        )

    def _resize(self, dt_s: float) -> None:
        """Moves the gain that a CDU's branches share into its size, where the tower feels it."""
        site, state = self._site, self._twin.state
        wanted = site.mean_by_cdu(self.corrections.gain) ** fade(dt_s, _RESIZE_S)
        size = np.clip(self._size * wanted, *_SIZE_RANGE)
        grown, self._size = site.per_branch(size / self._size), size
        self.corrections.hand_over(grown)
        supply_k = site.per_branch(state.supply_k)
        self._twin.state = replace(state, branch_k=supply_k + grown * (state.branch_k - supply_k))
        self.plant.size = size


def _first_known(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value
