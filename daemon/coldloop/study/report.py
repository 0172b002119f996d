"""One HTML file that holds a study's tables and plots, and needs no network."""

import html
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

import coldloop
from coldloop.signals import ZERO_C_K
from coldloop.study.results import Result, Study
from coldloop.study.table import describe, p_values, scores
from coldloop.text import plain

_PLOTTED_EPISODES = 10


def render(study: Study) -> str:
    source = files("coldloop.study").joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    objective = study.settings.objective
    return environment.from_string(source).render(
        version=coldloop.__version__,
        description=describe(study),
        warnings=[plain(warning) for warning in study.warnings],
        scores=scores(study),
        p_values=p_values(study),
        episodes=min(study.plan.episode_count, _PLOTTED_EPISODES),
        data={
            "target_c": objective.target_k - ZERO_C_K,
            "ceiling_c": objective.ceiling_k - ZERO_C_K,
            "results": [_plotted(result, result is study.bound) for result in study.columns],
        },
        plotly=get_plotlyjs(),
    )


def _plotted(result: Result, is_bound: bool) -> dict[str, Any]:
    return {
        # Plotly reads a few HTML tags in names.
        "name": html.escape(plain(result.label, 60), quote=False) + " *" * result.mostly_fallback,
        "bound": is_bound,
        "scores": {
            key: result.by_episode(key).tolist()
            for key in ("weighted_reward", "cooling_power_w", "peak_k")
        },
        "tower_actions": list(result.tower_actions.items()),
        "episodes": [
            {name: np.round(values, 2).tolist() for name, values in outcome["series"].items()}
            for outcome in result.outcomes[:_PLOTTED_EPISODES]
        ],
    }
