"""One request at a time, bounded in time and in size, with every failure as `Unavailable`."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from coldloop.config.llm import LlmSettings
from coldloop.errors import InputError, Unavailable
from coldloop.text import plain

#: {"role": "system" | "user" | "assistant", "content": text}
Message = dict[str, str]

T = TypeVar("T", bound=BaseModel)

#: A template may open the thoughts itself, and the token budget may end them.
_THOUGHTS = re.compile(r"\s*<think>.*?(</think>\s*|\Z)|(?!\s*\{).*?</think>\s*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Reply:
    """`text` is as the model wrote it: pass it through `coldloop.text.plain` to show it."""

    text: str
    latency_s: float
    #: It ran into `max_tokens`.
    cut_short: bool = False
    #: The model thought first. Its thoughts count as tokens, and are not in `text`.
    thought: bool = False


class _Said(BaseModel):
    content: str | None = None
    #: Servers have two names for the model's thoughts.
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(BaseModel):
    message: _Said
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class _Model(BaseModel):
    id: str


class _Models(BaseModel):
    data: list[_Model]


class Client:
    """It keeps no connection open, so it needs no closing, and any event loop may use it."""

    def __init__(self, settings: LlmSettings) -> None:
        # Here, because importing them takes a second.
        import openai

        from coldloop.chat.transport import bounded_http_client

        self.settings = settings
        self._key = _read_key(settings)
        api = openai.AsyncOpenAI(
            base_url=settings.base_url,
            # Left empty, it would send whatever OPENAI_API_KEY holds to this server.
            api_key=self._key or "none",
            timeout=None,
            max_retries=0,
            http_client=bounded_http_client(),
        )
        # The raw replies, because the package does not validate what it parses.
        self._completions: Any = api.chat.completions.with_raw_response
        self._models = api.models.with_raw_response

    async def complete(
        self,
        messages: Sequence[Message],
        schema: Mapping[str, Any] | None = None,
        *,
        max_tokens: int = 400,
        deadline_s: float | None = None,
    ) -> Reply:
        """Asks once. It takes at most `deadline_s`, and never longer than `llm.timeout_s`."""
        settings = self.settings
        body: dict[str, Any] = {
            "max_tokens": settings.max_tokens or max_tokens,
            "temperature": settings.temperature,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        if schema is not None:
            named = {"name": "reply", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        body = {
            k: value for k, value in (body | settings.request).items() if k not in settings.omit
        }
        began = time.monotonic()
        request = self._completions.create(model=settings.model, messages=messages, extra_body=body)
        choice = (await self._answer(request, _Completion, deadline_s, body)).choices[0]
        said, cut_short = choice.message, choice.finish_reason == "length"
        text, reasoning = said.content or "", said.reasoning or said.reasoning_content or ""
        if thoughts := _THOUGHTS.match(text):
            text = text[thoughts.end() :]
        elif schema is not None and not text.strip() and not cut_short:
            # A server that waits for the end of thoughts that never began files the answer as one.
            text = reasoning
        return Reply(text, time.monotonic() - began, cut_short, bool(thoughts or reasoning))

    async def models(self, deadline_s: float | None = None) -> list[str]:
        """The names that the server takes as `llm.model`."""
        listed = await self._answer(self._models.list(), _Models, deadline_s)
        return [model.id for model in listed.data]

    async def _answer(
        self,
        request: Awaitable[Any],
        shape: type[T],
        deadline_s: float | None,
        keys: Iterable[str] = (),
    ) -> T:
        import openai

        limit_s = self.settings.timeout_s
        limit_s = limit_s if deadline_s is None else min(limit_s, deadline_s)
        try:
            # The package's own timeout starts again with every byte of a trickling reply.
            async with asyncio.timeout(limit_s):
                return shape.model_validate_json((await request).content)
        except TimeoutError:
            problem = f"did not answer within {limit_s:.3g} s"
        except openai.APIStatusError as error:
            problem = f"answered {error.status_code}: {self._quote(error.response.text)}"
            if error.status_code in (401, 403):
                problem += f". Check the key in {_key_place(self.settings)}"
            # vLLM calls the keyword arguments of a template by the template's name.
            for key in keys if error.status_code in (400, 422) else ():
                if key.removesuffix("_kwargs") in error.response.text:
                    problem += f'. If it does not take {key}, set llm.omit = ["{key}"]'
                    break
        except Unavailable as error:
            problem = str(error)
        except openai.APIError as error:
            problem = f"could not be reached ({self._quote(str(error.__cause__ or error))})"
        except ValidationError:
            problem = "did not answer as an OpenAI-compatible API does. Check llm.base_url"
        raise Unavailable(f"The model server at {self.settings.base_url} {problem}.")

    def _quote(self, text: str) -> str:
        """Some servers repeat a key that they refuse."""
        return plain(text.replace(self._key, "[key]") if self._key else text, 300).strip(". ")


def _key_place(settings: LlmSettings) -> str:
    if settings.api_key_file:
        return f"llm.api_key_file ({settings.api_key_file})"
    return "the environment variable that llm.api_key_env names"


def _read_key(settings: LlmSettings) -> str:
    key = os.environ.get(settings.api_key_env, "")
    if settings.api_key_file:
        try:
            with settings.api_key_file.open(encoding="utf-8-sig", errors="replace") as file:
                key = file.read(10_000)
        except OSError as error:
            raise InputError(f"{_key_place(settings)} cannot be read: {error.strerror}.") from None
    if not re.fullmatch(r"[!-~]{0,8192}", key.strip()):
        raise InputError(
            f"The key in {_key_place(settings)} is not one word of ASCII. Leave only the key there."
        )
    return key.strip()
