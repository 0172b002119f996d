import re

import pytest

from coldloop.clock import VirtualClock
from coldloop.errors import InputError
from tests.mqtt.rig import SMALL, Daemon, settings_from

TEMPERATURE, SUPPLY = "plant.read.branch_temperature", "plant.write.supply"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("plant.url=http://127.0.0.1", "Write mqtt://HOST:1883"),
        ("plant.url=mqtt://127.0.0.1:port", "Write mqtt://HOST:1883"),
        ("plant.url=mqtt://me:hunter2@127.0.0.1", "Use username"),
        ("plant.password=hunter2", "Did you mean password_"),
        ("plant.username=me plant.password_env=hunter2", "is not set"),
        ("plant.password_env=HOME", "no username"),
        ("plant.ca_file=ca.pem", "Write mqtts://"),
        ("plant.url=mqtts://127.0.0.1 plant.ca_file=site.toml", "Give a PEM file"),
        ("plant.prefix=a/#", "is not a topic"),
        ("plant.write={}", "nothing to write"),
        ("plant.watchdog_s=1", "Write 2 or more"),
        (f"{TEMPERATURE}.at=t/+/{{branch}}", "no + or #"),
        (f"{TEMPERATURE}.at=t/{{branch}}/{{rack}}", "Write {cdu} and {branch}"),
        (f"{TEMPERATURE}.at=t", "the site needs 2"),
        (f"{TEMPERATURE}.unit=kW", "degC, degF or K"),
        (f"{TEMPERATURE}.timestamp_field=t", "Add field"),
        (f"{TEMPERATURE}.field=v {TEMPERATURE}.quality_field=q", "quality_field and good"),
        (f"{TEMPERATURE}.humidity=h", "for wet_bulb and dew_point"),
        ("plant.read.leak.at=l plant.read.leak.when_true=wet", "when_false"),
        ("plant.read.leak={at='l',when_true=1,when_false=1}", "both true and false"),
        (f"{SUPPLY}.readback=sp/set", "only hear itself"),
        (f"{SUPPLY}.at=coldloop/status", "Coldloop's own"),
        (f"{SUPPLY}.template=30", "without {value}"),
        (f"{SUPPLY}.template='{{value:.1f}}'", "The placeholders are"),
        (f"{SUPPLY}.positions=true", "for valves"),
        (f"{SUPPLY}.dead_band=1", "Did you mean deadband"),
        ("plant.write.dp.at=sp/set", "shares a topic"),
    ],
)
def test_a_mistake_is_refused_with_its_mend_before_any_connection(overrides, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        Daemon(settings_from(SMALL, *overrides.split()), VirtualClock())
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "loopback"),
    [("localhost", True), ("127.0.0.2", True), ("[::1]", True), ("127.0.0.1.invalid", False)],
)
def test_only_this_machine_counts_as_loopback(host, loopback):
    assert settings_from(SMALL, f"plant.url=mqtt://{host}").plant.address.is_loopback is loopback
