"""Coldloop's public API: all that a controller plugin needs to import.

Larger public modules are imported by name: `coldloop.plant` for a plant's plugin, `coldloop.model`
for the hall's model, and `coldloop.chat`, the client for language models.
"""

from collections.abc import Callable
from typing import Any, Protocol

import pluggy

from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Mode
from coldloop.config.rules import Limits, Objective
from coldloop.config.table import Kelvin, NotNegative, Number, Positive, parse_table
from coldloop.config.table import Table as Options
from coldloop.errors import ColdloopError, InputError, Unavailable
from coldloop.orders import Notice
from coldloop.reasons import MAX_REASONS, Because, Reason
from coldloop.signals import ZERO_C_K, Command, Observation, Proposal, Reading, Setpoints
from coldloop.site import Bools, Floats, Site

__version__ = "0.1.0"

__all__ = [
    "MAX_REASONS",
    "ZERO_C_K",
    "Alarm",
    "AlarmCode",
    "Because",
    "Bools",
    "ColdloopError",
    "Command",
    "Controller",
    "Factory",
    "Floats",
    "InputError",
    "Kelvin",
    "Limits",
    "Mode",
    "NotNegative",
    "Notice",
    "Number",
    "Objective",
    "Observation",
    "Options",
    "Positive",
    "Proposal",
    "Reading",
    "Reason",
    "Setpoints",
    "Site",
    "Unavailable",
    "hookimpl",
    "parse_table",
]

#: Marks `coldloop_controllers()` or `coldloop_plants()`, each a dict from names to factories.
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
    - `state_version`, `save()` and `restore(state)`: to keep what it has learned.

    On the class:

    - `needs`: the sensors and actuators that it cannot do without, by their point-map names.
    - `tables`: other tables of the config, such as "llm", to add to its options by name.
    """

    def decide(self, observation: Observation) -> Proposal | None: ...


Factory = Callable[[Site, dict[str, Any]], Controller]
