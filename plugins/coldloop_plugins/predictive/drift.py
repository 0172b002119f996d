"""An alarm for a hall that has moved away from its model: fouling, a worn pump, a changed plant."""

import numpy as np

from coldloop import Alarm, AlarmCode, Setpoints
from coldloop.model import Hall, steady_state
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.learning import OFFSET, fade

_PERIOD_S, _MEAN_S = 900.0, 3600.0
#: With no fitted model, the hall is measured against what had been learned after this long.
_LEARNED_S = 86_400.0
_BRANCH_K, _CHIP_K, _POWER = 1.0, 3.0, 0.25
_CLEARS = 0.7


class Drift:
    """Compares the model as corrected with the model as it was, on the hall's present running."""

    def __init__(self, prior: Hall) -> None:
        self._was = prior if prior.fitted else None
        self.age_s = self._waited_s = 0.0
        self._apart = np.zeros((2, prior.site.n_cdus))
        self._power_w = np.zeros(2)
        self._cdus, self._site = np.zeros(prior.site.n_cdus, bool), False

    @property
    def learning(self) -> bool:
        return self._was is None

    def update(self, model: Estimator, dt_s: float) -> None:
        self.age_s, self._waited_s = self.age_s + dt_s, self._waited_s + dt_s
        if self._was is None and self.age_s >= _LEARNED_S:
            self._was = model.hall
        if self._was is None or self._waited_s < _PERIOD_S:
            return
        site, calm, share = model.site, model.readings.calm, fade(self._waited_s, _MEAN_S)
        asked = Setpoints(calm.supply_set_k, calm.dp_kpa, calm.valves, calm.tower_k)
        was, now = (
            steady_state(site, hall, asked, calm.felt_w, wet_k, dry_bulb_k=dry_k)
            for hall, (wet_k, dry_k) in [
                (self._was, (calm.wet_bulb_k, calm.dry_bulb_k)),
                (model.hall, model.air_k),
            ]
        )
        branch_k = now.branch_temperature_k + model.branches[OFFSET] - was.branch_temperature_k
        chip_k = now.chip_temperature_k + model.chips[OFFSET] - was.chip_temperature_k
        apart = np.nan_to_num(site.max_by_cdu(np.abs([branch_k / _BRANCH_K, chip_k / _CHIP_K])))
        self._apart += share * (apart - self._apart)
        self._cdus = self._apart.max(axis=0) > np.where(self._cdus, _CLEARS, 1.0)
        # Power is judged over longer, since it errs one way in one weather and back in another.
        power_w = np.array([was.cooling_power_w, now.cooling_power_w])
        self._power_w += fade(self._waited_s, 4 * _MEAN_S) * (power_w - self._power_w)
        off_w = abs(self._power_w[1] - self._power_w[0])
        self._site = off_w > _POWER * (_CLEARS if self._site else 1.0) * max(
            self._power_w[0], power_w[0]
        )
        self._waited_s = 0.0

    def alarms(self, model: Estimator) -> list[Alarm]:
        alarms = []
        if (cdus := np.flatnonzero(self._cdus | model.lost)).size:
            text = f"Temperatures on {model.site.name_cdus(cdus)} are not what the model predicts."
            alarms.append(Alarm(AlarmCode.DRIFT, text, tuple(cdus.tolist())))
        if (cdus := np.flatnonzero(model.readings.wild)).size:
            text = f"A power meter on {model.site.name_cdus(cdus)} reads more than can be true."
            alarms.append(Alarm(AlarmCode.OTHER, text, tuple(cdus.tolist())))
        if self._site:
            more = "more" if self._power_w[1] > self._power_w[0] else "less"
            text = f"The cooling plant uses much {more} power than the model predicts."
            alarms.append(Alarm(AlarmCode.DRIFT, text))
        return alarms
