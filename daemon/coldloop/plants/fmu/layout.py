"""Measurements as one flat array, which is how they cross from the child to the daemon."""

from coldloop.config.points import SCOPE
from coldloop.site import SENSORS, Site


def sensor_slices(site: Site) -> dict[str, slice]:
    """Where each sensor's values lie, by its name in a point map. The last ends the array."""
    sizes = {"branch": site.n_branches, "cdu": site.n_cdus, None: 1}
    slices, start = {}, 0
    for name in SENSORS:
        slices[name] = slice(start, start + sizes[SCOPE.get(name)])
        start = slices[name].stop
    return slices
