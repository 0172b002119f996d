import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from coldloop import Limits, Reading, Setpoints, Site
from coldloop.site import TWIN_SENSORS, numbered

ANYTHING = st.floats() | st.floats(0, 1) | st.floats(20, 45) | st.floats(285, 330)
TEMPERATURE = st.floats(290, 330) | st.sampled_from([np.nan, 323.15, 320.15])


@st.composite
def sites(draw):
    counts = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    sensors = TWIN_SENSORS | draw(st.sampled_from([frozenset(), frozenset({"dew_point"})]))
    return Site(numbered(len(counts)), tuple(map(numbered, counts)), sensors=sensors)


def limits():
    return st.builds(Limits, valve_floor=st.floats(0.05, 1), valve_slew_per_s=st.floats(0.001, 1))


def setpoints(site, values=ANYTHING):
    shapes = (site.n_cdus, site.n_cdus, site.n_branches, ())
    return st.builds(Setpoints, *(arrays(float, shape, elements=values) for shape in shapes))


def readings(site):
    return st.builds(
        Reading,
        branch_temperature_k=arrays(float, site.n_branches, elements=TEMPERATURE | ANYTHING),
        branch_power_w=arrays(float, site.n_branches, elements=ANYTHING),
        supply_temperature_k=arrays(float, site.n_cdus, elements=ANYTHING),
        wet_bulb_k=ANYTHING,
        dew_point_k=ANYTHING,
        has_bms=st.booleans(),
        in_force=st.none() | setpoints(site),
    )
