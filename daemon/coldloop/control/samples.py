"""The latest sample of every place, and whether it still holds. This is all that a plant fills."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coldloop.control.channels import HEARTBEAT, Input
from coldloop.site import Bools, Floats, Site

#: A source's clock may be this far from ours. Beyond it, it is reported, and old means old.
MAX_SKEW_S = 60.0
IMPLAUSIBLE = "is outside its plausible range"


class Samples:
    """Every array has a slot for each place of each input. Times are on the loop's clock."""

    def __init__(self, site: Site, inputs: Mapping[str, Input]) -> None:
        self._site, self.inputs = site, inputs
        self._sizes = [len(source.places) for source in inputs.values()]
        size = sum(self._sizes)
        #: The latest value, and the one before it. NaN if bad, and then `faults` says why.
        self.values, self.before = np.full(size, np.nan), np.full(size, np.nan)
        self.faults = [""] * size
        #: When the value was true, and when it arrived. They differ if it was retained or late.
        self.born_s, self.heard_s = np.full(size, -np.inf), np.full(size, -np.inf)
        #: The time between the last two samples, or 0.
        self.interval_s = np.zeros(size)
        #: Since when nothing can have been missed.
        self.listening_s = -math.inf
        #: The last slot with a wrong timestamp, and by how many seconds that was ahead.
        self.skew: tuple[int, float] | None = None
        self.cdu = np.concatenate([source.places.cdu for source in inputs.values()])
        self.max_age_s = self.column(lambda source: source.max_age_s)
        self.on_change = self.column(lambda source: source.on_change)
        self._low, self._high = self.column(lambda source: source.plausible).T.copy()
        self._floor, self._top = self.column(lambda source: source.quantity.plausible).T.copy()
        self._stamps, self._newest = [math.nan] * size, [-math.inf] * size

    def column(self, of: Callable[[Input], Any]) -> NDArray[Any]:
        """Something about each input, repeated for each of its places."""
        return np.repeat([of(source) for source in self.inputs.values()], self._sizes, axis=0)

    def place(self, slot: int) -> str:
        source = next(each for each in self.inputs.values() if slot < each.slots.stop)
        return source.places.label(slot - source.first)

    def put(
        self,
        slot: int,
        value: float,
        now_s: float,
        fault: str = "",
        *,
        stamp: float | None = None,
        wall: float = math.nan,
        retained: bool = False,
    ) -> None:
        """Takes a value in Coldloop's unit, or NaN and a `fault` that continues "the point …".

        `stamp` is the source's time and `wall` is ours, both since the Unix epoch. A `retained`
        value was kept for us by somebody else, so its source may be long dead.
        """
        born_s, repeated = -math.inf if retained else now_s, False
        if stamp is not None:
            if self._is_backlog(slot, stamp, wall, now_s):
                return
            ahead_s, quiet = stamp - wall, self.on_change.item(slot)
            late = ahead_s < -MAX_SKEW_S and not quiet
            if ahead_s > MAX_SKEW_S or (late and not retained):
                self.skew = slot, ahead_s
            repeated = stamp == self._stamps[slot]
            if repeated and not quiet:
                born_s = self.born_s.item(slot)
            elif late or (retained and ahead_s <= MAX_SKEW_S):
                born_s = now_s + min(ahead_s, 0.0)
            self._stamps[slot], self._newest[slot] = stamp, min(stamp, wall)
        if retained and born_s < self.born_s[slot] and not self.on_change[slot]:
            return
        if not repeated:
            heard_s = self.heard_s.item(slot)
            self.before[slot] = self.values[slot]
            self.interval_s[slot] = now_s - heard_s if heard_s > -math.inf else 0.0
        self.values[slot], self.faults[slot] = value, fault
        self.born_s[slot], self.heard_s[slot] = born_s, now_s

    def put_all(self, values: Floats, now_s: float) -> None:
        """Takes a value for every slot at once."""
        self.before, self.values = self.values, values
        if (heard_s := self.heard_s.item(0)) > -math.inf:
            self.interval_s.fill(now_s - heard_s)
        self.born_s.fill(now_s)
        self.heard_s.fill(now_s)

    def forget(self) -> None:
        """Nothing that was heard holds any more."""
        self.born_s.fill(-np.inf)
        self.heard_s.fill(-np.inf)

    def good(self, values: Floats) -> Floats:
        """NaN where implausible. What is plausible but impossible, as -3 W is, becomes possible."""
        plausible = (values >= self._low) & (values <= self._high)
        return np.where(plausible, np.minimum(np.maximum(values, self._floor), self._top), np.nan)

    def fresh(self, now_s: float) -> Bools:
        young: Bools = (now_s - self.born_s <= self.max_age_s) & (self.heard_s > -np.inf)
        if HEARTBEAT in self.inputs:
            young |= (
                self.on_change
                & self.alive(now_s)
                & (self.heard_s >= self.listening_s)
                & (self.heard_s > -np.inf)
            )
        return young

    def beating(self, now_s: float) -> Bools:
        """Which places of the heartbeat are heard."""
        beat = self.inputs[HEARTBEAT]
        fresh = now_s - self.born_s[beat.slots] <= beat.max_age_s
        heard: Bools = fresh & (self.values[beat.slots] == 1)
        return heard

    def alive(self, now_s: float) -> Bools:
        """The slots whose gateway is heard. A CDU may have its own; the site needs them all."""
        silent = self.inputs[HEARTBEAT].places.cdu[~self.beating(now_s)]
        by_cdu = np.full(self._site.n_cdus + 1, -1 not in silent)
        by_cdu[silent] = False
        by_cdu[-1] = not silent.size
        alive: Bools = by_cdu[self.cdu]
        return alive

    def _is_backlog(self, slot: int, stamp: float, wall: float, now_s: float) -> bool:
        """The newest source time wins. A clock that is set back costs one maximum age at most."""
        if stamp >= self._newest[slot]:
            return False
        if now_s - self.born_s[slot] <= min(self.max_age_s[slot], MAX_SKEW_S):
            return True
        if stamp < wall - MAX_SKEW_S:
            self.skew = slot, stamp - wall
        return stamp < wall - MAX_SKEW_S
