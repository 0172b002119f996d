"""The `[llm]` table: the server that the language-model controllers and explanations use."""

from collections.abc import Collection
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator

from coldloop.config.table import ConfigPath, NotNegative, Positive, Table


class LlmSettings(Table):
    base_url: str = "http://127.0.0.1:8000/v1"
    model: Annotated[str, Field(min_length=1, max_length=500)] = "Qwen/Qwen3-8B"
    #: The environment variable that holds the key, unless there is a file.
    api_key_env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] = "COLDLOOP_LLM_API_KEY"
    api_key_file: ConfigPath | None = None
    #: The longest that one request may take, from connecting to the last byte.
    timeout_s: Annotated[Positive, Field(le=3600)] = 45.0
    temperature: Annotated[NotNegative, Field(le=2)] = 0.0
    #: The most tokens in any reply, in place of what each request reckons that its answer needs.
    max_tokens: Annotated[int, Field(strict=True, ge=1, le=32_768)] | None = None
    #: Keys to put in every request, over Coldloop's own, and keys to leave out of it.
    request: dict[str, JsonValue] = Field(default_factory=dict)
    omit: tuple[str, ...] = ()

    @field_validator("request", "omit")
    @classmethod
    def _leaves_the_question(cls, keys: Collection[str]) -> Collection[str]:
        if fixed := sorted({"messages", "model", "stream"}.intersection(keys)):
            raise ValueError(f"names {fixed[0]}, which cannot be changed here. Take it out.")
        return keys

    @field_validator("base_url")
    @classmethod
    def _is_a_server(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not url.isprintable() or " " in url:
            raise ValueError('is not an HTTP address. Write one like "http://127.0.0.1:8000/v1".')
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError(
                "holds a password or a query, which would be logged. "
                "Take it out, and put the key in the file that llm.api_key_file names."
            )
        return url.rstrip("/")
