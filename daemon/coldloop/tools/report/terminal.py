"""A report's figures in a terminal."""

import math

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from coldloop.text import plain
from coldloop.tools.report.parts import Grid, Report


def print_report(report: Report, console: Console) -> None:
    """All but the plots, and the sections that are only prose."""
    console.print(Text(plain(report.sentence), style="bold"), end="\n\n")
    for value, caption in report.figures:
        console.print(Text.assemble((f"{value:>16} ", "bold"), caption))
    for section in report.sections:
        if section.tables and not section.folded:
            console.print(Text(f"\n{plain(section.title)}", style="bold"))
            if section.text:
                console.print(Text(plain(section.text)))
            for grid in section.tables:
                print_grid(grid, console)
    for warning in report.warnings:
        console.print(Text(f"Warning: {plain(warning)}", style="bold yellow"), soft_wrap=True)


def print_grid(grid: Grid, console: Console) -> None:
    for part in grid.split(console.width if console.is_terminal else math.inf):
        widths = part.widths()
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, width=sum(widths) + 3 * len(widths))
        table.show_header = any(part.header)
        for place, title in enumerate(part.header):
            table.add_column(Text(title), justify="right" if place else "left", no_wrap=True)
        for title, rows in part.groups.items():
            if title:
                table.add_row(Text(title, style="bold cyan"))
            for row in rows:
                table.add_row(*map(Text, row))
        console.print(table, crop=False)
