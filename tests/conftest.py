import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["CACHE_DIRECTORY"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("COLDLOOP_STATE_DIR", None)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """No test reads the repository's config.toml by accident, or leaves a journal beside it."""
    monkeypatch.chdir(tmp_path)
