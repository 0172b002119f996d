"""The one format of every report: a sentence, then plots, then the method. It needs no network."""

from coldloop.tools.report.page import render, write_report
from coldloop.tools.report.parts import Grid, Plot, Report, Section, Series, local_times, shown

__all__ = [
    "Grid",
    "Plot",
    "Report",
    "Section",
    "Series",
    "local_times",
    "render",
    "shown",
    "write_report",
]
