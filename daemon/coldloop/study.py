"""Compares controllers on identical episodes, through the real loop and guard."""

from coldloop.service.assembly import run_episode
from coldloop.tools.study import BOUND, Plan, Result, Study, evaluate

__all__ = ["BOUND", "Plan", "Result", "Study", "evaluate", "run_episode"]
