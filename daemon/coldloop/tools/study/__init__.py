"""Compares controllers on identical episodes, through the real loop and guard."""

from coldloop.tools.study.evaluation import evaluate
from coldloop.tools.study.plan import Plan
from coldloop.tools.study.results import BOUND, Result, Study

__all__ = ["BOUND", "Plan", "Result", "Study", "evaluate"]
