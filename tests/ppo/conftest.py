from tests.fmu.conftest import other_fmu
from tests.llm.servers import fake_server, llama_server

__all__ = ["fake_server", "llama_server", "other_fmu"]
