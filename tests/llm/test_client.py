import asyncio
import gzip
import json

import pytest

from coldloop import InputError, Unavailable, parse_table
from coldloop.chat import Client, LlmSettings
from tests.llm.servers import FakeServer, fails, floods, hangs_up, says, trickles

HELLO = [{"role": "user", "content": "Pick a number."}]


def ask(settings, **options):
    return asyncio.run(Client(settings).complete(HELLO, **options))


def test_the_real_server_lists_its_model_and_keeps_to_a_schema(llama_server):
    client = Client(llama_server.settings())
    number = {"type": "integer", "minimum": 41, "maximum": 43}
    schema = {"type": "object", "properties": {"n": number}, "required": ["n"]}
    reply = asyncio.run(client.complete(HELLO, schema | {"additionalProperties": False}))
    assert json.loads(reply.text)["n"] in (41, 42, 43)
    assert not reply.cut_short
    assert asyncio.run(client.models()) == [llama_server.model]


def test_a_reply_that_runs_out_of_tokens_is_marked(llama_server):
    assert ask(llama_server.settings(), max_tokens=2).cut_short


@pytest.mark.parametrize(
    ("behaviour", "complaint"),
    [
        (fails(429), "answered 429"),
        (fails(500, "\x1b[2Jout of memory"), "answered 500.*out of memory"),
        (floods(), "more than 256 KiB"),
        (floods(500), "more than 256 KiB"),
        (hangs_up, "could not be reached"),
        (lambda exchange: exchange.send(200, b"<html>Sign in</html>"), "Check llm.base_url"),
        (lambda exchange: exchange.send(200, b'{"choices": []}'), "Check llm.base_url"),
        (lambda exchange: exchange.send(200, b"[" * 100_000), "Check llm.base_url"),
        (lambda exchange: exchange.send(500, b"[" * 100_000), "answered 500"),
        (
            lambda exchange: exchange.send(200, gzip.compress(b"{}"), {"Content-Encoding": "gzip"}),
            "compressed",
        ),
    ],
)
def test_every_failure_is_unavailable_and_is_not_retried(fake_server, behaviour, complaint):
    fake_server.will(behaviour)
    with pytest.raises(Unavailable, match=complaint) as caught:
        ask(fake_server.settings())
    assert str(caught.value).isprintable()
    assert len(fake_server.requests) == 1


def test_a_trickle_ends_at_the_deadline(fake_server):
    fake_server.will(trickles)
    with pytest.raises(Unavailable, match=r"within 0\.5 s"):
        ask(fake_server.settings(), deadline_s=0.5)


def test_neither_a_redirect_nor_a_proxy_takes_the_prompt_elsewhere(fake_server, monkeypatch):
    other = FakeServer()
    monkeypatch.setenv("HTTP_PROXY", other.base_url)
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    fake_server.will(lambda exchange: exchange.send(307, b"", {"Location": other.base_url}))
    with pytest.raises(Unavailable, match="307"):
        ask(fake_server.settings())
    other.stop()
    assert other.requests == []


def test_the_key_comes_from_a_file_before_the_environment(fake_server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-host")
    ask(fake_server.settings())
    monkeypatch.setenv("COLDLOOP_LLM_API_KEY", "from-env")
    ask(fake_server.settings())
    (tmp_path / "key").write_text("from-file\r\n", encoding="utf-8-sig")
    ask(fake_server.settings(api_key_file="key"))
    sent = [headers["Authorization"] for headers in fake_server.headers]
    assert sent == ["Bearer none", "Bearer from-env", "Bearer from-file"]


def test_a_key_is_never_repeated(fake_server, monkeypatch):
    monkeypatch.setenv("COLDLOOP_LLM_API_KEY", "s3cret-key")
    fake_server.will(fails(401, "Wrong key: s3cret-key"), says("fine"))
    with pytest.raises(Unavailable, match="Check the key") as refused:
        ask(fake_server.settings())
    monkeypatch.setenv("COLDLOOP_LLM_API_KEY", "s3cret\nkey")
    with pytest.raises(InputError, match="one word") as malformed:
        Client(fake_server.settings())
    with pytest.raises(InputError, match="password") as in_url:
        parse_table(LlmSettings, {"base_url": "http://me:s3cret@127.0.0.1/v1"}, "llm")
    assert "s3cret" not in f"{refused.value}{malformed.value}{in_url.value}"


@pytest.mark.parametrize("url", ["", "127.0.0.1:8000/v1", "http://", "http://127.0.0.1:x/v1"])
def test_an_address_must_be_whole(url):
    with pytest.raises(InputError, match=r"llm\.base_url is not an HTTP address"):
        parse_table(LlmSettings, {"base_url": url}, "llm")


@pytest.mark.parametrize(
    "behaviour",
    [
        says(None, reasoning_content='{"n": 1}'),
        says("", reasoning='{"n": 1}'),
        says('{"n": 1}', reasoning_content="Perhaps 2."),
        says('<think></think>{"n": 1}'),
        says('<think>\nNot {"n": 2}.\n</think>\n\n{"n": 1}'),
        says('Perhaps 2.</think>{"n": 1}'),
    ],
)
def test_the_answer_is_found_wherever_a_thinking_model_puts_it(fake_server, behaviour):
    fake_server.will(behaviour)
    reply = ask(fake_server.settings(), schema={"type": "object"})
    assert (reply.text, reply.thought) == ('{"n": 1}', True)


def test_an_answer_that_mentions_thoughts_is_whole(fake_server):
    fake_server.will(says('{"n": "</think>"}'))
    assert ask(fake_server.settings()).text == '{"n": "</think>"}'


def test_request_keys_can_be_set_and_removed_and_a_refusal_says_which(fake_server):
    fake_server.will(fails(400, "chat_template is not supported for Mistral tokenizers"), says(""))
    with pytest.raises(Unavailable, match=r'set llm\.omit = \["chat_template_kwargs"\]'):
        ask(fake_server.settings())
    omit, request = ["chat_template_kwargs", "max_tokens"], {"max_completion_tokens": 9}
    ask(fake_server.settings(omit=omit, request=request | {"temperature": 1}))
    assert (
        fake_server.requests[1] == {"model": "fake", "messages": HELLO, "temperature": 1} | request
    )
    with pytest.raises(InputError, match="names stream"):
        parse_table(LlmSettings, {"request": {"stream": True}}, "llm")


def test_the_real_server_keeps_to_the_configured_budget(llama_server):
    assert ask(llama_server.settings(max_tokens=2, omit=["chat_template_kwargs"])).cut_short
