"""How fast the twin steps, and how far its answer depends on the length of the step."""

import time

import numpy as np

from coldloop import Floats, Setpoints, Site
from coldloop.twin import Parameters, Twin

SITE = Site.uniform()
WET_BULB_K = 295.0


def step_cost_s(site: Site, batch: tuple[int, ...], dt_s: float, steps: int) -> float:
    twin, held = (
        Twin(site, Parameters(), batch),
        Setpoints.resting(site, np.full(batch, WET_BULB_K)),
    )
    power_w = np.random.default_rng(0).uniform(15e3, 70e3, (2, *batch, site.n_branches))
    twin.settle(held, power_w[0], WET_BULB_K)
    started = time.process_time()
    for step in range(steps):
        twin.step(held, power_w[step // 10 % 2], WET_BULB_K, dt_s)
    return (time.process_time() - started) / steps


def rough_hour(dt_s: float, plants: int = 64) -> tuple[Floats, Floats]:
    """Temperatures and power every 15 s, while load and setpoints jump every five minutes."""
    twin, random = Twin(SITE, Parameters(), (plants,)), np.random.default_rng(0)
    twin.settle(Setpoints.resting(SITE, WET_BULB_K), 40e3, WET_BULB_K)
    temperatures_k, powers_w = [], []
    for _ in range(12):
        held = Setpoints(
            random.uniform(293.15, 313.15, (plants, SITE.n_cdus)),
            random.uniform(25, 38, (plants, SITE.n_cdus)),
            random.uniform(0.5, 1.5, (plants, SITE.n_branches)),
            random.uniform(293.15, 313.15, plants),
        )
        power_w = random.uniform(15e3, 70e3, (plants, 1))
        for _ in range(20):
            for _ in range(round(15 / dt_s)):
                out = twin.step(held, power_w, WET_BULB_K, dt_s)
            temperatures_k.append(out.branch_temperature_k)
            powers_w.append(out.fan_power_w + out.pump_power_w)
    return np.array(temperatures_k), np.array(powers_w)


def main() -> None:
    for plants in (64, 256, 1024):
        rate = plants / step_cost_s(SITE, (plants,), 15.0, 200)
        print(f"batch of {plants}: {rate:,.0f} plant steps of 15 s a second")
    for cdus in (5, 1000):
        cost_s = step_cost_s(Site.uniform(cdus), (), 1.0, 1000)
        print(f"one plant of {cdus} CDUs: {cost_s * 1e6:.0f} µs for a step of 1 s")
    (fine_k, fine_w), (coarse_k, coarse_w) = rough_hour(1.0), rough_hour(15.0)
    apart_k, apart = np.abs(coarse_k - fine_k).max(), np.abs(coarse_w / fine_w - 1).max()
    print(f"1 s against 15 s: at most {apart_k:.3f} K and {apart:.2%} apart")


if __name__ == "__main__":
    main()
