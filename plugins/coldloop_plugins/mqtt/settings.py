"""The `[plant]` table of a real plant, reached through its BMS over MQTT."""

import re
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from coldloop.plant import ConfigPath, Link, LiveTable, Plant, ReadPoint, Settings, WritePoint

#: What a payload template may hold. All other text, JSON's braces included, is sent as it is.
PLACEHOLDERS = ("{value}", "{timestamp_ms}", "{cdu}", "{unit}", "{branch}")
INTEGRATION = r"^[\w.-]{1,100}$"
#: The keys that are for one broker alone.
LOGIN = (
    "client_id",
    "username",
    "password_file",
    "password_env",
    "ca_file",
    "cert_file",
    "key_file",
)
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Address(NamedTuple):
    host: str
    port: int
    tls: bool

    @property
    def is_loopback(self) -> bool:
        return bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", self.host))


def _address(url: str) -> Address:
    if "@" in url:
        raise ValueError("holds a login. Use username, with password_file or password_env.")
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.path in ("", "/") and not parts.query and parts.port != 0:
            parts.hostname.encode("idna")
            port = parts.port or _PORTS[parts.scheme]
            return Address(parts.hostname, port, {"mqtt": False, "mqtts": True}[parts.scheme])
    except (ValueError, KeyError):
        pass
    raise ValueError("is not a broker's address. Write mqtt://HOST:1883 or mqtts://HOST:8883.")


def is_topic(text: str) -> bool:
    """True for one topic that can be published to, as opposed to a filter."""
    return 0 < len(text) <= 1000 and text.isprintable() and not re.search(r"[+#]", text)


def _template(text: str) -> str:
    if unknown := set(re.findall(r"\{\w+(?::[^{}\"]*)?\}", text)) - set(PLACEHOLDERS):
        raise ValueError(f"has {min(unknown)}. The placeholders are {', '.join(PLACEHOLDERS)}.")
    return text


def _a_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


#: "" unsets a key, which `--set` has no other way to do.
_Blank = BeforeValidator(lambda value: None if value == "" else value)
Words = Annotated[tuple[bool | float | str, ...], BeforeValidator(_a_list), Field(min_length=1)]
Template = Annotated[
    str, BeforeValidator(_as_text), Field(max_length=4000), AfterValidator(_template)
]


class Profile(StrEnum):
    PLAIN = "plain"
    DSX = "dsx"
    SPARKPLUG = "sparkplug"


class Sensor(ReadPoint):
    """Topics that carry one quantity."""

    #: A path into JSON, or one for each of `at`. Without it, the payload is the bare value.
    field: Annotated[tuple[str, ...], BeforeValidator(_a_list), Field(min_length=1)] | None = None
    quality_field: str | None = None
    good: Words | None = None
    timestamp_field: str | None = None
    when_true: Words | None = None
    when_false: Words | None = None

    @property
    def within(self) -> tuple[str, ...]:
        return self.field or ()


class Actuator(WritePoint[Sensor]):
    template: Template | None = None
    release: Template | None = None

    @model_validator(mode="after")
    def _value_is_in_its_place(self) -> Self:
        if self.template is not None and "{value}" not in self.template:
            raise ValueError("has a template without {value}. Put that where the number goes.")
        if "{value}" in (self.release or ""):
            raise ValueError("has {value} in its release. Write the payload that lets go.")
        return self


class MqttSettings(LiveTable[Sensor, Actuator]):
    kind: Literal["mqtt"]
    url: str = "mqtt://127.0.0.1:1883"
    prefix: str = "coldloop"
    accept_commands: bool = False
    profile: Profile = Profile.PLAIN
    #: DSX only: the name under which the BMS lets us publish.
    integration: Annotated[str, Field(pattern=INTEGRATION)] | None = None
    #: Sparkplug only: the metric that is written the count of `in_control`.
    watchdog: str | None = None
    #: One of two daemons, of which either may have the plant.
    standby: bool = False
    #: For a broker that prescribes it.
    client_id: Annotated[Annotated[str, Field(max_length=200)] | None, _Blank] = None
    #: False for a broker that refuses retained messages.
    retain: bool = True
    username: Annotated[str | None, _Blank] = None
    password_file: Annotated[ConfigPath | None, _Blank] = None
    password_env: Annotated[str | None, _Blank] = None
    ca_file: Annotated[ConfigPath | None, _Blank] = None
    cert_file: Annotated[ConfigPath | None, _Blank] = None
    key_file: Annotated[ConfigPath | None, _Blank] = None

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        _address(url)
        return url

    @field_validator("prefix")
    @classmethod
    def _is_a_topic(cls, prefix: str) -> str:
        if not is_topic(prefix.rstrip("/")) or prefix.startswith("$"):
            raise ValueError("is not a topic. Write one without + # or $, such as site/coldloop.")
        return prefix.rstrip("/")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.password_file and self.password_env:
            raise ValueError("has both password_file and password_env. Keep one.")
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("has a password but no username. Add one.")
        if (self.ca_file or self.cert_file) and not self.address.tls:
            raise ValueError("has certificates, but its url is not encrypted. Write mqtts://.")
        if self.key_file and not self.cert_file:
            raise ValueError("has key_file but no cert_file. Add the client's certificate.")
        if self.integration and self.profile is not Profile.DSX:
            raise ValueError('has an integration, which only DSX uses. Add profile = "dsx".')
        if self.watchdog and self.profile is not Profile.SPARKPLUG:
            raise ValueError("has a watchdog, which only Sparkplug uses. Did you mean watchdog_s?")
        return self

    @property
    def address(self) -> Address:
        return _address(self.url)

    @property
    def label(self) -> str:
        return f"MQTT, in {self.mode} mode"

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.password_env,) if self.password_env else ()

    def open(self, settings: Settings, link: Link) -> Plant:
        from coldloop_plugins.mqtt.plant import MqttPlant

        return MqttPlant(settings, link)
