"""The measured saving of a randomised trial, and how it is told."""

import math

import numpy as np

from coldloop.codes import Custody
from coldloop.config.trial import TrialSettings
from coldloop.explain.units import duration
from coldloop.tools.report import Grid, Plot, Report, Section, Series, local_times, shown
from coldloop.tools.report.saving import Basis, Saving, amount_of, percent
from coldloop.tools.savings.blocks import LEAST_BLOCKS, Blocks, Difference, blocks_of, difference
from coldloop.tools.savings.finding import Finding, Minutes, Run, highest

#: The trial has run for long enough once the interval is ± the saving, within these bounds.
_AIM = (0.02, 0.05)
#: On each side. A young trial that is looked at every hour will otherwise prove itself by luck.
_BLOCKS_TO_PROVE = 12
_TAKE_OVER_S = 15.0
_METHOD = (
    "Coldloop and the BMS took turns in blocks of {block}, drawn in advance and balanced over the "
    "time of day. The first {washout} of each is left out, while the plant settles. Cooling power "
    "is as metered: fans, all pumps and chillers.\n\n"
    "Both sides are adjusted to the same loads and weather, by curves that never saw the block "
    "that they predict. The interval comes from the scatter between blocks, not between minutes. "
    "The energy saved is that of Coldloop's own blocks.\n\n"
    "A block counts for the side that it was drawn for, whatever happened in it: one that "
    "Coldloop handed back, or that tripped, is still Coldloop's. A block with under half of its "
    "time metered cannot be compared, and if it was Coldloop's it is taken to have saved nothing. "
    "Coldloop's peak includes every washout."
)


def in_trial(minutes: Minutes, trial: TrialSettings, run: Run) -> Finding:
    blocks = blocks_of(minutes, trial)
    found, ours = difference(blocks), minutes["bms_block"] < 0.5
    middle_s = minutes["time"] + minutes["seconds"] / 2 - minutes["block"] * trial.block_s
    settled = middle_s >= trial.washout_s
    sides = ours | ~settled, ~ours & settled
    peaks_k = {
        name: [highest(minutes[name][side]) for side in sides] for name in ("peak_k", "chip_peak_k")
    }
    used_kwh = float(np.nansum((minutes["cooling_power_w"] * minutes["seconds"])[ours])) / 3.6e6
    saving = Saving(
        basis=Basis.TRIAL,
        name="Coldloop",
        other="the BMS",
        other_kwh=used_kwh / (1 - found.fraction) if found.fraction < 1 else math.nan,
        fraction=found.fraction,
        interval=found.interval,
        peak_change_k=peaks_k["peak_k"][0] - peaks_k["peak_k"][1],
    )
    proven = found.interval[0] > 0 and min(blocks.counts) >= _BLOCKS_TO_PROVE
    days = _days_to_go(blocks, found, trial)
    taking_over = (minutes["custody"] == Custody.WAITING) & (
        ~settled | (minutes["seconds"] < _TAKE_OVER_S)
    )
    upset = ((minutes["custody"] != Custody.COLDLOOP) & ~taking_over) | (minutes["tripped"] > 0)
    disturbed = len(np.unique(minutes["block"][ours & upset]))
    outlook = _outlook(found, proven, days, trial)
    since, until = minutes["time"].min(), (minutes["time"] + minutes["seconds"]).max()

    rows = [
        ["Blocks compared", *map(str, blocks.counts)],
        ["Blocks with too little metered", *map(str, blocks.lost)],
        ["Blocks handed back or tripped", str(disturbed), ""],
        [
            "Cooling power as metered, kW",
            *(amount_of(_mean_w(blocks, bms) / 1e3) for bms in (False, True)),
        ],
        ["At the same loads and weather, kW", *(amount_of(w / 1e3) for w in found.power_w)],
        ["Hottest branch", *(run.units.show(k, "K") for k in peaks_k["peak_k"])],
    ]
    if np.isfinite(peaks_k["chip_peak_k"]).any():
        rows.append(["Hottest chip", *(run.units.show(k, "K") for k in peaks_k["chip_peak_k"])])
    sentence = saving.sentence(run.units, when=" in its blocks of the trial")
    if math.isnan(found.fraction):
        sentence = "The trial has not yet had a metered block on each side, so there is no figure."
    elif not saving.has_interval:
        sentence = f"It is too early to tell, and this may be chance: {sentence}"
    elif found.interval[0] > 0 and not proven:
        sentence += " The trial is too young to prove it."
    warnings = ["No cooling power is metered. Map fan_power, pump_power or chiller_power."]
    report = Report(
        f"Coldloop's measured saving, {run.clock(since)} to {run.clock(until)}",
        sentence,
        [
            Section("Each block of the trial", plots=_plots(blocks, run)),
            Section("The two sides", outlook, tables=[Grid(["", "Coldloop", "BMS"], {"": rows})]),
            Section(
                "Method",
                _METHOD.format(
                    block=duration(trial.block_s),
                    washout=duration(trial.washout_s) if trial.washout_s else "0 s",
                ),
            ),
        ],
        warnings * bool(np.isnan(minutes["cooling_power_w"]).all()),
        saving.figures(run.rates) if saving.has_interval else (),
    )
    counts = {"coldloop": blocks.counts[0], "bms": blocks.counts[1], "disturbed": disturbed}
    facts = {"since": since, "until": until, "proven": bool(proven), "days_to_go": days}
    return Finding(
        saving, report, run.rates, facts | {"blocks": counts | {"lost": sum(blocks.lost)}}
    )


def _mean_w(blocks: Blocks, is_bms: bool) -> float:
    side = blocks.power_w[blocks.is_bms == is_bms]
    return float(side.mean()) if len(side) else math.nan


def _aim(found: Difference) -> float:
    return float(np.clip(abs(found.fraction), *_AIM))


def _days_to_go(blocks: Blocks, found: Difference, trial: TrialSettings) -> float:
    """An interval narrows as the root of the number of blocks."""
    more = (_BLOCKS_TO_PROVE - blocks.counts[1]) / trial.bms_share
    more = max(more, (_BLOCKS_TO_PROVE - blocks.counts[0]) / (1 - trial.bms_share), 0.0)
    if math.isfinite(half := (found.interval[1] - found.interval[0]) / 2):
        more = max(more, sum(blocks.counts) * ((half / _aim(found)) ** 2 - 1))
    return more * trial.block_s / 86_400


def _outlook(found: Difference, proven: bool, days: float, trial: TrialSettings) -> str:
    more = duration(days * 86_400)
    if math.isnan(found.interval[0]):
        return f"An interval needs {LEAST_BLOCKS} blocks a side. A proof needs {more} more."
    verdict = "The saving is proven." if proven else "No saving is proven."
    if days > 0:
        points = percent(_aim(found)).replace("%", " points")
        return f"{verdict} The trial needs about {more} more, for enough blocks and ±{points}."
    if proven and trial.bms_share > 0.1:
        return f"{verdict} To keep it so at little cost, set trial.bms_share = 0.1."
    return f"{verdict} The trial has run for long enough."


def _plots(blocks: Blocks, run: Run) -> list[Plot]:
    sides = {"Coldloop": ~blocks.is_bms, "BMS": blocks.is_bms}
    axes = {
        f"Outdoor air, {run.units.symbol('K')}": shown(blocks.outdoor_k, "K", run.units),
        "": local_times(blocks.start, run.zone),
    }
    return [
        Plot(
            "Cooling power, kW",
            [
                Series(name, x[side], blocks.power_w[side] / 1e3, "dots")
                for name, side in sides.items()
            ],
            title,
            height=240,
        )
        for title, x in axes.items()
        if not title or np.isfinite(x).any()
    ]
