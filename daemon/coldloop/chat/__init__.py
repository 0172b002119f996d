"""The client for language models behind an OpenAI-compatible server, such as vLLM."""

from coldloop.chat.client import Client, Message, Reply
from coldloop.config.llm import LlmSettings

__all__ = ["Client", "LlmSettings", "Message", "Reply"]
