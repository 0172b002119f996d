"""The `[plant]` table of a real plant, reached through its BMS over MQTT."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from coldloop.config.points import Point, ReadMap, ReadPoint, WriteMap
from coldloop.config.table import ConfigPath, NotNegative, Positive, Table

#: What a payload template may hold. All other text, JSON's braces included, is sent as it is.
PLACEHOLDERS = ("{value}", "{timestamp_ms}", "{cdu}", "{branch}")
INTEGRATION = r"^[\w.-]{1,100}$"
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


def _a_source(value: Any) -> Any:
    return {"at": value} if isinstance(value, str | list | tuple) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


#: "" unsets a key, which `--set` has no other way to do.
_Blank = BeforeValidator(lambda value: None if value == "" else value)
Words = Annotated[tuple[bool | float | str, ...], BeforeValidator(_a_list), Field(min_length=1)]
Template = Annotated[
    str, BeforeValidator(_as_text), Field(max_length=4000), AfterValidator(_template)
]


class Source(ReadPoint):
    """Topics that carry one quantity. A dot in a field's name goes into a nested object."""

    #: Without it, the payload is the bare value.
    field: str | None = None
    quality_field: str | None = None
    good: Words | None = None
    timestamp_field: str | None = None


SourceOrTopics = Annotated[Source, BeforeValidator(_a_source)]


class Sensor(Source):
    #: Makes `at` an air temperature, from which the wet bulb or the dew point is derived.
    humidity: SourceOrTopics | None = None
    when_true: Words | None = None
    when_false: Words | None = None


class Actuator(Point):
    readback: SourceOrTopics | None = None
    #: This and `tolerance` are in the point's own unit.
    deadband: NotNegative | None = None
    min_interval_s: NotNegative = 5.0
    #: 0 writes on change only.
    refresh_s: NotNegative = 60.0
    #: How far the read-back may stay from what was written, and for how long.
    tolerance: Positive | None = None
    confirm_s: Positive | None = None
    template: Template | None = None
    release: Template | None = None
    #: Valves only: scale each CDU's shares so that the largest is fully open.
    positions: bool = False

    @model_validator(mode="after")
    def _value_is_in_its_place(self) -> Self:
        if self.template is not None and "{value}" not in self.template:
            raise ValueError("has a template without {value}. Put that where the number goes.")
        if "{value}" in (self.release or ""):
            raise ValueError("has {value} in its release. Write the payload that lets go.")
        return self


class MqttSettings(Table):
    kind: Literal["mqtt"]
    url: str = "mqtt://127.0.0.1:1883"
    mode: Literal["shadow", "control"] = "shadow"
    prefix: str = "coldloop"
    accept_commands: bool = False
    profile: Literal["plain", "dsx"] = "plain"
    #: DSX only: the name under which the BMS lets us publish.
    integration: Annotated[str, Field(pattern=INTEGRATION)] | None = None
    #: How long the BMS waits for `in_control` before it takes the plant back.
    watchdog_s: Positive | None = None
    username: Annotated[str | None, _Blank] = None
    password_file: Annotated[ConfigPath | None, _Blank] = None
    password_env: Annotated[str | None, _Blank] = None
    ca_file: Annotated[ConfigPath | None, _Blank] = None
    cert_file: Annotated[ConfigPath | None, _Blank] = None
    key_file: Annotated[ConfigPath | None, _Blank] = None
    read: ReadMap[Sensor] = Field(default_factory=ReadMap[Sensor])
    write: WriteMap[Actuator] = Field(default_factory=WriteMap[Actuator])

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
        if self.mode == "control" and not self.write.mapped():
            raise ValueError('has mode = "control" and nothing to write. Add [plant.write].')
        if self.integration and self.profile != "dsx":
            raise ValueError('has an integration, which only DSX uses. Add profile = "dsx".')
        return self

    @property
    def address(self) -> Address:
        return _address(self.url)

    def sensors(self) -> frozenset[str]:
        return frozenset(self.read.mapped())

    def actuators(self) -> frozenset[str]:
        return frozenset(self.write.mapped())
