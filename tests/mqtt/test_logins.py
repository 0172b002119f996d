import json
import subprocess
from pathlib import Path

import pytest

from coldloop.clock import VirtualClock
from coldloop_plugins.mqtt.commissioning.processes import Broker
from tests.mqtt.rig import SMALL, Daemon, settings_from
from tests.support import coldloop, program

SECRET = "correct horse #1"


@pytest.fixture
def guarded(tmp_path):
    """A broker that wants TLS, a client certificate and a password."""
    program("mosquitto")
    for name in ("broker", "client"):
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-keyout",
            f"{name}.key",
        ]
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        command = [program("openssl"), "req", "-x509", *key, *subject, "-out", f"{name}.pem"]
        subprocess.run(command, check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", "users", "me", SECRET], check=True)
    Path("secret").write_text(f"{SECRET}\r\n")
    files = {"certfile": "broker.pem", "keyfile": "broker.key", "cafile": "client.pem"}
    lines = [
        f"{key} {tmp_path / name}" for key, name in (files | {"password_file": "users"}).items()
    ]
    with Broker(extra=[*lines, "require_certificate true"]) as broker:
        yield {
            "url": broker.url.replace("mqtt:", "mqtts:"),
            "username": "me",
            "password_file": "secret",
            "ca_file": "broker.pem",
            "cert_file": "client.pem",
            "key_file": "client.key",
        }


def sets(keys):
    return [f'plant.{key}="{value}"' for key, value in keys.items()]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({}, None),
        ({"password_file": "", "password_env": "BMS_PASSWORD"}, None),
        ({"password_file": "client.pem"}, "Not authorized"),
        ({"ca_file": "client.pem"}, "certificate verify failed"),
        ({"cert_file": "", "key_file": ""}, "No connection"),
    ],
)
def test_only_the_right_certificates_and_password_connect(
    rig, guarded, monkeypatch, change, problem
):
    monkeypatch.setenv("BMS_PASSWORD", SECRET)
    monkeypatch.setattr("coldloop_plugins.mqtt.plant._START_WAIT_S", 0.0)
    daemon = Daemon(settings_from(SMALL, *sets(guarded | change)), VirtualClock())
    connection = daemon.plant._connection
    rig.run(daemon.plant.start())
    rig.wait(lambda: daemon.is_settled() or "No connection" in connection.problem)
    rig.run(daemon.tick())
    rig.run(daemon.plant.close())
    assert problem in daemon.alarms["broker"] if problem else "broker" not in daemon.alarms


def test_the_password_reaches_neither_the_log_nor_the_journal(guarded, monkeypatch):
    monkeypatch.setenv("BMS_PASSWORD", SECRET)
    Path("config.toml").write_text(SMALL)
    keys = sets(guarded | {"password_file": "", "password_env": "BMS_PASSWORD"})
    options = [f"--set={key}" for key in (*keys, 'web.listen=""', "loop.period_s=0.1")]
    done = coldloop("run", "--json", "--duration", "3s", *options)
    assert json.loads(done.stdout)["custody"] != "cut_off"
    stored = b"".join(path.read_bytes() for path in Path(".coldloop").iterdir())
    assert SECRET not in done.stdout + done.stderr + stored.decode(errors="replace")


def test_a_password_file_that_is_written_late_is_waited_for(rig, guarded):
    Path("secret").rename("late")
    rig.frozen = True  # The daemon's broker is not the rig's.
    daemon = rig.start(*sets(guarded), settled=False)
    rig.tick_until(lambda: "password_file cannot be read" in daemon.alarms.get("broker", ""))
    Path("late").rename("secret")
    rig.wait(daemon.is_settled)
