"""How much hotter than at rest the racks get, for a while, when a job starts.

The twin is run through the start of the heaviest job, from a few loads, pressures and supplies,
with the pumps sent to their most as soon as the job is seen. A primary valve that idles nearly
shut makes the surge large, and quick pumps make it less than nothing. All of it moves with the
facility water, so one table serves every plan until the hall or the weather has changed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from coldloop import Floats, Limits, Setpoints
from coldloop.model import Outputs, Twin, steady_state
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.scope import Scope

#: The load before the job, as a part of the job's.
_LOADS = np.array([0.1, 0.45, 0.8])
#: The pressure, as a part of its range.
_PRESSURES = np.array([0.0, 0.4, 1.0])
#: How far the supply is over the coldest that it could be, as a part of how far the return then is
#: over the facility water. So each stands for one opening of the primary valve, at any load.
_GAPS = np.array([0.0, 0.08, 0.25, 0.7, 2.0, 6.0])
#: Until there is a table: the surge of a job from nothing, as a part of its rise.
_UNTRIED = 0.4
#: So many branches' steps are taken in one decision, which spreads a large hall's over several.
_WORK = 300_000
_FIRST_STEP_S, _GROWTH, _LONGEST_STEP_S = 6.0, 1.15, 40.0


@dataclass(frozen=True)
class Table:
    #: Each CDU's job, and the rise that it makes.
    job_w: Floats
    rise_k: Floats
    low_kpa: Floats
    high_kpa: Floats
    #: For each watt that the job adds. The axes are load, gap, pressure and CDU.
    surge_k_per_w: Floats

    def gaps_k(self, span_k: Floats) -> Floats:
        """The gaps that are tried, on a new axis before the last two. The widest is never small."""
        gaps_k: Floats = _GAPS[:, None, None] * np.maximum(span_k, 0.02 * self.rise_k)
        gaps_k[..., -1, :, :] = np.maximum(gaps_k[..., -1, :, :], 1.3 * self.rise_k)
        return gaps_k

    def at(self, load_w: Floats, dp_kpa: Floats) -> Floats:
        """From each CDU's load, and rows of pressures. The axes are gap, row and CDU."""
        part = (dp_kpa - self.low_kpa) / np.maximum(self.high_kpa - self.low_kpa, 1e-9)
        by_load = np.einsum("ln,lgpn->gpn", _hats(_LOADS, load_w / self.job_w), self.surge_k_per_w)
        result: Floats = np.einsum("prn,gpn->grn", _hats(_PRESSURES, part), by_load)
        return result


def _hats(nodes: Floats, values: Floats) -> Floats:
    """Each node's weight in a linear interpolation."""
    return np.array([np.interp(values, nodes, row) for row in np.eye(len(nodes))])


class Surge:
    table: Table

    def __init__(self) -> None:
        self._made_for: Floats = np.empty(0)
        self._making: Iterator[Table | None] | None = None

    def update(
        self, model: Estimator, scope: Scope, limits: Limits, job_w: Floats, delay_s: float
    ) -> None:
        """`job_w` is by branch, and `delay_s` is how long a job may go unseen."""
        site, hall = model.site, model.wary
        job_w = np.maximum(job_w, 0.05 * site.per_branch(model.design_w) * site.equal_shares)
        rise_k = hall.physics.cdu_heat_w(job_w, 0.0) / hall.physics.flow(hall.rated_dp_kpa)
        ranges = limits.of(site).dp_kpa if "dp" in site.actuators else (scope.low.dp_kpa,) * 2
        blank = Table(site.sum_by_cdu(job_w), rise_k, *ranges, np.empty(0))
        if not self._made_for.size:
            shape = len(_LOADS), len(_GAPS), len(_PRESSURES), 1
            self.table = replace(
                blank, surge_k_per_w=np.full(shape, _UNTRIED) * rise_k / blank.job_w
            )
        # Each is scaled so that a change of 1 is worth a new table.
        sink_k = hall.physics.plant.air(*model.air_k).sink_k
        facts: Floats = np.concatenate(
            (
                np.log(rise_k) / 0.1,
                np.log(hall.exchanger_w_per_k * np.ones(site.n_cdus)) / 0.15,
                np.log(hall.pump_lag_s) / 0.25,
                (scope.high.dp_kpa > scope.low.dp_kpa) * 2.0,
                np.array([(model.readings.now.tower_k - sink_k) / 3, math.log(delay_s + 5) / 0.3]),
            )
        )
        stale = not self._made_for.size or np.abs(facts - self._made_for).max() > 1
        if self._making is None and stale:
            self._made_for = facts
            self._making = _tried(model, scope, limits, blank, job_w, delay_s)
        if self._making is not None and (table := next(self._making)):
            self.table, self._making = table, None


def _tried(
    model: Estimator, scope: Scope, limits: Limits, blank: Table, job_w: Floats, delay_s: float
) -> Iterator[Table | None]:
    site, hall, physics = model.site, model.wary, model.wary.physics
    (wet_k, dry_k), tower_k = model.air_k, model.readings.now.tower_k
    valves = site.shares(physics.heat_w(job_w)) if "valve" in site.actuators else site.equal_shares
    before_w = _LOADS[:, None, None, None] * job_w
    dp_kpa = blank.low_kpa + _PRESSURES[:, None] * (blank.high_kpa - blank.low_kpa)
    most_kpa = np.where(scope.high.dp_kpa > scope.low.dp_kpa, blank.high_kpa, dp_kpa)

    def over_k(out: Outputs) -> Floats:
        chip_k = out.chip_temperature_k - scope.chip_ceiling_k
        return site.max_by_cdu(np.fmax(out.branch_temperature_k - scope.ceiling_k, chip_k))

    wide_open = Setpoints(np.zeros(site.n_cdus), dp_kpa, valves, tower_k)
    coldest = steady_state(site, hall, wide_open, before_w, wet_k, dry_bulb_k=dry_k)
    heat_w = physics.cdu_heat_w(before_w, dp_kpa)
    inlet_k = physics.inlet_k(heat_w.sum(-1), coldest.tower_temperature_k)[..., None]
    span_k = coldest.supply_temperature_k + heat_w / physics.flow(dp_kpa) - inlet_k
    asked = replace(wide_open, supply_k=coldest.supply_temperature_k + blank.gaps_k(span_k))
    twin = Twin(site, hall, resolution_s=_LONGEST_STEP_S)
    twin.settle(asked, before_w, wet_k, dry_bulb_k=dry_k)
    work = size = twin.state.branch_k.size
    rest_k = over_k(steady_state(site, hall, asked, job_w, wet_k, dry_bulb_k=dry_k))

    lags = physics.lags_s
    horizon_s = min(max(3 * float(lags.water), 1.5 * float(lags.supply.max())), 600.0)
    peak_k, time_s, step_s = over_k(twin.outputs()), 0.0, _FIRST_STEP_S
    work += 4 * size
    while time_s < horizon_s:
        if work > _WORK:
            work = 0
            yield None
        slewed_kpa = limits.dp_slew_kpa_per_s * max(time_s + step_s / 2 - delay_s, 0.0)
        pushed = replace(asked, dp_kpa=np.minimum(dp_kpa + slewed_kpa, most_kpa))
        out = twin.step(pushed, job_w, wet_k, step_s, dry_bulb_k=dry_k)
        peak_k, time_s = np.maximum(peak_k, over_k(out)), time_s + step_s
        work += size * math.ceil(step_s / _FIRST_STEP_S)
        step_s = min(step_s * _GROWTH, _LONGEST_STEP_S)
    added_w = (1 - _LOADS[:, None, None, None]) * blank.job_w
    yield replace(blank, surge_k_per_w=np.nan_to_num(peak_k - rest_k) / added_w)
