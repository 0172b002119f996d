import pytest

from tests.web.browser import page  # noqa: F401

CONFIG = """
plant.engine = "direct"
loop.period_s = 1.0
limits.travel_k_per_h = 10000
plugins.max_trips = 1  # Restarting a broken plugin would only take time.
"""
PLUGINS = '''
import coldloop


class Plain:
    def __init__(self, site, options):
        pass


class Broken(Plain):
    def decide(self, observation):
        raise RuntimeError("<img src=x onerror=document.title='run'> [/bold] \\x1b[31m")


class Dithering(Plain):
    def decide(self, observation):
        supply_k = 300.0 + observation.tick % 2
        return coldloop.Proposal(supply_k=supply_k, dp_kpa=99.0, valves=1.0, tower_k=300.0)


class Talker(Plain):
    """Reports as the language-model controllers do."""

    max_age_s = 120.0

    def decide(self, observation):
        far = observation.tick % 4 == 0
        return coldloop.Proposal(
            supply_k=observation.baseline.supply_k + (3 if far else 0),
            details={"llm_latency_s": 9.0 if far else 1.0, "requests": 2, "valid_replies": 1},
        )


class Unadvised(Plain):
    def decide(self, observation):
        return coldloop.Proposal(supply_k=300.0, details={"alpha": [0.0] * 5, "rl": "?"})


@coldloop.hookimpl
def coldloop_controllers():
    return {"broken": Broken, "dithering": Dithering, "talker": Talker, "unadvised": Unadvised}
'''


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "plugins.d").mkdir()
    (folder / "plugins.d" / "odd.py").write_text(PLUGINS)
    (folder / "config.toml").write_text(CONFIG)
    return folder / "config.toml"
