"""An estimate's savings, for the whole period or a part of it, each with its interval."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coldloop.model import Hall
from coldloop.site import Bools, Floats
from coldloop.tools.estimate.constant import Constant
from coldloop.tools.estimate.loop import Played, Side
from coldloop.tools.estimate.period import Period
from coldloop.tools.estimate.sampling import Bins, Sample
from coldloop.tools.report.saving import Basis, Saving
from coldloop.tools.savings.doubt import model_interval
from coldloop.tools.savings.finding import highest

_WITHIN = {Side.CONTROLLER: Side.WITHIN, Side.CONSTANT: Side.CONSTANT_WITHIN}
_UNSCORED_ERROR = 0.15


@dataclass(frozen=True)
class Estimate:
    controller: str
    hall: Hall
    period: Period
    bins: Bins
    sample: Sample
    #: The bins that count.
    played: Played
    constant: Constant

    @cached_property
    def _guides(self) -> list[tuple[float, Floats]]:
        """For each side, the power at rest that foretells it better, after the error left."""
        guides_w = self.bins.power_w, self.constant.power_w
        return [
            min(
                ((self.sample.error_w(self.bins, power_w, each), each) for each in guides_w),
                key=lambda pair: pair[0],
            )
            for power_w in self.played.power_w[:, :, 0].T
        ]

    def _spread(self, side: Side, values: Floats) -> Floats:
        return self.sample.spread(self.bins, values[:, side], self._guides[side][1])

    @cached_property
    def bms_w(self) -> Floats:
        """As [bins, halls], for every bin of the period."""
        return self._spread(Side.BMS, self.played.power_w)

    @cached_property
    def saved_w(self) -> Floats:
        """As [bins, sides, halls]."""
        return np.stack([self.bms_w - self._spread(s, self.played.power_w) for s in Side], axis=1)

    @cached_property
    def parts_kwh(self) -> Floats:
        """What the controller saves on each part of the plant."""
        theirs, ours = (self._spread(s, self.played.parts_w) for s in (Side.BMS, Side.CONTROLLER))
        return np.asarray((theirs - ours).sum(0) * self.bins.hours / 1e3)

    @cached_property
    def _is_familiar(self) -> Bools:
        """The bins whose load and weather the trends cover."""
        rows, ranges = self.period.rows[self.bins.middle], self._ranges
        met = {
            "load_w": self.bins.load_w,
            "dry_bulb_k": rows.dry_bulb_k,
            "wet_bulb_k": rows.wet_bulb_k,
        }
        outside = [(met[n] < ranges[n][0]) | (met[n] > ranges[n][1]) for n in met if n in ranges]
        return np.asarray(~np.any([np.zeros(len(self.bins), bool), *outside], axis=0))

    @property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        return dict(self.hall.evidence.ranges) if self.hall.evidence else {}

    @property
    def error(self) -> float:
        """The model's hourly CV(RMSE), on days that it was not fitted to."""
        error = self.hall.evidence.held_out.get("power_cvrmse") if self.hall.evidence else None
        return error if error is not None and math.isfinite(error) else _UNSCORED_ERROR

    def peak_k(self, side: Side, chips: bool = False) -> float:
        known = {Side.BMS: self.bins.peak_k, Side.CONSTANT: self.constant.peak_k}
        played_k = self.played.peak_k[:, side]
        return highest(np.vstack([played_k, known.get(side, played_k)])[:, int(chips)])

    def beyond(self, side: Side, chosen: Bools | slice = slice(None)) -> float:
        """The saving that comes from setpoints, loads or weather outside the trends' range."""
        within_w = self.saved_w[:, _WITHIN[side], 0] * self._is_familiar
        beyond_w = (self.saved_w[:, side, 0] - within_w)[chosen]
        return float(np.abs(beyond_w).sum() / self.bms_w[chosen, 0].sum())

    def saving(self, side: Side, chosen: Bools | slice = slice(None)) -> Saving:
        bms_w = self.bms_w[chosen].sum(axis=0)
        fractions = self.saved_w[chosen, side].sum(axis=0) / bms_w
        count = len(self.bms_w[chosen])
        # A month is foretold by fewer of the stretches than the year is.
        error_w = math.hypot(self._guides[side][0], self._guides[Side.BMS][0])
        sampling = error_w * math.sqrt(len(self.bins) * count) / bms_w[0]
        fit = math.sqrt(np.mean(np.square(fractions[1:] - fractions[0])))
        fraction, beyond = float(fractions[0]), self.beyond(side, chosen)
        return Saving(
            basis=Basis.MODEL,
            name=f"Coldloop's {self.controller}" if side is Side.CONTROLLER else "They",
            other="the BMS's setpoints",
            other_kwh=float(bms_w[0]) * self.bins.hours / 1e3,
            fraction=fraction,
            interval=model_interval(
                fraction, beyond=beyond, error=self.error, others=math.hypot(fit, sampling)
            ),
            peak_change_k=self.peak_k(side) - self.peak_k(Side.BMS),
        )
