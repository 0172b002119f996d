"""Importing it registers the Gymnasium environment `Coldloop-v0`."""

import coldloop_plugins.ppo.training  # noqa: F401
