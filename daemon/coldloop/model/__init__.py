"""The physical model of a liquid-cooled hall: its numbers, its file and its equations."""

from coldloop.config.model import Rejection
from coldloop.model.central import Central
from coldloop.model.choice import hall_for, hall_of, warnings_for
from coldloop.model.evidence import Doubt, Evidence
from coldloop.model.file import from_document, frontier, load_hall, save_hall, to_document
from coldloop.model.hall import SCALABLE, WATER_J_PER_KG_K, Hall, Origin
from coldloop.model.parameters import CABINETS_PER_CDU, Parameters, nominal_power_w
from coldloop.model.physics import Exchange, Lags, Physics
from coldloop.model.priors import described
from coldloop.model.state import Outputs, State
from coldloop.model.twin import Twin, steady_state

__all__ = [
    "CABINETS_PER_CDU",
    "SCALABLE",
    "WATER_J_PER_KG_K",
    "Central",
    "Doubt",
    "Evidence",
    "Exchange",
    "Hall",
    "Lags",
    "Origin",
    "Outputs",
    "Parameters",
    "Physics",
    "Rejection",
    "State",
    "Twin",
    "described",
    "from_document",
    "frontier",
    "hall_for",
    "hall_of",
    "load_hall",
    "nominal_power_w",
    "save_hall",
    "steady_state",
    "to_document",
    "warnings_for",
]
