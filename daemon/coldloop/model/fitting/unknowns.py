"""The numbers that a fit may move, and how far from the usual each may plausibly be.

A fitted number is the usual one times a factor for the whole hall and, for a CDU's, times a factor
of its own. So a CDU whose trends say little borrows from the others. Factors are logarithms here.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from coldloop.config.model import Rejection
from coldloop.model.evidence import EVERY, Doubt
from coldloop.model.fitting.comparison import Comparison
from coldloop.model.fitting.history import Table
from coldloop.model.fitting.solver import Problem
from coldloop.model.hall import NUMBERS, WATER_J_PER_KG_K, Hall, Part, scope_of
from coldloop.points import Scope
from coldloop.site import Floats

#: The prior's standard deviations: for the whole hall, and for one CDU beside the others.
AT_REST = {
    "flow_kg_per_s": (0.4, 0.25),
    "dp_law": (0.15, 0.03),
    "captured": (0.12, 0.04),
    "shared_heat": (1.2, 0.3),
    "valve_law": (0.4, 0.1),
    "chip_k_per_w": (0.6, 0.25),
    "chip_law": (0.7, 0.15),
    "cdu_pump_w": (0.8, 0.25),
    "cdu_pump_idle_w": (0.7, 0.15),
    "cdu_pump_law": (0.1, 0.02),
    "exchanger_w_per_k": (0.5, 0.2),
    "secondary_film": (0.25, 0.0),
    "primary_film": (0.35, 0.0),
    "primary_kg_per_s": (0.35, 0.15),
    "valve_span": (0.3, 0.04),
    "valve_authority": (0.6, 0.1),
    "plant_pump_w": (0.8, 0.0),
    "plant_pump_idle_w": (1.0, 0.0),
    "plant_pump_law": (0.4, 0.0),
    "fan_w": (0.6, 0.0),
    "fan_idle_w": (1.5, 0.0),
    "fan_law": (0.1, 0.0),
    "tower_air": (0.5, 0.0),
    "tower_kg_per_s": (0.4, 0.0),
    "plant_exchanger_w_per_k": (0.5, 0.0),
    "cooler_w_per_k": (0.5, 0.0),
    "cooler_air_w_per_k": (0.5, 0.0),
    "air_film": (0.5, 0.0),
    "water_film": (0.6, 0.0),
    "pad_effectiveness": (0.3, 0.0),
    "pads_from_k": (0.012, 0.0),
    "pads_span_k": (0.7, 0.0),
    "chiller_capacity_w": (0.3, 0.0),
    "chiller_efficiency": (0.35, 0.0),
    "chiller_lift_k": (0.35, 0.0),
    "chiller_idle_w": (1.2, 0.0),
    "chiller_offset_k": (0.8, 0.0),
}
CDU_LAGS = {
    "cabinet_kg": (0.9, 0.3),
    "supply_kg": (0.8, 0.3),
    "valve_lag_s": (0.9, 0.3),
    "pump_lag_s": (1.3, 0.2),
    "chip_lag_s": (0.6, 0.2),
}
PLANT_LAGS = dict.fromkeys(
    ("loop_kg", "pipe_kg", "basin_kg", "fan_lag_s", "chiller_lag_s"), (0.7, 0.0)
)
_PRIOR = AT_REST | CDU_LAGS | PLANT_LAGS

_MOST_FACTOR = 4.5
_SMALLER = np.linspace(0.0, 0.9, 10)
#: The model's step is half its shortest lag, so quicker ones would only make it slow.
_SHORTEST_LAG_S = 20.0

Model = Callable[[Hall], Table]


@dataclass
class Unknowns:
    usual: Hall
    #: By name: one factor for the hall, and one for each CDU.
    common: dict[str, float] = field(default_factory=dict)
    own: Table = field(default_factory=dict)
    #: The covariance of each set that was solved together. A name for the hall ends in EVERY.
    covariances: dict[tuple[str, ...], Floats] = field(default_factory=dict)
    #: What a number cannot be under, by what was seen.
    least: dict[str, float] = field(default_factory=dict)

    def copy(self, usual: Hall) -> "Unknowns":
        found = dict(self.common), dict(self.own), dict(self.covariances)
        return Unknowns(usual, *found, self.least)

    @property
    def hall(self) -> Hall:
        return self._scaled(self._logs())

    @property
    def surprise(self) -> float:
        """How unlikely these are before any data, as a logarithm."""
        parts = [(log / _PRIOR[name][0]) ** 2 for name, log in self.common.items()]
        parts += [((log / _PRIOR[name][1]) ** 2).sum() for name, log in self.own.items()]
        return sum(parts) / 2

    def fit_each(self, names: Collection[str], model: Model, data: Comparison, rounds: int) -> None:
        """Each CDU's own factors."""
        names = [name for name in self._present(names) if _PRIOR[name][1]]
        cdus, logs = self.usual.site.n_cdus, self._logs()
        before = np.stack([self.own.get(name, np.zeros(cdus)) for name in names], -1)
        common = np.array([self.common.get(name, 0.0) for name in names])

        def moved(x: Floats) -> Hall:
            tried = np.moveaxis(common + x, -1, 0)[:, :, None]
            return self._scaled(logs | dict(zip(names, tried, strict=True)))

        lowest, highest = (
            np.stack(e, -1) - common for e in zip(*map(self._room, names), strict=True)
        )
        sd = np.array([_PRIOR[name][1] for name in names])
        problem = Problem(lambda x: data.misses(model(moved(x)), len(x), True), sd, lowest, highest)
        if "exchanger_w_per_k" in names:
            # One that is too large always holds its setpoint, so no slope leads to the smaller.
            along = np.array(names) == "exchanger_w_per_k"
            before = problem.best(before - _SMALLER[:, None, None] * along)
        found, covariance = problem.solve(before, rounds)
        self._keep(tuple(names), covariance)
        for name, own, log in zip(names, found.T, common, strict=True):
            # What the CDUs share is more plausibly the hall's.
            for_all, for_one = np.square(_PRIOR[name])
            self.common[name] = float((log + own).mean() * for_all / (for_all + for_one / cdus))
            self.own[name] = log + own - self.common[name]

    def fit_all(self, names: Collection[str], model: Model, data: Comparison, rounds: int) -> None:
        """The whole hall's factors."""
        names, logs = self._present(names), self._logs()
        own = [self.own.get(name, np.zeros(1)) for name in names]

        def moved(x: Floats) -> Hall:
            tried = zip(names, np.moveaxis(x, -1, 0), own, strict=True)
            return self._scaled(logs | {name: log[..., None] + each for name, log, each in tried})

        rooms = [np.array(self._room(name)) - each for name, each in zip(names, own, strict=True)]
        lowest, highest = np.array([(low.max(), high.min()) for low, high in rooms]).T
        sd = np.array([_PRIOR[name][0] for name in names])
        problem = Problem(
            lambda x: data.misses(model(moved(x)), len(x), False), sd, lowest, highest
        )
        before = np.array([[self.common.get(name, 0.0) for name in names]])
        found, covariance = problem.solve(before, rounds)
        self.common |= dict(zip(names, found[0].tolist(), strict=True))
        keys = tuple(name + EVERY * (NUMBERS[name].scope is not Scope.SITE) for name in names)
        self._keep(keys, covariance[0])

    def _keep(self, keys: tuple[str, ...], covariance: Floats) -> None:
        others = {k: v for k, v in self.covariances.items() if not set(k) & set(keys)}
        self.covariances = others | {keys: covariance}

    def doubt(self) -> Doubt:
        """What the fit left open. A lag that it never saw is as open as before."""
        sd: dict[str, float | Floats] = {}
        together = {}
        for names, covariance in self.covariances.items():
            # A branch's own doubt is not kept: it would be its CDU's, repeated.
            kept = [at for at, name in enumerate(names) if scope_of(name) is not Scope.BRANCH]
            names, covariance = tuple(names[i] for i in kept), covariance[..., kept, :][..., kept]
            each = np.sqrt(covariance.diagonal(axis1=-2, axis2=-1))
            sd |= dict(zip(names, each.T, strict=True))
            together[names] = (covariance / each[..., None] / each[..., None, :]).clip(-1, 1)
        for name in self._present(CDU_LAGS | PLANT_LAGS):
            key = name + EVERY * (NUMBERS[name].scope is not Scope.SITE)
            sd.setdefault(key, 0.4)
        return Doubt(sd, together)

    def _present(self, names: Collection[str]) -> list[str]:
        """Those that this hall has a use for."""
        hall, site = self.usual, self.usual.site
        parts = {
            Part.FANS: hall.rejection is not Rejection.NONE,
            Part.TOWER: hall.rejection is Rejection.TOWER,
            Part.COOLER: hall.rejection is Rejection.DRY_COOLER,
            Part.CHILLER: hall.has_chiller,
        }
        unused = {
            ("shared_heat", "valve_law"): site.n_branches == site.n_cdus,
            ("chip_k_per_w", "chip_law", "chip_lag_s"): not hall.physics.has_chips,
            ("valve_span", "valve_authority"): "primary_valve" not in site.sensors,
            ("tower_kg_per_s", "plant_exchanger_w_per_k"): not hall.isolated,
            ("pads_from_k", "pads_span_k"): not hall.pad_effectiveness,
            ("primary_film", "plant_pump_idle_w", "plant_pump_law"): not hall.throttled,
        }
        left_out = {name for group, absent in unused.items() if absent for name in group}
        return [
            name
            for name in names
            if name not in left_out
            and parts.get(NUMBERS[name].part, True)
            and np.all(getattr(hall, name))
        ]

    def _room(self, name: str) -> tuple[Floats, Floats]:
        """The lowest and highest factor, for each CDU."""
        hall, ones = self.usual, np.ones(self.usual.site.n_cdus)
        value, least = float(np.max(getattr(hall, name))), self.least.get(name, 0.0) or 1e-30
        if name in ("valve_lag_s", "fan_lag_s", "chiller_lag_s"):
            least = _SHORTEST_LAG_S
        elif name in ("loop_kg", "basin_kg"):
            plant = self.hall.physics.plant
            flow = plant.outer_flow(plant.most_flow) if name == "basin_kg" else plant.most_flow
            least = _SHORTEST_LAG_S * float(flow) / WATER_J_PER_KG_K
        lowest = max(np.log(least / value), -_MOST_FACTOR)
        return lowest * ones, min(np.log(NUMBERS[name].most / value), _MOST_FACTOR) * ones

    def _logs(self) -> Table:
        return {name: log + self.own.get(name, np.zeros(1)) for name, log in self.common.items()}

    def _scaled(self, logs: Table) -> Hall:
        """Each has a last axis: of the CDUs, or of 1."""
        site, factors = self.usual.site, {}
        for name, log in logs.items():
            if NUMBERS[name].scope is Scope.SITE:
                log = log[..., 0]
            elif NUMBERS[name].scope is Scope.BRANCH and log.shape[-1] > 1:
                log = site.per_branch(log)
            factors[name] = np.exp(log)
        return self.usual.scaled(factors, each=True)
