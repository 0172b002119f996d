"""The `[journal]` table."""

from typing import Annotated

from pydantic import Field

from coldloop.config.table import Positive, Table


class JournalSettings(Table):
    max_mb: Annotated[Positive, Field(ge=1)] = 4096.0
