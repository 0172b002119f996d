"""How hot a hall gets under given setpoints. A job's start can take it well past where it rests."""

import math

import numpy as np

from coldloop.model import Hall, Outputs, Twin
from coldloop.signals import Setpoints
from coldloop.site import Floats, Ints
from coldloop.tools.estimate.period import Period

#: The simulation's step. A controller that is asked less often than in service keeps more reserve.
STEP_S = 15.0
#: A longer row has nothing more to show.
_SETTLED_S = 900.0


def bias_k(hall: Hall) -> Floats | float:
    """Ceilings are in the sensors' terms."""
    return hall.evidence.branch_bias_k if hall.evidence else 0.0


def readings_k(hall: Hall, outputs: Outputs) -> Floats:
    """As [..., 2, branches]: each branch's return, and its hottest chip or NaN."""
    each = outputs.branch_temperature_k + bias_k(hall), outputs.chip_temperature_k
    return np.stack(each, axis=-2)


def peaks_k(
    hall: Hall, period: Period, firsts: Ints, size: int, held: Setpoints | None = None
) -> Floats:
    """The highest readings in `size` rows from each of `firsts`, after as many to lead in.

    `held` are candidates, or by default the BMS's. The axes are first, candidate, 2 and branch.
    """
    row_s = min(period.step_s, _SETTLED_S)
    ticks, twin = math.ceil(row_s / STEP_S), Twin(hall.site, hall, resolution_s=STEP_S)
    highest_k = np.array(np.nan)
    for row in range(-size, size):
        now = period.rows[np.maximum(firsts + row, 0)[:, None]]
        given = held or now.bms, now.power_w, now.wet_bulb_k
        if row == -size:
            twin.settle(*given, dry_bulb_k=now.dry_bulb_k)
        if row < 0:
            twin.step(*given, row_s, dry_bulb_k=now.dry_bulb_k)
            continue
        for _ in range(ticks):
            outputs = twin.step(*given, row_s / ticks, dry_bulb_k=now.dry_bulb_k)
            highest_k = np.fmax(highest_k, readings_k(hall, outputs))
    return highest_k
