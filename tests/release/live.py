"""A daemon on a simulated BMS, seen as a site's own scripts see it: by commands, HTTP and MQTT."""

import contextlib
import json
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client.parser import text_string_to_metric_families

from tests.support import COLDLOOP, coldloop, free_port, program, until

TOKEN = "a-token-of-the-release"


class Hall:
    def __init__(self):
        self.broker_port, self.port = free_port(), free_port()
        self.client, self.latest = Client(CallbackAPIVersion.VERSION2), {}
        self.client.on_connect = lambda *_: self.client.subscribe("coldloop/#")
        self.client.on_message = lambda _, __, said: self.latest.update({said.topic: said.payload})

    def heard(self, topic):
        return until(lambda: self.latest.get(f"coldloop/{topic}")).decode()

    def status(self):
        return json.loads(coldloop("status", "--json").stdout)

    def http(self, path, body=None, token=TOKEN):
        """The status and the text. The status is None while nothing listens."""
        address, headers = (
            f"http://127.0.0.1:{self.port}/{path}",
            {"Authorization": f"Bearer {token}"},
        )
        request = urllib.request.Request(address, body and json.dumps(body).encode(), headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as got:
                return got.status, got.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metrics(self):
        """Each metric's type, and the labels of its samples."""
        return {
            each.name: {"type": each.type} | {k: "label" for s in each.samples for k in s.labels}
            for each in text_string_to_metric_families(self.http("metrics")[1])
            if each.name not in ("coldloop_alarm", "coldloop_guard_rule")  # Their samples vary.
        }

    def leave_a_history(self):
        for order in (["shadow", "fixed"], ["swap", "fixed"], ["pause"]):
            coldloop(*order)
        until(lambda: not self.status()["in_control"])


@contextlib.contextmanager
def hall(config):
    """Yields once Coldloop has the plant."""
    program("mosquitto")
    made = Hall()
    Path("page.token").write_text(TOKEN)
    sets = [
        f"plant.url=mqtt://127.0.0.1:{made.broker_port}",
        f"web.listen=127.0.0.1:{made.port}",
        f"web.token_file={Path('page.token').absolute()}",
    ]
    line = [*COLDLOOP, "simulate", config, "--daemon", *(f"--set={each}" for each in sets)]
    with Path("log").open("w") as log, subprocess.Popen(line, stdout=log, stderr=log) as process:
        try:
            until(lambda: process.poll() is not None or made.http("healthz")[0] == 200, 120)
            assert process.poll() is None, Path("log").read_text()
            made.client.connect("127.0.0.1", made.broker_port)
            made.client.loop_start()
            until(lambda: "coldloop_in_control 1" in made.http("metrics")[1], 120)
            until(lambda: json.loads(made.heard("status")).get("in_control"))
            yield made
        finally:
            made.client.disconnect()
            made.client.loop_stop()
            process.terminate()
