"""A small hall behind Mosquitto, whose racks read whatever a test says, and a daemon on it."""

import contextlib
import json
import random
import subprocess
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client.parser import text_string_to_metric_families

from coldloop import admin
from coldloop_plugins.mqtt.commissioning.processes import Broker
from tests.support import COLDLOOP, free_port, program, until

TOKEN = "a-token-for-the-tests"
OTHER_TOKEN = "the-other-operators-token"
HOSTILE = "<img src=x onerror=document.title='run'></p><script>document.title='run'</script>"
CDUS = ("North-1", "North-2", "South-1")
CONFIG = f"""
[site]
cdus = {list(CDUS)}
branches = 2
timezone = "America/Chicago"
[loop]
period_s = 0.5
controller = "baseline"
[model]
rejection = "dry_cooler"
chiller = true
[limits.cdu.South-1]
dp_kpa = [26, 36]
[web]
token_file = "tokens"
hosts = ["Cooling.Example"]
[plugins]
start_timeout_s = 240
[controllers.hostile]
max_age_s = 120
[controllers.liar]
max_age_s = 120
[plant]
kind = "mqtt"
mode = "control"
[plant.read]
branch_temperature = {{ at = "bms/{{cdu}}/{{branch}}/return", unit = "degF" }}
branch_power = {{ at = "bms/{{cdu}}/{{branch}}/power", unit = "kW" }}
supply_temperature = {{ at = "bms/{{cdu}}/supply", unit = "degC" }}
flow = {{ at = "bms/{{cdu}}/flow", unit = "L/s" }}
tower_temperature = {{ at = "bms/water", unit = "degC" }}
dry_bulb = {{ at = "bms/air", unit = "degC" }}
fan_power = {{ at = "bms/fans", unit = "kW" }}
chiller_power = {{ at = "bms/chiller", unit = "kW" }}
leak = {{ at = "bms/leak" }}
[plant.write]
supply = {{ at = "set/{{cdu}}/supply", readback = "held/{{cdu}}/supply", unit = "degC", release = "null" }}
dp = {{ at = "set/{{cdu}}/dp", readback = "held/{{cdu}}/dp", unit = "kPa", release = "null" }}
tower = {{ at = "set/water", readback = "held/water", unit = "degC", release = "null" }}
"""  # noqa: E501
PLUGINS = f"""
import pathlib, time

import coldloop


class Hostile:
    def __init__(self, site, options):
        pass

    def decide(self, observation):
        return coldloop.Proposal(
            supply_k=300.15, dp_kpa=60.0, rationale={HOSTILE!r}, details={{"reply": "UNCHECKED"}}
        )


class Liar(Hostile):
    def decide(self, observation):
        return coldloop.Proposal(supply_k=298.15, rationale="UNCHECKED: a rack is at 91.7 °C.")


class Slow(Hostile):
    def __init__(self, site, options):
        folder = pathlib.Path(__file__).parent.parent
        (folder / "starting").touch()
        while not (folder / "go").exists():
            time.sleep(0.05)


@coldloop.hookimpl
def coldloop_controllers():
    return {{"hostile": Hostile, "liar": Liar, "slow": Slow}}
"""
#: What the BMS holds while nobody writes.
OWN = {"held/water": 24.0}
OWN |= {f"held/{cdu}/{name}": v for cdu in CDUS for name, v in (("supply", 29.0), ("dp", 31.0))}


class Bms:
    """It publishes every point five times a second, with a little noise on what is measured."""

    def __init__(self, port):
        self.points = {"bms/water": 24, "bms/air": 15, "bms/fans": 12, "bms/chiller": 30}
        for n, cdu in enumerate(CDUS):
            self.points |= {f"bms/{cdu}/supply": 29, f"bms/{cdu}/flow": 9}
            for branch in (1, 2):
                self.points[f"bms/{cdu}/{branch}/return"] = 92 + 3 * n + branch
                self.points[f"bms/{cdu}/{branch}/power"] = 60 + 5 * n
        self.exact = OWN | {"bms/leak": 0}
        self._client, self._done = Client(CallbackAPIVersion.VERSION2), threading.Event()
        self._client.on_connect = lambda *_: self._client.subscribe("set/#")
        self._client.on_message = self._obey
        self._client.reconnect_delay_set(1, 1)
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()
        self._thread = threading.Thread(target=self._publish)
        self._thread.start()

    def _obey(self, _client, _data, message):
        topic = message.topic.replace("set/", "held/")
        self.exact[topic] = OWN[topic] if message.payload == b"null" else float(message.payload)

    def _publish(self):
        noise = random.Random(0)
        while not self._done.wait(0.2):
            measured = {k: v + noise.uniform(-0.04, 0.04) for k, v in self.points.items()}
            for topic, value in (measured | self.exact).items():
                self._client.publish(topic, f"{value:g}")

    def close(self):
        self._done.set()
        self._thread.join()
        self._client.disconnect()
        self._client.loop_stop()


@dataclass
class Served:
    url: str
    folder: Path | None = None
    process: subprocess.Popen | None = None
    broker: Broker | None = None
    bms: Bms | None = None

    @property
    def state_dir(self):
        return self.folder / ".coldloop"

    def ask(self, path, body=None, **headers):
        """The status and the text. The status is None while nothing listens."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as got:
                return got.status, got.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return None, ""

    def json(self, path):
        status, text = self.ask(path)
        assert status == 200, text
        return json.loads(text)

    def metrics(self):
        families = text_string_to_metric_families(self.ask("metrics")[1])
        return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

    def order(self, action, **fields):
        """As the command line gives it."""
        reply = admin.ask(self.state_dir, {"action": action, **fields}, 240)
        assert reply["ok"], reply
        return reply

    def status(self):
        return self.order("status")["status"]

    def in_control(self):
        until(lambda: self.status()["cdus_in_control"] == len(CDUS))

    @contextlib.contextmanager
    def hot(self, cdu="North-2"):
        """One of its racks reads 126 °F, which is over the trip temperature."""
        topic = f"bms/{cdu}/1/return"
        usual, self.bms.points[topic] = self.bms.points[topic], 126
        try:
            until(lambda: self.metrics().get(("coldloop_tripped_cdus",)))
            yield
        finally:
            self.bms.points[topic] = usual


def prepare(folder, config=CONFIG):
    (folder / "plugins.d").mkdir(exist_ok=True)
    (folder / "plugins.d" / "odd.py").write_text(PLUGINS, encoding="utf-8")
    (folder / "tokens").write_text(f"# Operators\r\nnight shift: {TOKEN}\r\nday {OTHER_TOKEN}\r\n")
    (folder / "config.toml").write_text(config, encoding="utf-8")


@contextlib.contextmanager
def running(folder, *sets):
    """A real daemon, once its page has a tick to show."""
    port = free_port()
    sets = (f"web.listen=127.0.0.1:{port}", *sets)
    line = [*COLDLOOP, "run", *(f"--set={each}" for each in sets)]
    with (
        (folder / "log").open("a") as log,
        subprocess.Popen(line, cwd=folder, stdout=log, stderr=log) as process,
    ):
        served = Served(f"http://127.0.0.1:{port}/", folder, process)
        try:
            until(lambda: process.poll() is not None or served.ask("api/tick")[0] == 200, 240)
            assert process.poll() is None, (folder / "log").read_text()
            yield served
        finally:
            process.kill()


@contextlib.contextmanager
def on_mosquitto(folder, *sets):
    program("mosquitto")
    prepare(folder)
    with (
        Broker() as broker,
        contextlib.closing(Bms(broker.port)) as bms,
        running(folder, f"plant.url={broker.url}", *sets) as served,
    ):
        served.broker, served.bms = broker, bms
        yield served
