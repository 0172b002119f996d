"""When a CDU is ready to be taken from the BMS without a bump."""

import numpy as np

from coldloop.config.rules import Limits
from coldloop.control.channels import HEARTBEAT, Input, Output, list_places
from coldloop.control.measuring import Meter
from coldloop.control.writing import bounds_of
from coldloop.points import ACTUATORS
from coldloop.site import Bools, Site

#: After a gap, a read-back that is only sent on change gets this long to be repeated.
READBACK_WAIT_S = 15.0


def unready(
    site: Site,
    limits: Limits,
    meter: Meter,
    outputs: list[Output],
    wanted: Bools,
    gap_s: float,
    now_s: float,
) -> tuple[Bools, str]:
    """Which of the wanted CDUs must wait, and why. Anything heard before `gap_s` may be old.

    Every CDU waits for the facility water's read-back, if that is among `outputs`.
    """
    samples, waiting = meter.samples, np.zeros(site.n_cdus + 1, dtype=bool)
    concerned = np.append(wanted, True)

    def blocks(source: Input, flags: Bools) -> tuple[Input, Bools]:
        cdus = np.full_like(source.places.cdu, -1) if source.name == "tower" else source.places.cdu
        flags = flags & meter.counted[source.slots] & concerned[cdus]
        waiting[cdus[flags]] = True
        return source, flags

    missing, outside, bounds = [], [], {}
    temperature = samples.inputs["read.branch_temperature"]
    for source in [temperature, *(output.readback for output in outputs if output.readback)]:
        excused = (
            source.on_change
            and now_s - gap_s > READBACK_WAIT_S
            and (source.max_age_s == np.inf or HEARTBEAT in samples.inputs)
        )
        unheard = (samples.heard_s[source.slots] < gap_s) & (not excused)
        missing.append(blocks(source, (meter.known != meter.current)[source.slots] | unheard))
    # A group that is not running at all has no temperature.
    idle = wanted & ~waiting[:-1] & site.any_by_cdu(np.isnan(meter.combined(temperature)))
    waiting[:-1] |= idle
    for output in outputs:
        if (readback := output.readback) is not None:
            values, places = meter.known[readback.slots], readback.places
            low, high = bounds[readback] = [
                b[places.owner] for b in bounds_of(output.name, limits, site)
            ]
            flags = (values < low - output.tolerance) | (values > high + output.tolerance)
            if output.name == "valve":  # All shut is what a gateway says while it boots.
                missing.append(
                    blocks(readback, (site.sum_by_cdu(meter.combined(readback)) == 0)[places.cdu])
                )
            outside.append(blocks(readback, flags))

    def limit(readback: Input, index: int) -> str:
        said = meter.known[readback.first + index], *(each[index] for each in bounds[readback])
        value, low, high = (f"{readback.conversion.from_own(number):.4g}" for number in said)
        key = f"limits.{ACTUATORS[readback.name].field}"
        return f" at {value} {readback.unit} ({key} is {low} to {high} {readback.unit})"

    reasons = {
        "there is no good, current value on": list_places(missing),
        "the BMS holds a value outside the limits, on": list_places(outside, limit),
        "no unit is running on": site.name_cdus(np.flatnonzero(idle)) if idle.any() else "",
    }
    text = "; ".join(f"{head} {listed}" for head, listed in reasons.items() if listed)
    return wanted & (waiting[:-1] | waiting[-1]), text
