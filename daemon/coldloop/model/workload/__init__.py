"""The heat and the weather that drive a simulated plant, from a file or from a seed."""

from datetime import tzinfo
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.workload import WorkloadSettings
from coldloop.model import Hall, Origin, frontier
from coldloop.model.workload.generated import Generated
from coldloop.model.workload.weather import read_epw
from coldloop.site import Floats, Site

__all__ = ["Workload", "open_workload"]


class Source(Protocol):
    @property
    def duration_s(self) -> float: ...

    def at(self, time_s: float) -> tuple[Floats, float]: ...

    def sample(self, times_s: Floats) -> tuple[Floats, Floats]: ...

    def dry_bulb_k(self, times_s: Floats) -> Floats: ...


class Workload:
    """Each branch's power and the weather, at any time and in any order. One bulb may be NaN."""

    def __init__(self, source: Source, settings: WorkloadSettings) -> None:
        self._source, self._settings = source, settings
        self._weather = read_epw(settings.weather) if settings.weather else None
        #: Infinite when generated. A file starts again after this long.
        self.duration_s = source.duration_s / settings.speed

    def at(self, time_s: float) -> tuple[Floats, float]:
        """The power and the wet bulb."""
        settings, time_s = self._settings, self._settings.start_s + self._settings.speed * time_s
        power_w, wet_bulb_k = self._source.at(time_s)
        if self._weather:
            wet_bulb_k = float(self._weather.sample(np.asarray(time_s))[1])
        return power_w * settings.scale, wet_bulb_k + settings.wet_bulb_offset_k

    def sample(self, times_s: ArrayLike) -> tuple[Floats, Floats]:
        """The same for many times: arrays of [times, branches] and [times]."""
        settings, times_s = self._settings, self._own(times_s)
        power_w, wet_bulb_k = self._source.sample(times_s)
        if self._weather:
            wet_bulb_k = self._weather.sample(times_s)[1]
        return power_w * settings.scale, wet_bulb_k + settings.wet_bulb_offset_k

    def dry_bulb_k(self, times_s: ArrayLike) -> Floats:
        """At one time, or at many."""
        times_s = self._own(times_s)
        weather = self._weather
        dry_bulb_k = weather.sample(times_s)[0] if weather else self._source.dry_bulb_k(times_s)
        return dry_bulb_k + self._settings.wet_bulb_offset_k

    def _own(self, times_s: ArrayLike) -> Floats:
        own_s: Floats = self._settings.start_s + self._settings.speed * np.asarray(times_s, float)
        return own_s


def open_workload(
    settings: WorkloadSettings,
    site: Site,
    cabinets: int | None = None,
    *,
    hall: Hall | None = None,
    zone: tzinfo | None = None,
) -> Workload:
    """Generated jobs are sized for `hall`, which by default is Frontier.

    A file's column for a whole CDU is split over `cabinets`, by default the hall's, and over the
    branches of each. `zone` is that of its local times.
    """
    if settings.path is None:
        sized = None if hall is None or hall.origin is Origin.FRONTIER else hall
        return Workload(Generated(site, settings.seed, sized), settings)
    from coldloop.model.workload.recorded import read_csv  # It imports pandas.

    cabinets = cabinets or (hall or frontier(site)).cabinets
    return Workload(read_csv(settings.path, site, cabinets, zone, bool(settings.weather)), settings)
