"""Learns a hall from its trends. This imports pandas and SciPy."""

from coldloop.model.fitting.advice import config_for
from coldloop.model.fitting.gaps import Gap, StepTest
from coldloop.model.fitting.procedure import Fit, fit

__all__ = ["Fit", "Gap", "StepTest", "config_for", "fit"]
