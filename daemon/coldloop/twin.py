"""The model of a hall, under its public name."""

from coldloop.model import *  # noqa: F403
from coldloop.model import __all__ as __all__
