"""The `[web]` table: the operator's page."""

from coldloop.config.table import Table


class WebSettings(Table):
    listen: str = "127.0.0.1:8734"
