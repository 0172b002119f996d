import os

import pytest
from hypothesis import settings

# The cores are all in use, and a pool of threads would spin at the start of every process.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["CACHE_DIRECTORY"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("COLDLOOP_STATE_DIR", None)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """No test reads the repository's config.toml by accident, or leaves a journal beside it."""
    monkeypatch.chdir(tmp_path)
