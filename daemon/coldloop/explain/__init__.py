"""Sentences, made from a record and its reasons. Nothing here runs the guard or a controller."""

from coldloop.explain.custody import custody, left_to_others, uncooled
from coldloop.explain.guard import describe_intervention
from coldloop.explain.stages import asked, hottest, reasons_of
from coldloop.explain.story import Story, story
from coldloop.explain.tick import Explanation, alarm_texts, explain, gist, situation, tell
from coldloop.explain.units import Unit, Units

__all__ = [
    "Explanation",
    "Story",
    "Unit",
    "Units",
    "alarm_texts",
    "asked",
    "custody",
    "describe_intervention",
    "explain",
    "gist",
    "hottest",
    "left_to_others",
    "reasons_of",
    "situation",
    "story",
    "tell",
    "uncooled",
]
