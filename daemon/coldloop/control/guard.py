"""The guard: the only maker of Commands. Pure, blind to who asked, and batched on leading axes.

Where two rules conflict, the earlier in this list wins:

1. `range`, `valve_floor`: setpoints stay inside their limits, and valve shares sum to 1.
2. `dew_point`: supply stays above the room's dew point, by a margin.
3. `trip`: a CDU with a branch at the trip temperature gets full cooling, at once.
4. `slew`: setpoints move no faster than their slew limits.
5. `blind`: a CDU with a branch of unknown temperature goes to full cooling.
6. `finite`: a setpoint that is not a number stays where it was.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.rules import Limits
from coldloop.control.record import Intervention
from coldloop.reasons import Because
from coldloop.signals import Command, Setpoints
from coldloop.site import Bools, Floats, Site, clip

# A smaller change is rounding: it is made, but not reported.
_NOTICEABLE = 1e-4


@dataclass(frozen=True, slots=True)
class Verdict:
    command: Command
    #: Which branches are tripped. Pass it back in with the next call.
    tripped: Bools
    interventions: tuple[Intervention, ...]


class _Setpoint:
    """One actuator's value on its way through the rules, and who changed it."""

    def __init__(self, actuator: str, asked: Floats, previous: Floats) -> None:
        self.actuator = actuator
        self.asked = self.value = np.asarray(asked, dtype=float)
        self.previous = previous
        self.changes: list[tuple[Because, Bools]] = []
        self.apply(Because.FINITE, np.where(np.isfinite(self.asked), self.asked, previous))

    def apply(self, rule: Because, value: Floats) -> None:
        kept = np.abs(value - self.value) <= _NOTICEABLE
        if not kept.all():
            self.changes.append((rule, ~kept))
        self.value = np.asarray(value)

    def interventions(self) -> list[Intervention]:
        return [
            Intervention(rule, self.actuator, np.flatnonzero(at), self.asked[at], self.value[at])
            for rule, at in self.changes
        ]


def guard(
    site: Site,
    limits: Limits,
    asked: Setpoints,
    *,
    previous: Setpoints,
    tripped: Bools,
    branch_temperature_k: Floats,
    branch_power_w: Floats,
    dew_point_k: ArrayLike = np.nan,
    dt_s: float,
    dry_supply_k: Floats | None = None,
    out: Bools | None = None,
) -> Verdict:
    """Turns whatever was asked into a safe command. `previous` must be finite.

    While the dew point is unknown, supply may go back down to `dry_supply_k`, and no lower.
    The CDUs that are `out` of service neither trip nor count as seen.
    """
    bounds = limits.of(site)
    blind = ~np.isfinite(branch_temperature_k)
    cooled = branch_temperature_k <= bounds.branch_trip_k - limits.trip_hysteresis_k
    tripped = np.where(
        blind, tripped, (branch_temperature_k >= bounds.branch_trip_k) | (tripped & ~cooled)
    )
    unseen = site.any_by_cdu(blind)
    if out is not None:
        serving = ~site.per_branch(out)
        blind, tripped, unseen = blind & serving, tripped & serving, unseen | out
    cdu_blind, cdu_tripped = site.any_by_cdu(blind), site.any_by_cdu(tripped)

    supply = _Setpoint("supply", asked.supply_k, previous.supply_k)
    _bound(supply, bounds.supply_k, 0, limits.supply_slew_k_per_s * dt_s, cdu_blind, cdu_tripped)
    if "dew_point" in site.sensors:
        floor_k = np.asarray(dew_point_k, dtype=float)[..., None] + limits.dew_point_margin_k
        dry_k = np.fmin(previous.supply_k, np.nan if dry_supply_k is None else dry_supply_k)
        floor_k = np.where(np.isfinite(floor_k), floor_k, dry_k)
        supply.apply(
            Because.DEW_POINT, np.maximum(supply.value, np.minimum(floor_k, bounds.supply_k[1]))
        )

    dp = _Setpoint("dp", asked.dp_kpa, previous.dp_kpa)
    _bound(dp, bounds.dp_kpa, 1, limits.dp_slew_kpa_per_s * dt_s, cdu_blind, cdu_tripped)

    # The tower serves the whole hall, so one blind CDU does not take it from the controller.
    tower = _Setpoint("tower", asked.tower_k, previous.tower_k)
    all_blind, any_tripped = np.asarray(unseen.all(-1)), np.asarray(cdu_tripped.any(-1))
    _bound(tower, limits.tower_k, 0, limits.tower_slew_k_per_s * dt_s, all_blind, any_tripped)

    valves = _Setpoint("valve", asked.valves, previous.valves)
    _bound_valves(valves, site, limits, dt_s, blind, tripped, branch_temperature_k, branch_power_w)

    setpoints = (supply, dp, valves, tower)
    offered = [each for each in setpoints if each.actuator in site.actuators]
    return Verdict(
        Command(*(each.value if each in offered else each.previous for each in setpoints)),
        tripped,
        tuple(each for setpoint in offered for each in setpoint.interventions()),
    )


def _bound(
    setpoint: _Setpoint,
    bounds: tuple[float, float] | tuple[Floats, Floats],
    coolest: int,
    step: float,
    blind: Bools,
    tripped: Bools,
) -> None:
    """Applies the rules from weakest to strongest. `bounds[coolest]` is full cooling."""
    previous = clip(setpoint.previous, *bounds)
    setpoint.apply(Because.RANGE, clip(setpoint.value, *bounds))
    if blind.any():
        setpoint.apply(Because.BLIND, np.where(blind & ~tripped, bounds[coolest], setpoint.value))
    slewed = clip(setpoint.value, previous - step, previous + step)
    setpoint.apply(Because.SLEW, np.where(tripped, setpoint.value, slewed))
    if tripped.any():
        setpoint.apply(Because.TRIP, np.where(tripped, bounds[coolest], setpoint.value))


def _bound_valves(
    valves: _Setpoint,
    site: Site,
    limits: Limits,
    dt_s: float,
    blind: Bools,
    tripped: Bools,
    temperature_k: Floats,
    power_w: Floats,
) -> None:
    floor = limits.valve_floor * site.equal_shares
    previous = site.lift(site.shares(clip(valves.previous, 0.0, 1e9)), floor)
    valves.apply(Because.RANGE, site.shares(clip(valves.value, 0.0, 1e9)))
    valves.apply(Because.VALVE_FLOOR, site.lift(valves.value, floor))
    never_closing = np.where(blind, previous, floor)
    if blind.any():
        evened = site.lift(site.equal_shares, never_closing)
        valves.apply(Because.BLIND, np.where(site.siblings(blind), evened, valves.value))

    valves.apply(Because.SLEW, toward(site, previous, valves.value, limits.valve_slew_per_s * dt_s))

    if tripped.any():
        # Flow follows load, doubled where tripped: starving the others would only trip them next.
        load = site.shares(clip(power_w, 0.0, 1e9))
        wanted = site.shares(np.where(tripped, 2 * np.maximum(load, site.equal_shares), load))
        hottest = temperature_k >= site.per_branch(site.max_by_cdu(temperature_k))
        rescue = site.lift(wanted, np.where(hottest & tripped, previous, never_closing))
        valves.apply(Because.TRIP, np.where(site.siblings(tripped), rescue, valves.value))


def toward(site: Site, shares: Floats, wanted: Floats, step: float) -> Floats:
    """Moves no share by more than `step`. A straight line keeps the sum and the floors."""
    move = wanted - shares
    largest = site.per_branch(site.max_by_cdu(np.abs(move)))
    return np.where(largest > step, shares + move * (step / np.maximum(largest, step)), wanted)
