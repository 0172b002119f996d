"""The `[explain]` table: accounts of notable events, written by a language model."""

from coldloop.config.table import Table


class ExplainSettings(Table):
    background: bool = False
