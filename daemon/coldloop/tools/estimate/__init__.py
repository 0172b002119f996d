"""The saving before connecting: a controller against a hall's own past, on a model fitted to it."""

from coldloop.tools.estimate.estimating import estimate

__all__ = ["estimate"]
