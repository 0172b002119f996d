"""What was heard, and the config that is drafted from it."""

import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import tomli_w

from coldloop.text import plain, some
from coldloop_plugins.mqtt.settings import LOGIN, MqttSettings

_CONNECTION = {"url", "prefix", *LOGIN}
_ALWAYS = (
    "Set [limits] and [objective] from the equipment's data sheets. Those here are for the "
    "simulated Frontier plant.",
    "Agree a watchdog with the BMS contractor: `coldloop points --spec` writes their sheet.",
)


@dataclass
class Heard:
    payload: bytes = b""
    #: When it last came live, and the shortest and the longest wait between two such times.
    last_s: float | None = None
    least_gap_s: float = math.inf
    gap_s: float = 0.0
    #: It came live twice running with the same payload, so it is not sent on change alone.
    repeats: bool = False

    def note(self, payload: bytes, retained: bool, now_s: float) -> None:
        if not retained:
            if self.last_s is not None:
                self.gap_s = max(self.gap_s, now_s - self.last_s)
                self.least_gap_s = min(self.least_gap_s, now_s - self.last_s)
                self.repeats |= payload == self.payload
            self.last_s = now_s
        self.payload = payload

    @property
    def is_regular(self) -> bool:
        return self.repeats or 0 < self.gap_s < 2.5 * self.least_gap_s


@dataclass
class Draft:
    #: Each CDU's branches.
    cdus: dict[str, list[str]] = field(default_factory=dict)
    plant: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, Any] = field(default_factory=dict)
    read: dict[str, dict[str, Any]] = field(default_factory=dict)
    write: dict[str, dict[str, Any]] = field(default_factory=dict)
    decisions: list[str] = field(default_factory=list)

    def decide(self, text: str) -> None:
        self.decisions.append(plain(text, 1500))

    def summary(self) -> str:
        branches = sum(map(len, self.cdus.values()))
        return plain(f"Found {len(self.cdus)} CDU(s), {some(self.cdus)}, with {branches} racks.")

    def to_do(self) -> list[str]:
        return [f"{n}. {text}" for n, text in enumerate([*self.decisions, *_ALWAYS], 1)]

    def toml(self, reached: MqttSettings) -> str:
        """A config that loads as it stands, and that writes nothing."""
        lines = [self.summary(), "A draft, in shadow mode. A person must decide:"]
        for item in self.to_do():
            lines += textwrap.wrap(
                item, 98, subsequent_indent="   ", break_long_words=False, break_on_hyphens=False
            )
        login = reached.model_dump(mode="json", include=_CONNECTION, exclude_none=True)
        plant = {"kind": "mqtt", "mode": "shadow", **login, **self.plant, "read": self.read}
        branches = {
            name: names(self.cdus[cdu])
            for cdu, name in zip(self.cdus, names(self.cdus), strict=True)
        }
        document = {
            "site": {"cdus": list(branches), "branches": branches},
            "limits": {"supply_k": ["20 degC", "40 degC"], "branch_trip_k": "50 degC"}
            | self.limits,
            "objective": {"kind": "energy", "ceiling_k": "45 degC"},
            "plant": plant | ({"write": self.write} if self.write else {}),
        }
        return "".join(f"# {line}\n" for line in lines) + "\n" + tomli_w.dumps(document)


def names(identifiers: Iterable[str]) -> list[str]:
    """The nearest names that `[site]` accepts, each different."""
    result: dict[str, None] = {}
    for identifier in identifiers:
        name = re.sub(r"^\W|[^\w .:/-]", "_", identifier)[:90] or "_"
        result[f"{name}_{len(result) + 1}" if name in result else name] = None
    return list(result)


def in_order(identifiers: Iterable[str]) -> list[str]:
    """Sorted so that 2 comes before 10."""
    return sorted(set(identifiers), key=lambda t: (re.sub(r"\d+", lambda m: m[0].zfill(12), t), t))
