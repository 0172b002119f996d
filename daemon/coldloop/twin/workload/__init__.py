"""The heat and the weather that drive a simulated plant, from a file or from a seed."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.simulated import WorkloadSettings
from coldloop.site import Floats, Site
from coldloop.twin import CABINETS_PER_CDU
from coldloop.twin.workload.generated import Generated
from coldloop.twin.workload.recorded import read_csv

__all__ = ["Workload", "open_workload"]


class Source(Protocol):
    @property
    def duration_s(self) -> float: ...

    def at(self, time_s: float) -> tuple[Floats, float]: ...

    def sample(self, times_s: Floats) -> tuple[Floats, Floats]: ...


class Workload:
    """Each branch's power and the wet bulb, at any time and in any order."""

    def __init__(self, source: Source, settings: WorkloadSettings) -> None:
        self._source, self._settings = source, settings
        #: Infinite when generated. A file starts again after this long.
        self.duration_s = source.duration_s

    def at(self, time_s: float) -> tuple[Floats, float]:
        settings = self._settings
        power_w, wet_bulb_k = self._source.at(time_s + settings.start_s)
        return power_w * settings.scale, wet_bulb_k + settings.wet_bulb_offset_k

    def sample(self, times_s: ArrayLike) -> tuple[Floats, Floats]:
        """The same for many times: arrays of [times, branches] and [times]."""
        settings = self._settings
        power_w, wet_bulb_k = self._source.sample(np.asarray(times_s, float) + settings.start_s)
        return power_w * settings.scale, wet_bulb_k + settings.wet_bulb_offset_k


def open_workload(
    settings: WorkloadSettings, site: Site, cabinets: int = CABINETS_PER_CDU
) -> Workload:
    """A file's column for a whole CDU is split over `cabinets`, and over the branches of each."""
    if settings.path is None:
        return Workload(Generated(site, settings.seed), settings)
    return Workload(read_csv(settings.path, site, cabinets), settings)
