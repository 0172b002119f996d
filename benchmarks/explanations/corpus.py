"""Reads a set of explanations: `[scene]` lines, then `kind: text with one {true|planted} pair`."""

import re
from dataclasses import dataclass
from pathlib import Path

KINDS = ("number", "cdu", "direction", "event")
SETS = ("development", "second", "third", "fourth", "reported")
_PAIR = re.compile(r"\{([^{|}]*)\|([^{|}]*)\}")


@dataclass(frozen=True)
class Case:
    scene: str
    kind: str
    true: str
    planted: str


def read(name: str) -> list[Case]:
    cases, scene = [], ""
    for line in Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            scene = line.strip("[]")
        elif line and not line.startswith("#"):
            kind, text = line.replace("\\n", "\n").split(": ", 1)
            if kind not in KINDS or len(_PAIR.findall(text)) != 1:
                raise ValueError(f"{name}.txt needs a kind and one {{true|planted}} pair: {line}")
            cases.append(Case(scene, kind, _PAIR.sub(r"\1", text), _PAIR.sub(r"\2", text)))
    return cases


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"
