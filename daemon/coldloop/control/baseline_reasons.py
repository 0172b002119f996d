"""Why the baseline moved each setpoint, or did not."""

import numpy as np

from coldloop.control import headroom
from coldloop.control.baseline import PUMPS_FIRST_K, TRIM_K
from coldloop.control.record import Rules
from coldloop.points import ACTUATORS
from coldloop.reasons import Because, Reason
from coldloop.signals import Observation, Setpoints
from coldloop.site import Floats

#: For each actuator. Those that move most come first, and then the hottest.
_MOST_CDUS = 8
#: Where more cooling saves power: what it spares, and what it costs.
_TRADES = {"dp": ("fan_power", "cdu_pump_power"), "tower": ("pump_power", "fan_power")}

#: A sensor's name, and the temperature that it is held to.
Aim = tuple[str, float]


def baseline_reasons(
    rules: Rules, seen: Observation, errors_k: Floats, reserve: Setpoints
) -> tuple[Reason, ...]:
    """More cooling comes first."""
    site, bounds = rules.site, rules.limits.of(rules.site)
    aims, ranked = _Aims(rules, seen), []
    ranges = {"supply": bounds.supply_k, "dp": bounds.dp_kpa, "tower": rules.limits.tower_k}
    for name in filter(site.actuators.__contains__, ranges):
        field = ACTUATORS[name].field
        asked, held = getattr(seen.baseline, field), getattr(seen.command, field)
        sign, bound = 1 if name == "dp" else -1, getattr(reserve, field)
        cooling = sign * (asked - held)
        columns = np.array([cooling, asked, bound, sign * (bound - held), *ranges[name]])
        if name == "tower":
            cdus, rows = [int(errors_k.argmax())], [columns.tolist()]
        else:
            cdus = _foremost(np.abs(cooling), errors_k)
            rows = columns.take(cdus, 1).T.tolist()
        for cdu, (more, value, bound, short, *ends) in zip(cdus, rows, strict=True):
            error_k = errors_k.item(cdu)
            if more > 0 and error_k > -PUMPS_FIRST_K:
                rank, kind = 0, Because.OVER_AIM
            elif more > 0 and not short > 0 and name in _TRADES and ends[0] <= value <= ends[1]:
                spared, spent = _TRADES[name]
                ranked.append((2, Reason(Because.CHEAPEST, name, cdu, spared, other=spent)))
                continue
            elif more > 0 or (value == bound and value not in ends):
                rank, kind = 2, Because.RESERVE
            elif more < 0:
                rank, kind = 1, Because.UNDER_AIM
            elif value in ends:
                ranked.append((3, Reason(Because.AT_LIMIT, name, cdu, limit=value)))
                continue
            elif abs(error_k) < TRIM_K:
                rank, kind = 2, Because.AT_AIM
            else:
                continue
            point, limit_k = aims.ceiling(cdu) if kind is Because.RESERVE else aims.aim(cdu)
            ranked.append((rank, Reason(kind, name, cdu, point, limit=limit_k)))
    shift = np.abs(seen.baseline.valves - seen.command.valves)
    if "valve" in site.actuators and shift.max() > 1e-6:
        cdu = int(site.cdu_of_branch[shift.argmax()])
        ranked.append((4, Reason(Because.BALANCE, "valve", cdu)))
    return tuple(reason for _, reason in sorted(ranked, key=lambda pair: pair[0]))


def _foremost(moves: Floats, errors_k: Floats) -> list[int]:
    if len(moves) <= 10 * _MOST_CDUS:
        order = np.lexsort((-errors_k, -moves))
    else:  # Sorting them all would cost a tenth of the tick.
        near = np.flatnonzero(~(moves < np.partition(moves, -_MOST_CDUS)[-_MOST_CDUS]))
        order = near[np.lexsort((-errors_k[near], -moves[near]))]
    foremost: list[int] = order[:_MOST_CDUS].tolist()
    return foremost


class _Aims:
    def __init__(self, rules: Rules, seen: Observation) -> None:
        site, objective, self._margin_k = rules.site, rules.objective, rules.tuning.margin_k
        branch_k, self._chip_k = headroom.ceilings_k(rules)
        self._branch_k, self._target_k = site.max_by_cdu(branch_k), objective.target_k
        over_k = site.max_by_cdu(seen.branch_temperature_k - branch_k)
        self._on_chip = self._on_target = np.zeros(site.n_cdus, bool)
        if objective.chip_ceiling_k:
            chip_over_k = site.max_by_cdu(seen.chip_temperature_k) - self._chip_k
            self._on_chip, over_k = chip_over_k > over_k, np.fmax(over_k, chip_over_k)
        if objective.kind == "track":
            mean_k = site.mean_by_cdu(seen.branch_temperature_k)
            self._on_target = mean_k - self._target_k >= over_k + self._margin_k

    def ceiling(self, cdu: int) -> Aim:
        """The one that the CDU is nearer to."""
        if self._on_chip[cdu]:
            return "chip_temperature", self._chip_k
        return "branch_temperature", self._branch_k.item(cdu)

    def aim(self, cdu: int) -> Aim:
        if self._on_target[cdu]:
            return "branch_temperature", self._target_k
        point, ceiling_k = self.ceiling(cdu)
        return point, ceiling_k - self._margin_k
