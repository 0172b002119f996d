"""Boils each tick down to a few numbers, so that memory does not grow with the site."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from coldloop.config.plant import TWIN
from coldloop.config.rules import Limits
from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE, TickRecord
from coldloop.control.step import observe
from coldloop.model import Outputs, hall_of
from coldloop.model.workload import Workload, open_workload
from coldloop.points import ACTUATORS, COOLING_POWER, SENSORS
from coldloop.signals import Measurements, Setpoints
from coldloop.site import Floats

#: A column of numbers for each quantity, with a row for each scored step.
Trace = dict[str, Floats]

#: A language model has influenced a step if it moved a setpoint by this share of its range.
INFLUENCE = 0.05


def workload_of(settings: Settings) -> Workload:
    hall, zone = hall_of(settings), settings.site.zone
    return open_workload(settings.workload, settings.layout, hall=hall, zone=zone)


def cabinets_of(settings: Settings) -> int:
    """How many times over the plant has the power that its branches report."""
    return hall_of(settings).cabinets if settings.plant.kind == TWIN else 1


def plant_columns(
    settings: Settings,
    plant: Measurements | Outputs,
    branch_power_w: Floats,
    wet_bulb_k: Floats | float,
    setpoints: Setpoints,
    dry_bulb_k: Floats | float = math.nan,
    cabinets: int | None = None,
) -> dict[str, Any]:
    """The state of the plant in one step, or in a batch of them."""
    temperature_k = plant.branch_temperature_k
    known = np.isfinite(temperature_k)
    count = known.sum(-1)
    count_or_nan = np.where(count > 0, count, np.nan)
    deviation_k = np.abs(temperature_k - settings.objective.target_k)
    sensors, unknown = settings.layout.sensors, np.full(count.shape, np.nan)

    def metered(*names: str) -> Floats:
        meters = [getattr(plant, SENSORS[name].field) for name in names if name in sensors]
        parts = [np.reshape(each, (*count.shape, -1)).sum(-1) for each in meters]
        return np.sum(parts, axis=0) if parts else unknown

    return {
        "blind": count < known.shape[-1],
        "mean_k": temperature_k.sum(-1, where=known) / count_or_nan,
        "peak_k": np.fmax.reduce(temperature_k, axis=-1),
        "deviation_k": deviation_k.sum(-1, where=known) / count_or_nan,
        "max_deviation_k": np.fmax.reduce(deviation_k, axis=-1),
        "it_power_w": (cabinets or cabinets_of(settings)) * branch_power_w.sum(-1),
        "chip_peak_k": np.fmax.reduce(plant.chip_temperature_k, axis=-1)
        if "chip_temperature" in sensors
        else unknown,
        "fan_power_w": metered("fan_power"),
        "pump_power_w": metered("pump_power", "cdu_pump_power"),
        "chiller_power_w": metered("chiller_power"),
        "cooling_power_w": metered(*COOLING_POWER),
        "wet_bulb_k": wet_bulb_k + np.zeros(count.shape),
        "dry_bulb_k": dry_bulb_k + np.zeros(count.shape),
        "tower_k": setpoints.tower_k,
        "supply_k": setpoints.supply_k.mean(-1),
        "dp_kpa": setpoints.dp_kpa.mean(-1),
        "approach_k": setpoints.tower_k - wet_bulb_k,
    }


def spans(limits: Limits) -> dict[str, float]:
    """The width of each setpoint's range. One that cannot move counts for nothing."""
    ranges = {"supply_k": limits.supply_k, "dp_kpa": limits.dp_kpa, "tower_k": limits.tower_k}
    return {name: (high - low) or math.inf for name, (low, high) in ranges.items()} | {"valves": 1}


class Recorder:
    """A sink for the loop. It passes over the warm-up."""

    def __init__(self, settings: Settings, warmup_s: float) -> None:
        self._settings = settings
        self._warmup_s, self._cabinets = warmup_s, cabinets_of(settings)
        self._offered = [ACTUATORS[name].field for name in sorted(settings.layout.actuators)]
        self._spans = spans(settings.limits)
        self._asked_s = math.nan
        self._columns: dict[str, array[float]] = defaultdict(lambda: array("d"))
        #: In how many steps each of the guard's rules changed the command.
        self.rules: Counter[str] = Counter()
        #: Why the baseline last stood in.
        self.fault = ""

    def __call__(self, record: TickRecord) -> None:
        if record.time_s < self._warmup_s - 1e-9:
            return
        reading, command = record.reading, record.command
        met = reading.branch_power_w, reading.wet_bulb_k, command, reading.dry_bulb_k
        row = plant_columns(self._settings, reading, *met, self._cabinets)
        for name in self._offered:
            move = getattr(command, name) - getattr(record.previous, name)
            row[f"move_{name}"] = np.abs(move).mean()
        row["time_s"] = record.time_s
        row["intervened"] = bool(record.interventions)
        row["tripped"] = record.tripped.any()
        row["fallback"] = record.fallback
        row["left_to_baseline"] = _left_to_baseline(record)
        row |= self._language_model(record)
        for name, value in row.items():
            self._columns[name].append(value)
        self.rules.update({each.rule for each in record.interventions})
        if record.offer.fault is not None:
            self.fault = record.offer.fault.text

    def trace(self) -> Trace:
        return {name: np.array(column) for name, column in self._columns.items()}

    def _language_model(self, record: TickRecord) -> dict[str, float]:
        """NaN where the step tells nothing. Details are a plugin's, so none is taken on trust."""
        proposal = record.offer.proposal
        details = {} if proposal is None else proposal.details
        blended = "alpha" in details
        speaks = details.get("llm") is not None if blended else "llm_latency_s" in details
        # An answer is repeated for as long as it holds. It is known by when it was asked for.
        advice_age_s = float(_numbers(details.get("advice_age_s", 0.0)).sum())
        asked_s = record.time_s - record.offer.age_s - advice_age_s
        fresh = speaks and not math.isclose(asked_s, self._asked_s, abs_tol=1e-6)
        self._asked_s = asked_s
        row = {
            name: float(_numbers(details.get(name)).sum()) if fresh else math.nan
            for name in ("llm_latency_s", "requests", "valid_replies")
        }
        row["unadvised"] = float(not speaks) if blended else math.nan
        row["influenced"] = math.nan
        if speaks or blended:
            row["influenced"] = speaks and self._differs(record, details.get("rl"))
        return row

    def _differs(self, record: TickRecord, base: Any) -> bool:
        """Whether the proposal is far from the policy's own action, or else the baseline's."""
        if not isinstance(base, Mapping):
            sensed = observe(
                record.reading, record.before, record.rules, record.tick, record.time_s
            )
            base = {name: getattr(sensed.observation.baseline, name) for name in self._offered}
        for name in self._offered:
            asked, otherwise = getattr(record.offer.proposal, name), _numbers(base.get(name))
            comparable = asked is not None and otherwise.size in (1, np.size(asked))
            if comparable and (np.abs(asked - otherwise) > INFLUENCE * self._spans[name]).any():
                return True
        return False


def _left_to_baseline(record: TickRecord) -> float:
    """The share of CDUs that the baseline ran for a controller that failed or abstained."""
    proposal = record.offer.proposal
    if record.offer.controller == BASELINE:
        return 0.0
    if proposal is None or record.fallback:
        return 1.0
    return 0.0 if proposal.abstain is None else float(np.mean(np.asarray(proposal.abstain)))


def _numbers(value: Any) -> Floats:
    try:
        return np.asarray(value, dtype=float).ravel()
    except (TypeError, ValueError):
        return np.array([math.nan])
