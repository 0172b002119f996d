"""What the daemon tells a worker about its controller."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coldloop.site import Site

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

TIMING_KEYS = ("period_s", "deadline_s", "max_age_s")
_TABLES = {"llm", "limits", "objective", "metrics", "model"}


@dataclass(frozen=True)
class Spec:
    name: str
    #: The name that a plugin registers, which `use` can make differ.
    plugin: str
    site: Site
    options: dict[str, Any]
    #: The config's own period, deadline, maximum age and advisor, where it gives them.
    overrides: dict[str, Any]
    #: The tables of the config that a plugin may ask for.
    tables: dict[str, Any]
    loop_period_s: float
    real_plant: bool
    memory_mb: int
    #: Variables of the environment that a worker does not inherit.
    secrets: tuple[str, ...]
    folder: Path
    base: Path


def spec_for(name: str, settings: "Settings") -> Spec:
    table = settings.controller_table(name)
    return Spec(
        name=name,
        plugin=table.use or name,
        site=settings.layout,
        options=dict(table.model_extra or {}),
        overrides=table.model_dump(include={*TIMING_KEYS, "advisor"}, exclude_none=True),
        tables=settings.model_dump(mode="json", include=_TABLES),
        loop_period_s=settings.loop.period_s,
        real_plant=settings.plant.is_real,
        memory_mb=table.memory_mb,
        secrets=(settings.web.token_env, *settings.plant.secrets, *settings.alarms.secrets),
        folder=settings.plugins.dir,
        base=settings.base,
    )
