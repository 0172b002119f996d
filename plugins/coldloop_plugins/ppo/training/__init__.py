"""Trains the policies that the `ppo` plugin runs. Importing it registers `Coldloop-v0`."""

import gymnasium

gymnasium.register(
    "Coldloop-v0", entry_point="coldloop_plugins.ppo.training.environment:CoolingEnv"
)
