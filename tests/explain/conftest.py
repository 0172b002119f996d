import pytest

from benchmarks.explanations import scenes as recorded
from tests.llm.servers import fake_server, llama_server

__all__ = ["fake_server", "llama_server"]


@pytest.fixture(scope="session")
def scenes():
    """Recorded ticks by name. `benchmarks/explanations` has texts that describe each of them."""
    return recorded.load()
