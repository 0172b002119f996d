"""Corrects the hall's model from the readings, and scores its predictions."""

import math
from typing import Any

import numpy as np

from coldloop import Bools, Floats, Observation
from coldloop.model import Exchange, Hall
from coldloop_plugins.predictive import learning
from coldloop_plugins.predictive.learning import OFFSET, Kalman, fade, like
from coldloop_plugins.predictive.prior import design_w, exchanger_doubt, is_the_sites
from coldloop_plugins.predictive.pumps import PumpLag
from coldloop_plugins.predictive.readings import Readings, Sample

_PERIOD_S = 120.0
# An error lasts for about this long, so readings closer together than this say little more.
_INDEPENDENT_S = 300.0
_ERROR_MEMORY_S = 600.0
_SENSOR_K, _CHIP_SENSOR_K, _METER = 0.1, 0.3, 0.1
#: A supply this far over its setpoint shows what the exchanger can do, and no more.
_STARVED_K, _PLAINLY_STARVED_K, _LIGHT = 0.3, 2.0, 0.45
#: No branch carries this many times a usual full load: its water would be near boiling.
_WILD = 5.0
_NEARLY_OPEN = 0.88
_TELLING_K, _SIZE_RANGE = 0.6, (0.01, 100.0)
#: How much slower than its model the hall may be to answer, and its racks quicker to warm.
_SLUGGISH = {"valve_lag_s": 1.0, "pump_lag_s": 1.0, "fan_lag_s": 0.5, "cabinet_kg": -0.5}
#: The part for the pumps, where their pressure shows how quick they are.
_MEASURED = 0.4
_SLUGGISH_BY = {"fitted": 0.4, "written": 0.4, "described": 0.6, "frontier": 0.15}


class Estimator:
    """`hall` is the best guess. `wary` is the worse one that the ceilings are kept on."""

    def __init__(self, prior: Hall, fitted_to: frozenset[str], tolerance_k: float) -> None:
        """`fitted_to` are the sensors that the fit had, if there was one."""
        site, fitted = prior.site, prior.fitted
        self.site, self._prior, self._tolerance_k = site, prior, tolerance_k
        self.readings = Readings(prior)
        self.branches = Kalman(learning.BRANCH, (site.n_branches,), fitted)
        self.chips = Kalman(learning.CHIP, (site.n_branches,), fitted)
        self.cdus = Kalman(learning.CDU, (site.n_cdus,), fitted)
        if fitted and prior.doubt.sd:
            self.cdus.narrowed(exchanger_doubt(prior))
        self._fitted_to = fitted_to
        self._pumps = PumpLag(prior)
        self.central = Kalman(learning.CENTRAL, (), fitted)
        #: Each CDU's size over the prior's, or NaN until its rise has been large enough to tell.
        self.size = np.full(site.n_cdus, 1.0 if is_the_sites(prior) else np.nan)
        #: The recent error of each CDU's worst branch, as a root mean square.
        self.error_k = np.zeros(site.n_cdus)
        #: The CDUs whose predictions have been poor.
        self.lost = np.zeros(site.n_cdus, bool)
        self._starved_for = np.zeros(site.n_cdus)
        self._waited_s = 0.0
        self._rebuild()

    def save(self) -> dict[str, Any]:
        filters = {name: [each.mean, each.covariance] for name, each in self._filters().items()}
        return {
            "prior": self._prior.fingerprint,
            "size": self.size,
            "filters": filters,
            "pumps": self._pumps.save(),
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Corrections to one model say nothing of another, such as a new fit."""
        if state["prior"] != self._prior.fingerprint:
            return False
        self.size = np.reshape(state["size"], self.size.shape).astype(float)
        self._pumps.restore(state["pumps"])
        for name, each in self._filters().items():
            mean, covariance = state["filters"][name]
            each.mean, each.covariance = like(each.mean, mean), like(each.covariance, covariance)
        self._rebuild()
        return True

    def _filters(self) -> dict[str, Kalman]:
        return {name: getattr(self, name) for name in ("branches", "chips", "cdus", "central")}

    def _rebuild(self) -> None:
        rated_w = self.site.sum_by_cdu(self._prior.full_load_w)
        self._sized = self._prior.resized(rated_w * np.nan_to_num(self.size, nan=1.0))
        self._correct()

    def update(self, seen: Observation, dt_s: float) -> None:
        """A `dt_s` of infinity marks a first reading, or the first after a gap."""
        self.readings.take(seen, self.hall, self.lags_s.branch, self._most_w, dt_s)
        if "dp" in self.site.actuators and "pressure" in self.site.sensors:
            self._pumps.update(seen, dt_s)
        if np.isnan(self.size).any():
            self._resize()
        self._waited_s += _PERIOD_S if dt_s == math.inf else dt_s
        if self._waited_s >= _PERIOD_S - 1e-6:
            self._learn(self._waited_s)
            self._correct()
            self._waited_s = 0.0

    @property
    def air_k(self) -> tuple[Floats, Floats]:
        """The wet and the dry bulb, as the central plant behaves."""
        recent, offset_k = self.readings.now, self.central[OFFSET]
        return recent.wet_bulb_k + offset_k, recent.dry_bulb_k + offset_k

    @property
    def water_k(self) -> float:
        now = self.readings.now
        return float(now.tower_k if np.isnan(now.water_k) else now.water_k)

    def supply_k(self, at: Sample) -> Floats:
        """As measured; or else its setpoint, if the facility water allows."""
        if not np.isnan(at.supply_k).any():
            return at.supply_k
        return np.where(np.isnan(at.supply_k), self._exchange(self.hall, at).supply_k, at.supply_k)

    def factors(self) -> dict[str, float]:
        logs = {name: each[name].mean() for each in self._filters().values() for name in each.names}
        logs["pump_lag_s"] = np.log(self._pumps.lag_s / self._prior.pump_lag_s).mean()
        return {name: round(math.exp(log), 3) for name, log in logs.items() if name != OFFSET}

    def _correct(self) -> None:
        site, sized = self.site, self._sized
        flows = np.exp(self.branches["flow"])
        factors = {name: np.exp(self.central[name]) for name in self.central.names[1:]}
        factors |= {
            "flow": site.sum_by_cdu(flows * sized.physics.natural),
            "branch_flow": flows,
            "pump_lag_s": self._pumps.lag_s / sized.pump_lag_s,
            "chips": np.exp(self.chips["chips"]),
            "exchanger": np.exp(self.cdus["exchanger"]),
        }
        # These belong to a CDU, whose branches pool what each has learned.
        for each in self.branches, self.chips:
            pooled = site.mean_by_cdu(each.mean[:, 2:].T)
            each.mean[:, 2:] = site.per_branch(pooled).T
            factors |= dict(zip(each.names[2:], np.exp(pooled), strict=True))
        self.hall = sized.scaled(factors, each=True)
        by = _SLUGGISH_BY[sized.origin]
        worse = {name: np.exp(by * part) for name, part in _SLUGGISH.items()}
        if "pressure" in site.sensors:
            worse["pump_lag_s"] = np.exp(by * _MEASURED)
        worse["exchanger"] = np.exp(-np.sqrt(self.cdus.covariance[:, 0, 0]))
        self.wary = self.hall.scaled(worse, each=True)
        self.lags_s = self.hall.physics.lags_s
        self.design_w = design_w(self.hall)
        most_w = site.per_branch(np.where(np.isnan(self.size), np.inf, _WILD * self.design_w))
        self._most_w = most_w * self.hall.physics.natural

    def _resize(self) -> None:
        """Sizes each CDU by the first rise that is large enough to tell."""
        site, now = self.site, self.readings.now
        supply_k = np.where(np.isnan(now.supply_k), now.supply_set_k, now.supply_k)
        rise_k = site.mean_by_cdu(now.branch_k) - supply_k
        expected_k = site.mean_by_cdu(self.hall.physics.rise(now.felt_w, now.dp_kpa, now.valves)[0])
        telling = np.isnan(self.size) & (rise_k > _TELLING_K) & (expected_k > 0.02)
        telling &= ~self.readings.blind
        if telling.any():
            size = np.clip(expected_k / np.fmax(rise_k, _TELLING_K), *_SIZE_RANGE)
            # A hall that is not at rest is easily off by this much, which is left to the filters.
            self.size = np.where(telling, np.where(abs(np.log(size)) < 0.3, 1.0, size), self.size)
            self._rebuild()

    def _learn(self, dt_s: float) -> None:
        for each in self._filters().values():
            each.age(dt_s)
        halls, calm, recent = learning.nudged(self.hall), self.readings.calm, self.readings.recent
        weight = fade(dt_s, _INDEPENDENT_S)
        supply_k = self.supply_k(calm)
        self._learn_racks(halls, calm, recent, supply_k, dt_s)
        self._learn_exchangers(halls, calm, recent, weight)
        if "tower" in self.site.actuators or "pump_power" in self.site.sensors:
            self._learn_central(halls, calm, recent, supply_k, weight)

    def _learn_racks(
        self, halls: Hall, calm: Sample, recent: Sample, supply_k: Floats, dt_s: float
    ) -> None:
        site, weight = self.site, fade(dt_s, _INDEPENDENT_S)
        rise_k, chip_k = halls.physics.rise(calm.felt_w, calm.dp_kpa, calm.valves)
        inlet_k = site.per_branch(np.where(self.readings.blind, np.nan, supply_k))
        # What is still moving is forgiven an error of timing.
        moving = np.abs(recent.felt_w - calm.felt_w) / (np.maximum(recent.felt_w, calm.felt_w) + 1)
        moving += site.per_branch(np.abs(recent.dp_kpa / np.maximum(calm.dp_kpa, 1.0) - 1))
        shifted_k = site.per_branch(np.nan_to_num(np.abs(recent.supply_k - calm.supply_k)))
        slack_k = 0.7 * (moving * rise_k[0] + shifted_k)

        error_k = calm.branch_k - inlet_k - rise_k[0] - self.branches[OFFSET]
        slopes = self.branches.slopes(rise_k)
        unsure_k = np.sqrt(np.vecdot(np.vecdot(self.branches.covariance, slopes[:, None]), slopes))
        missed_k = np.maximum(np.abs(error_k) - slack_k - unsure_k, 0.0)
        self._score(site.max_by_cdu(missed_k), dt_s)
        self.branches.doubt(missed_k > 3 * _SENSOR_K, fade(dt_s, _ERROR_MEMORY_S))
        self.branches.learn(slopes, error_k, (_SENSOR_K + slack_k) ** 2 / weight)
        self.branches.weigh(slopes, rise_k[0])
        if halls.physics.has_chips:
            error_k = calm.chip_k - inlet_k - chip_k[0] - self.chips[OFFSET]
            spread_k = _CHIP_SENSOR_K + moving * chip_k[0] + shifted_k
            self.chips.doubt(np.abs(error_k) > 3 * spread_k, fade(dt_s, _ERROR_MEMORY_S))
            self.chips.learn(slopes := self.chips.slopes(chip_k), error_k, spread_k**2 / weight)
            self.chips.weigh(slopes, chip_k[0])

    def _score(self, missed_k: Floats, dt_s: float) -> None:
        # The bound lets one wild reading lose a CDU at once, but not for hours.
        squared = np.minimum(missed_k, 5 * self._tolerance_k) ** 2
        change = np.nan_to_num(squared - self.error_k**2)
        self.error_k = np.sqrt(self.error_k**2 + fade(dt_s, _ERROR_MEMORY_S) * change)
        self.lost = self.error_k > np.where(self.lost, 0.5, 1.0) * self._tolerance_k

    def _exchange(self, hall: Hall, at: Sample) -> Exchange:
        physics = hall.physics
        heat_w = physics.cdu_heat_w(at.felt_w, at.dp_kpa)
        water_k = at.tower_k if np.isnan(at.water_k) else at.water_k
        inlet_k = physics.inlet_k(heat_w.sum(-1), water_k)
        supply_k = np.where(np.isnan(at.supply_k), at.supply_set_k, at.supply_k)
        return physics.exchange(heat_w, at.dp_kpa, supply_k, inlet_k)

    def _learn_exchangers(self, halls: Hall, calm: Sample, recent: Sample, weight: float) -> None:
        """A supply that holds its setpoint shows only that the exchanger can do at least that."""
        readings, by_cdu = self.readings, self.site.sum_by_cdu
        taken = self._exchange(halls, calm)
        coldest_k = taken.coldest_k
        error_k = np.where(readings.blind | self.lost, np.nan, calm.supply_k - coldest_k[0])
        over_k = np.minimum(
            calm.supply_k - calm.supply_set_k, recent.supply_k - recent.supply_set_k
        )
        # Under a light load a valve's loop is so slow that it looks as if it had no more to give.
        light = by_cdu(calm.felt_w) < _LIGHT * self.design_w
        starved: Bools = over_k > np.where(light, _PLAINLY_STARVED_K, _STARVED_K)
        starved = np.where(
            np.isnan(calm.valve), starved, np.minimum(calm.valve, recent.valve) > 0.96
        )
        if "supply" not in self.site.actuators:
            holding = ~(calm.valve > 0.96) & (error_k > 1.5) | (over_k < 0)
            moved_k = np.where(holding, calm.supply_k - readings.their_supply_k, 0.0)
            readings.their_supply_k = readings.their_supply_k + weight * moved_k
            starved &= ~holding
        self._starved_for = np.where(starved, self._starved_for + weight, 0.0)
        error_k = np.where((self._starved_for > 0.6) | (error_k < 0), error_k, np.nan)
        if np.isnan(calm.water_k) and "tower" not in self.site.actuators:
            # With no sensor on the facility water, that is the likelier thing to be wrong.
            if np.isfinite(error_k).any():
                readings.their_water_k += weight * float(np.clip(np.nanmean(error_k), -3.0, 3.0))
            return
        moved_k = np.abs(recent.supply_k - calm.supply_k) + np.abs(recent.tower_k - calm.tower_k)
        moved_k += 10 * by_cdu(np.abs(recent.felt_w - calm.felt_w)) / self.design_w
        spread_k = 2 * _SENSOR_K + 3 * moved_k
        self.cdus.doubt(error_k > 2 * spread_k, weight)
        self.cdus.learn(self.cdus.slopes(coldest_k), error_k, spread_k**2 / weight)
        if self.hall.throttled and "primary_valve" in self._fitted_to:
            # A valve that is nearly wide open shows how much is left, since its curve is known.
            opening = halls.physics.primary_valve(taken.duty, taken.primary_w_per_k)
            telling = (calm.valve > _NEARLY_OPEN) & (opening[0] < 1) & ~starved & ~self.lost
            error = np.where(telling & ~readings.blind, calm.valve - opening[0], np.nan)
            spread = 0.005 + 0.2 * (1 - calm.valve) + 0.05 * moved_k
            self.cdus.learn(self.cdus.slopes(opening), error, spread**2 / weight)
        elif self.hall.throttled:
            # Whatever its curve, a valve passes no more of the full flow than it is open.
            share = np.log(taken.primary_w_per_k / halls.physics.most_primary)
            error = np.log(np.maximum(calm.valve, 0.05)) - share[0]
            error = np.where(light | self.lost | readings.blind | (error > 0), np.nan, error)
            self.cdus.learn(self.cdus.slopes(share), error, (_METER + moved_k) ** 2 / weight, False)

    def _learn_central(
        self, halls: Hall, calm: Sample, recent: Sample, supply_k: Floats, weight: float
    ) -> None:
        physics, sensors = halls.physics, self.site.sensors
        heat_w = physics.cdu_heat_w(calm.felt_w, calm.dp_kpa)
        total_w = heat_w.sum(-1)
        water_k = calm.tower_k if np.isnan(calm.water_k) else calm.water_k
        taken = physics.exchange(heat_w, calm.dp_kpa, supply_k, physics.inlet_k(total_w, water_k))
        # The first hall is tried twice, the second time in warmer air.
        air_k = self.central[OFFSET] + np.array([[0.0], [0.3]])
        plant = physics.central(
            total_w,
            taken.primary_w_per_k.sum(-1),
            calm.tower_k,
            calm.wet_bulb_k + air_k,
            calm.dry_bulb_k + air_k,
        )
        cdu_pumps_w = physics.cdu_pump_w(calm.dp_kpa).sum(-1) + 0 * air_k
        pumps_w = plant.pump_w + cdu_pumps_w * ("cdu_pump_power" not in sensors)
        # Powers are compared as ratios, lifted so that a fan at rest has one too.
        lift_w = 0.03 * self.hall.nominal_power_w
        meters = [(cdu_pumps_w, calm.cdu_pump_w.sum(), 1.0), (pumps_w, calm.pump_w, 1.0)]
        if "tower" in self.site.actuators:
            meters += [(plant.fan_w, calm.fan_w, lift_w), (plant.chiller_w, calm.chiller_w, lift_w)]
        pairs = [
            (np.log(ours + by), np.log(np.maximum(meter, 0.0) + by)) for ours, meter, by in meters
        ]
        if "tower" in self.site.actuators:
            pairs.append((_METER * plant.water_k / 0.3, _METER * calm.water_k / 0.3))
        moving = abs(recent.felt_w.sum() - calm.felt_w.sum()) / (calm.felt_w.sum() + 1.0)
        moving += abs(recent.tower_k - calm.tower_k) / 10
        moving += np.abs(recent.supply_set_k - calm.supply_set_k).mean() / 10
        before = self.central.mean
        for predicted, measured in pairs:
            if np.isfinite(measured):
                slopes = self.central.slopes(predicted[0])
                slopes[0] = (predicted[1, 0] - predicted[0, 0]) / 0.3
                error = measured - predicted[0, 0] - slopes @ (self.central.mean - before)
                self.central.learn(slopes, error, (_METER + 10 * moving) ** 2 / weight)
