"""A physical model of a liquid-cooled hall, fitted to logged runs of the Frontier FMU."""

from coldloop.twin.model import Twin, steady_state
from coldloop.twin.parameters import CABINETS_PER_CDU, WATER_J_PER_KG_K, Parameters, nominal_power_w
from coldloop.twin.state import Outputs, State

__all__ = [
    "CABINETS_PER_CDU",
    "WATER_J_PER_KG_K",
    "Outputs",
    "Parameters",
    "State",
    "Twin",
    "nominal_power_w",
    "steady_state",
]
