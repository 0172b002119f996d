import json
import subprocess
from pathlib import Path

from coldloop import InputError
from coldloop.journal.explain import explain
from coldloop.journal.reader import Reader
from coldloop.journal.writer import Writer
from tests.llm.servers import says
from tests.support import COLDLOOP, coldloop, until

TRIPS_AT_ONCE = """
loop = { controller = "baseline", period_s = 0.2 }
plant = { kind = "twin", engine = "direct" }
limits = { branch_trip_k = 281.0 }
objective = { target_k = 280.0 }
web = { listen = "" }
explain = { background = true }
"""


def test_why_shows_the_real_models_text_only_if_it_passes(llama_server, scenes):
    (record,) = scenes["evening"]
    writer = Writer(Path(), max_mb=10)
    writer.publish(record)
    writer.close()
    arguments = ["--state-dir", ".", "--set", "explain.retries=0", *llama_server.sets()]
    told = json.loads(coldloop("why", "--llm", "--json", *arguments).stdout)
    with Reader(Path()) as journal:
        (exchange,) = journal.events(["exchange"])
        built_in = explain(journal.latest())
    assert "39.2 °C" in exchange.facts["prompt"][-1]["content"]
    assert exchange.facts["reply"].strip()
    assert told["by_model"] == (not exchange.facts["doubts"]) == (told["text"] != built_in)


def test_the_daemon_journals_an_account_of_a_trip(fake_server):
    fake_server.will(says("Every CDU has tripped, and the guard sent 20 °C."))
    Path("config.toml").write_text(TRIPS_AT_ONCE)

    def accounts():
        assert daemon.poll() is None
        try:
            with Reader(Path("state")) as journal:
                return journal.events(["account"])
        except InputError:  # There is no journal yet.
            return []

    command = [*COLDLOOP, "run", "--state-dir", "state", *fake_server.sets()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as daemon:
        try:
            (account,) = until(accounts, 120)
        finally:
            daemon.terminate()
    assert account.facts["by_model"]
    assert "Every CDU has tripped" in account.text
