import pytest

from coldloop.config.load import load
from tests.fmu.conftest import other_fmu
from tests.llm.servers import fake_server, llama_server
from tests.ppo.scenes import AI_HALL

__all__ = ["fake_server", "llama_server", "other_fmu"]


@pytest.fixture(scope="session")
def scheduled(tmp_path_factory):
    """A policy for the example AI hall, as its recipe starts."""
    from coldloop_plugins.ppo.training.trainer import POLICY_FILE, Run, train

    folder = tmp_path_factory.mktemp("scheduled")
    train(load(AI_HALL), Run(recipe="scheduled", steps=0, folder=folder))
    return str(folder / POLICY_FILE)
