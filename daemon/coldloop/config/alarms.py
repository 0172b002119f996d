"""The `[alarms]` table: damping, and who is told."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from coldloop.alarms import Priority
from coldloop.config.table import ConfigPath, NotNegative, Positive, Table


class NotifySettings(Table):
    """One `[[alarms.notify]]`. An apprise URL often holds a secret, so it may be kept elsewhere."""

    url: Annotated[str, Field(pattern=r"^\w+://")] | None = None
    url_env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] | None = None
    url_file: ConfigPath | None = None
    #: The least urgent that it is told of.
    priority: Priority = Priority.HIGH
    #: What comes faster is gathered into the next message.
    max_per_hour: Annotated[Positive, Field(le=36_000)] = 60.0

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if sum(each is not None for each in (self.url, self.url_env, self.url_file)) != 1:
            raise ValueError("needs one of url, url_env and url_file, and only one.")
        return self


class AlarmSettings(Table):
    #: For how long its cause must be gone before an alarm clears. Each return triples it.
    clear_after_s: Annotated[NotNegative, Field(le=3600)] = 5.0
    notify: Annotated[tuple[NotifySettings, ...], Field(max_length=20)] = ()

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(each.url_env for each in self.notify if each.url_env)
