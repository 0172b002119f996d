"""Compares controllers on identical episodes, through the real loop and guard."""

from coldloop.study.evaluation import evaluate
from coldloop.study.plan import Plan
from coldloop.study.results import BOUND, Result, Study

__all__ = ["BOUND", "Plan", "Result", "Study", "evaluate"]
