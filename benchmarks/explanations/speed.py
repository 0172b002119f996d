"""What `check_rationale` costs a worker for each answer."""

import itertools
import time

import numpy as np

from coldloop import ZERO_C_K, Limits, Objective, Proposal, Reading, Site
from coldloop.claims import check_rationale
from coldloop.control.proposals import validate
from coldloop.control.record import Rules
from coldloop.control.step import observe

_RATIONALES = {
    "no claim": "Warm water saves fan power.",
    "two numbers": "CDU 2 is above target, and peaks at {peak:.1f} °C. Raise its supply to 32 °C.",
    "three sentences": "The ceiling binds on CDU 3. It predicts a peak of 41.0 °C at the present "
    "load, and 44.0 °C at the heaviest that it is ready for. It expects to save 1.2 kW.",
}


def cost_s(cdus: int, template: str, repeated: bool, calls: int = 500) -> float:
    site, random = Site.uniform(cdus), np.random.default_rng(0)
    reading = Reading(
        branch_temperature_k=random.uniform(305, 315, site.n_branches),
        branch_power_w=random.uniform(15e3, 70e3, site.n_branches),
        supply_temperature_k=np.full(cdus, 301.15),
    )
    seen = observe(reading, None, Rules(site, Limits(), Objective(), 1.0), 0, 0.0).observation
    details = {"predicted_peak_k": 314.15, "reserve_peak_k": 317.15, "saved_w": 1200.0}
    proposal = validate(Proposal(supply_k=305.15, details=details), site)
    assert proposal is not None
    text = template.format(peak=reading.branch_temperature_k[3:6].max() - ZERO_C_K)
    # More texts than are cached, for a rationale whose numbers change every time.
    texts = itertools.cycle([text + " " * n for n in range(1 if repeated else 100)])
    times_s = []
    for _ in range(calls):
        started = time.perf_counter()
        doubts = check_rationale(next(texts), site, seen, proposal)
        times_s.append(time.perf_counter() - started)
        assert not doubts, doubts
    return float(np.median(times_s))


def main() -> None:
    for (name, template), cdus in itertools.product(_RATIONALES.items(), (5, 1000)):
        repeated, new = (1e6 * cost_s(cdus, template, again) for again in (True, False))
        print(f"{name}, {cdus} CDUs: median {repeated:.0f} µs repeated, {new:.0f} µs new")


if __name__ == "__main__":
    main()
