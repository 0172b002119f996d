"""Coldloop's public API: all that a controller plugin needs to import.

Two larger public packages are imported by name: `coldloop.twin`, the plant model, and
`coldloop.chat`, the client for language models.
"""

from collections.abc import Callable
from typing import Any, Protocol

import pluggy

from coldloop.config.rules import Limits, Objective
from coldloop.config.table import Kelvin, NotNegative, Number, Positive, parse_table
from coldloop.config.table import Table as Options
from coldloop.errors import ColdloopError, InputError, Unavailable
from coldloop.signals import ZERO_C_K, Command, Observation, Proposal, Reading, Setpoints
from coldloop.site import Bools, Floats, Site

__version__ = "0.1.0"

__all__ = [
    "ZERO_C_K",
    "Bools",
    "ColdloopError",
    "Command",
    "Controller",
    "Factory",
    "Floats",
    "InputError",
    "Kelvin",
    "Limits",
    "NotNegative",
    "Number",
    "Objective",
    "Observation",
    "Options",
    "Positive",
    "Proposal",
    "Reading",
    "Setpoints",
    "Site",
    "Unavailable",
    "hookimpl",
    "parse_table",
]

#: Marks `coldloop_controllers()`, which returns a dict from names to factories.
hookimpl = pluggy.HookimplMarker("coldloop")


class Controller(Protocol):
    """Only `decide` is required. The host also looks for these, and the config overrides the
    first four.

    On the class or the instance:

    - `period_s`: how often it is asked. By default, every tick.
    - `deadline_s`: the longest that an answer may take. By default, half of `max_age_s`.
    - `max_age_s`: how long a proposal holds. By default, 5 periods.
    - `advisor`: the controller whose proposals arrive as `Observation.advice`.
    - `version`: text for the journal. By default, its package's version.
    - `files`: paths, such as a model's, that count towards the hash in the journal.
    - `check()`: for `coldloop check`. Returns lines to show, or raises a ColdloopError.

    On the class:

    - `needs`: the sensors and actuators that it cannot do without, by their point-map names.
    - `tables`: other tables of the config, such as "llm", to add to its options by name.
    """

    def decide(self, observation: Observation) -> Proposal | None: ...


Factory = Callable[[Site, dict[str, Any]], Controller]
