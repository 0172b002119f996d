"""A report as one HTML file."""

import html
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

import coldloop
from coldloop.errors import InputError
from coldloop.text import plain
from coldloop.tools.report.parts import Plot, Report, Series

_MOST_POINTS = 1500
#: Told apart by people who are colour-blind, and mostly in grey too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#7a8591")
_INK = "#1c2733"
_AXIS = {"automargin": True, "zeroline": False, "gridcolor": "#e6ebf0"}


def render(report: Report) -> str:
    import jinja2
    from plotly.offline import get_plotlyjs

    source = files("coldloop.tools.report").joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["plain"] = lambda text: plain(text, 4000)
    plots = [plot for section in report.sections for plot in section.plots]
    names = dict.fromkeys(series.name for plot in plots for series in plot.series)
    colours = {name: _COLOURS[place % len(_COLOURS)] for place, name in enumerate(names)}
    return environment.from_string(source).render(
        report=report,
        version=coldloop.__version__,
        figures=[_figure(plot, colours) for plot in plots],
        plotly=get_plotlyjs(),
    )


def write_report(path: Path, report: Report) -> None:
    write_text(path, render(report))


def write_text(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Write it somewhere else.") from None
    print(f"Wrote {plain(str(path))}.", file=sys.stderr)


def _label(text: str) -> str:
    """Plotly reads a few HTML tags in its labels."""
    return html.escape(plain(text, 100), quote=False)


def _figure(plot: Plot, colours: dict[str, str]) -> dict[str, Any]:
    names = [series.name for series in plot.series]
    traces = [
        _trace(series, colours[series.name]) | {"showlegend": series.name not in names[:place]}
        for place, series in enumerate(plot.series)
    ]
    is_named = any(np.asarray(series.x).dtype.kind == "U" for series in plot.series)
    is_own_label = all(np.array_equal(series.x, [series.name]) for series in plot.series)
    levels = [
        {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}
        | {"line": {"dash": "dot", "width": 1, "color": _INK}}
        | {"label": {"text": _label(name), "textposition": "end", "yanchor": "top"}}
        for name, y in plot.levels.items()
        if np.isfinite(y)
    ]
    layout = {
        "height": plot.height,
        "margin": {"l": 64, "r": 12, "t": 26, "b": 30},
        "font": {"family": "system-ui, sans-serif", "color": _INK, "size": 12},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "showlegend": len(set(names)) > 1 and not is_own_label,
        "barmode": "overlay" if is_own_label else "group",
        "xaxis": _AXIS
        | {"title": {"text": _label(plot.x_title)}, "type": "category" if is_named else "-"},
        "yaxis": _AXIS
        | {
            "title": {"text": _label(plot.y_title)},
            "exponentformat": "none",
            "separatethousands": True,
        },
        "shapes": levels,
    }
    return {"data": traces, "layout": layout}


def _trace(series: Series, colour: str) -> dict[str, Any]:
    x, y = np.asarray(series.x), np.asarray(series.y, float)
    rows = (
        _thinned(y)
        if series.style in ("line", "dashed")
        else slice(None, None, len(y) // _MOST_POINTS + 1)
    )
    trace: dict[str, Any] = {
        "name": _label(series.name),
        "legendgroup": series.name,
        "x": list(map(_label, x[rows].astype(str))) if x.dtype.kind in "UM" else _numbers(x[rows]),
        "y": _numbers(y[rows]),
    }
    if series.interval:
        low, high = (np.abs(np.asarray(end, float) - y)[rows] for end in series.interval)
        trace["error_y"] = {"array": _numbers(high), "arrayminus": _numbers(low), "color": _INK}
        trace["error_y"] |= {"thickness": 1, "width": 3}
    if series.style == "bars":
        return trace | {"type": "bar", "marker": {"color": colour}}
    if series.style in ("dots", "marks") or len(y) == 1:
        size, opacity = (6, 0.55) if series.style == "dots" else (14, 1.0)
        return trace | {
            "mode": "markers",
            "marker": {"color": colour, "size": size, "opacity": opacity},
        }
    dash = "dash" if series.style == "dashed" else "solid"
    return trace | {"mode": "lines", "line": {"color": colour, "width": 1.4, "dash": dash}}


def _thinned(y: Any) -> Any:
    """The lowest and the highest of each stretch, so that no peak is lost."""
    width = -(-2 * len(y) // _MOST_POINTS)
    if width <= 2:
        return slice(None)
    stretches = np.pad(y, (0, -len(y) % width), constant_values=np.nan).reshape(-1, width)
    lowest = np.nan_to_num(stretches, nan=np.inf).argmin(axis=1)
    highest = np.nan_to_num(stretches, nan=-np.inf).argmax(axis=1)
    return np.unique(np.array([lowest, highest]) + width * np.arange(len(stretches)))


def _numbers(values: Any) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values.tolist()]
