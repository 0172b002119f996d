"""The operator's page, `/metrics` and `/healthz`, served by a process of their own."""

from coldloop.web.page import Page

__all__ = ["Page"]
