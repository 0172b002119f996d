import asyncio
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from coldloop.config.load import load
from coldloop.errors import InputError
from coldloop.web import Page
from coldloop.web.tokens import Tokens
from tests.support import until
from tests.web.hall import Served


def test_a_taken_port_is_a_warning_and_a_dead_page_comes_back(tmp_path, monkeypatch):
    monkeypatch.setenv("COLDLOOP_WEB_TOKEN", "hunter2")
    events = []

    async def scenario():
        with socket.create_server(("127.0.0.1", 0)) as other:
            listen = f"127.0.0.1:{other.getsockname()[1]}"
            config = load(None, [f"web.listen={listen}"])
            page = Page(config, tmp_path, lambda kind, text, facts: events.append((kind, text)))
            page.start()
            assert page.address is None
        served = Served(f"http://{listen}/")
        try:
            await asyncio.to_thread(until, lambda: served.ask("healthz")[0] == 503)
            assert page.address == served.url
            assert "coldloop_ticking 0.0" in served.ask("metrics")[1]
            command = served.ask("api/command", {"action": "pause"}, Authorization="Bearer hunter2")
            assert command[0] == 403
            (first,) = servers()
            first.kill()
            await asyncio.to_thread(until, lambda: not first.is_running() and served.ask("")[0])
        finally:
            await page.close()

    def servers():
        children = psutil.Process().children()
        living = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
        return [child for child in living if "coldloop.web.server" in child.cmdline()]

    asyncio.run(scenario())
    assert servers() == []
    assert [kind for kind, _ in events[:4]] == ["page_failed", "page", "page_failed", "page_failed"]
    assert "already in use" in events[0][1]
    assert "read-only" in events[2][1]
    assert "hunter2" not in events[2][1]
    assert "signal 9" in events[3][1]


A, B = "a" * 16, "b:c=" * 8


@pytest.mark.parametrize(
    ("text", "people"),
    [
        (f"\ufeff {B}\r\n", {B: ""}),
        (f"night shift: {A}\n\n# Gone\nday\t{B}", {A: "night shift", B: "day"}),
        (f'night = "{A}"\r\nday,{B}\r\n', {A: "night", B: "day"}),
        (f"night:{A}\nnight={B}", {A: "night", B: "night"}),
    ],
)
def test_a_token_file_is_read_as_people_write_it(tmp_path, text, people):
    (tmp_path / "tokens").write_text(text, encoding="utf-8")
    assert Tokens(load(None, ["web.token_file=tokens"]).web, pytest.fail).people() == people


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"night {A}\nday short", "line 2: write a name"),
        (f"night {A}\nday {A}", "line 2: that token is another's"),
        (f"night {A}\n" * 9000, "in under"),
    ],
    ids=["short", "twice", "long"],
)
def test_a_mistake_in_the_token_file_is_told_once_and_mended_without_a_restart(text, said):
    Path("tokens").write_text(text)
    warnings = []
    tokens = Tokens(load(None, ["web.token_file=tokens"]).web, warnings.append)
    assert tokens.people() == tokens.people() == {}
    (warning,) = warnings
    assert said in warning
    assert A not in warning
    Path("tokens").write_text(f"day {A}")
    assert tokens.people() == {A: "day"}


def test_the_daemon_loads_no_server_and_the_server_no_plotly():
    script = (
        "import sys, coldloop.web; assert not {'starlette', 'uvicorn'} & set(sys.modules);"
        "import coldloop.web.server; assert 'plotly' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("listen", "address"),
    [("localhost:80", ("127.0.0.1", 80)), ("[::1]:0", ("::1", 0)), ("0.0.0.0:9", ("0.0.0.0", 9))],
)
def test_listen_is_an_address_and_a_port(listen, address):
    assert load(None, [f'web.listen="{listen}"']).web.address == address


@pytest.mark.parametrize(
    ("sets", "mend"),
    [
        (['web.listen=":8734"'], "127.0.0.1:8734"),
        (["web.listen=127.0.0.1"], "127.0.0.1:8734"),
        (["web.listen=127.0.0.1:99999"], "127.0.0.1:8734"),
        (["web.listen=http://127.0.0.1:8734"], "127.0.0.1:8734"),
        (['web.hosts=["https://a.example"]'], "bare names"),
    ],
)
def test_a_mistake_in_the_web_table_names_its_mend(sets, mend):
    with pytest.raises(InputError, match=mend):
        load(None, sets)
