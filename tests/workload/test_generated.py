import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldloop import ZERO_C_K, InputError, Site
from coldloop.config.load import load
from coldloop.config.workload import WorkloadSettings
from coldloop.model import hall_of
from coldloop.model.workload import open_workload
from coldloop.site import numbered
from tests.support import data

SITE = Site.uniform()
DAY = np.arange(0, 86_400, 30.0)


def generated(site=SITE, **options):
    return open_workload(WorkloadSettings(**options), site)


@settings(max_examples=40)
@given(st.integers(0, 2**70), st.lists(st.floats(0, 1e9), min_size=1, max_size=6))
def test_any_moment_is_plausible_and_the_same_however_it_is_reached(seed, times_s):
    power_w, wet_bulb_k = generated(seed=seed).sample(times_s)
    assert ((power_w >= 0) & (power_w < 120e3)).all()
    assert ((wet_bulb_k > ZERO_C_K) & (wet_bulb_k < ZERO_C_K + 29)).all()
    again = generated(seed=seed)
    for row in reversed(range(len(times_s))):
        assert again.at(times_s[row])[0] == pytest.approx(power_w[row])
        assert again.at(times_s[row])[1] == pytest.approx(wet_bulb_k[row])


def test_it_is_endless_and_seeds_differ():
    assert generated().duration_s == math.inf
    assert np.abs(generated().sample(DAY)[0] - generated(seed=1).sample(DAY)[0]).mean() > 10e3


def test_the_default_opens_with_a_job_that_triples_the_load_in_two_minutes():
    before_w, after_w = generated().sample([45, 165])[0].sum(axis=1)
    assert after_w > 3 * before_w


def test_seeds_span_the_loads_and_weather_of_the_frontier_files():
    days = [generated(seed=seed).sample(DAY) for seed in range(30)]
    power_w, wet_bulb_k = (np.concatenate(part) for part in zip(*days, strict=True))
    mean_w, wet_bulb_c = power_w.mean(axis=1), wet_bulb_k - ZERO_C_K
    spread_w = np.ptp(power_w[:, :3], axis=1)
    assert ((mean_w > 65e3) & (wet_bulb_c > 26) & (spread_w < 3e3)).any()
    assert ((mean_w > 105e3) & (wet_bulb_c < 12)).any()
    assert wet_bulb_c.min() < 3
    assert ((mean_w < 20e3) & (spread_w < 3e3)).mean() > 0.05
    assert ((power_w[:, :3].min(axis=1) == 0) & (spread_w > 40e3)).mean() > 0.02


def test_load_never_jumps_within_a_second():
    power_w, _ = generated().sample(np.arange(20_000.0))
    assert np.abs(np.diff(power_w, axis=0)).max() < 3e3


def test_a_cdu_gets_the_same_load_however_many_branches_share_it():
    site = Site(numbered(3), tuple(map(numbered, (1, 3, 12))))
    by_cdu = site.sum_by_cdu(generated(site).sample(DAY * 20)[0].mean(axis=0))
    assert by_cdu == pytest.approx(by_cdu[1], rel=0.1)


def test_start_scale_and_offset_apply():
    power_w, wet_bulb_k = generated().at(1000)
    moved = generated(start_s=900.0, scale=0.5, wet_bulb_offset_k=-3.0)
    assert moved.at(100)[0] == pytest.approx(power_w / 2)
    assert moved.sample([100])[1] == pytest.approx([wet_bulb_k - 3])


def test_jobs_are_sized_for_the_hall():
    config = load(None, ["site.cdus=2", "model.rejection=dry_cooler", "model.rated_w=1.3e6"])
    hall = hall_of(config)
    power_w, _ = open_workload(config.workload, config.layout, hall=hall).sample(DAY * 5)
    assert power_w.max(axis=0) == pytest.approx(hall.full_load_w, rel=0.05)


def test_the_dry_bulb_is_over_the_wet_and_the_same_however_it_is_reached():
    workload = generated(seed=3)
    dry_bulb_k = workload.dry_bulb_k(DAY + 7)
    assert (dry_bulb_k > workload.sample(DAY + 7)[1]).all()
    assert [workload.dry_bulb_k(time_s) for time_s in DAY[::97] + 7] == pytest.approx(
        dry_bulb_k[::97]
    )


def test_a_faster_workload_meets_later_times_sooner():
    assert generated(speed=3.0).at(500)[0] == pytest.approx(generated().at(1500)[0])


def test_weather_may_come_from_a_typical_year():
    workload = generated(weather=data("weather/chicago.epw"))
    hours_s = 3600.0 * np.arange(1, 8761)
    dry_c, wet_c = workload.dry_bulb_k(hours_s) - ZERO_C_K, workload.sample(hours_s)[1] - ZERO_C_K
    assert (dry_c[0], dry_c.max()) == pytest.approx((-12.2, 35.0))
    assert (wet_c <= dry_c + 0.06).all()
    assert 25 < wet_c.max() < 29
    assert workload.at(365 * 86_400 + 3600)[1] == pytest.approx(wet_c[0] + ZERO_C_K)


@pytest.mark.parametrize(
    "content", ["", "time,kw\n" * 20, "LOCATION,x\n" + "DATA PERIODS,1,1\n" * 7]
)
def test_a_file_that_is_no_weather_is_refused(tmp_path, content):
    (tmp_path / "year.epw").write_text(content)
    with pytest.raises(InputError, match=r"year\.epw is not an EPW file"):
        generated(weather=tmp_path / "year.epw")
