"""The `[llm]` table: the server that the language-model controllers and explanations use."""

from coldloop.config.table import Table


class LlmSettings(Table):
    base_url: str = "http://127.0.0.1:8000/v1"
    model: str = "Qwen/Qwen3-8B"
