from tests.llm.servers import fake_server, llama_server

__all__ = ["fake_server", "llama_server"]
