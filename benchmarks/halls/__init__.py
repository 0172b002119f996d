"""Halls that Coldloop's model was not written from, their days, and a quick closed loop."""

from benchmarks.halls.days import Days
from benchmarks.halls.dry_hall import VARIANTS, DryHall, Variant
from benchmarks.halls.loop import Run, drive
from benchmarks.halls.trends import write_trends

__all__ = ["VARIANTS", "Days", "DryHall", "Run", "Variant", "drive", "write_trends"]
