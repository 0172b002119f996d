"""The tables of the loop, and of the controllers that it hosts."""

from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field

from coldloop.config.table import ConfigPath, NotNegative, Positive, Table


class LoopSettings(Table):
    period_s: Annotated[Positive, Field(ge=0.01, le=300)] = 1.0
    #: By default, the one that the kind of plant names.
    controller: str | None = None
    #: In shadow mode, a second copy of the controller runs the site's model, for `savings`.
    model_in_shadow: bool = True


class PluginSettings(Table):
    dir: ConfigPath = Path("plugins.d")
    start_timeout_s: Positive = 60.0
    #: How long a worker must answer well after a failure before it regains control.
    healthy_s: NotNegative = 10.0
    #: So many failures within the window lock a controller out.
    max_trips: Annotated[int, Field(ge=1)] = 5
    trip_window_s: Positive = 3600.0
    #: How often a controller is asked to save what it has learned.
    save_every_s: Annotated[Positive, Field(ge=1)] = 600.0


class ControllerSettings(Table):
    """The keys that the host reads. All others are the controller's own options."""

    model_config = ConfigDict(extra="allow")

    #: The plugin behind this name, so that one plugin can serve under several sets of options.
    use: str | None = None
    period_s: Positive | None = None
    deadline_s: Positive | None = None
    max_age_s: Positive | None = None
    advisor: str | None = None
    #: 0 lifts the limit, which a GPU library needs.
    memory_mb: Annotated[int, Field(ge=0, le=2**24)] = 2048
