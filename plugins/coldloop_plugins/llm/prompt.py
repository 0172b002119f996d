"""A researcher's own wording of the prefix and of a group's state, as a Jinja template."""

import hashlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import coldloop
from coldloop.text import plain
from coldloop_plugins.llm.terms import Cdu, Frame, View, celsius

#: Of a template, and of what one of its blocks writes.
MAX_CHARACTERS = 100_000
_BLOCKS = {"prefix", "state"}


class Prompt:
    """With no file, or for a block that the file lacks, the wording is the form's own."""

    def __init__(self, path: Path | None) -> None:
        self._place = f"controllers.llm.prompt_file = {str(path)!r}"
        self._template: Any = None
        self.digest = ""
        if path is not None:
            self._load(path)

    def prefix(self, frame: Frame, default: str, parts: dict[str, str]) -> str:
        return self._render("prefix", default, _frame(frame) | parts)

    def state(self, frame: Frame, default: str, view: View) -> str:
        if self._template is None:
            return default
        lettered = zip(ascii_uppercase, view.cdus, strict=False)
        fields = {
            "cdus": [_cdu(frame, letter, cdu) for letter, cdu in lettered],
            "wet_bulb_c": _shown_c(view.wet_bulb_k),
            "dry_bulb_c": _shown_c(view.dry_bulb_k),
            "tower_c": _shown_c(view.tower_temperature_k),
        }
        return self._render("state", default, _frame(frame) | fields)

    def _load(self, path: Path) -> None:
        from jinja2 import StrictUndefined, TemplateSyntaxError
        from jinja2.sandbox import SandboxedEnvironment

        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CHARACTERS + 1)
        except OSError as error:
            raise coldloop.InputError(f"{self._place} cannot be read: {error.strerror}.") from None
        except UnicodeError:
            raise coldloop.InputError(f"{self._place} is not UTF-8. Save it as that.") from None
        if len(text) > MAX_CHARACTERS:
            raise coldloop.InputError(f"{self._place} is over {MAX_CHARACTERS:,} characters.")
        jinja = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
        try:
            self._template = jinja.from_string(text)
        except TemplateSyntaxError as error:
            raise coldloop.InputError(f"{self._place}, line {error.lineno}: {error}") from None
        if not self._template.blocks or self._template.blocks.keys() - _BLOCKS:
            raise coldloop.InputError(
                f"{self._place} must have a {{% block prefix %}}, a {{% block state %}} or both, "
                "and no other block."
            )
        self.digest = hashlib.sha256(text.encode()).hexdigest()[:12]

    def _render(self, block: str, default: str, fields: dict[str, Any]) -> str:
        if self._template is None or block not in self._template.blocks:
            return default
        fields |= {"default": default}
        try:
            pieces = self._template.blocks[block](self._template.new_context(fields))
            text = "".join(islice(pieces, MAX_CHARACTERS))
        except Exception as error:  # An expression in a template can raise anything.
            raise coldloop.InputError(
                f"{self._place}, block {block}: {plain(str(error), 200)}. "
                f"Its fields are {', '.join(fields)}."
            ) from None
        if len(text) > MAX_CHARACTERS:
            raise coldloop.InputError(f"{self._place} writes over {MAX_CHARACTERS:,} characters.")
        return text.strip()


def _frame(frame: Frame) -> dict[str, Any]:
    return {
        "objective": "energy" if frame.saving else "track",
        "actuators": frame.actuators,
        "target_c": _shown_c(frame.target_k),
        "ceiling_c": _shown_c(frame.aim_k if frame.saving else None),
        "chip_ceiling_c": _shown_c(frame.chip_ceiling_k),
        "supply_range_c": [*map(_shown_c, frame.supply_k)],
        "dp_range_kpa": frame.dp_kpa,
    }


def _cdu(frame: Frame, letter: str, cdu: Cdu) -> dict[str, Any]:
    return {
        "name": cdu.name,
        "letter": letter,
        "mode": str(cdu.mode),
        "temperatures_c": [*map(_shown_c, cdu.temperatures_k)],
        "chip_c": _shown_c(cdu.chip_k),
        "powers_kw": _shown_kw(cdu.powers_w),
        "side": frame.side(cdu),
        "trend": cdu.trend,
        "supply_c": _shown_c(cdu.supply_k),
        "dp_kpa": round(cdu.dp_kpa, 1),
        "announced_kw": round(cdu.announced_w / 1000),
        "announced_in_s": round(cdu.announced_in_s),
    }


def _shown_c(kelvin: float | None) -> float | str:
    return "?" if kelvin is None else round(celsius(kelvin), 1)


def _shown_kw(powers_w: Iterable[float | None]) -> list[float | str]:
    return ["?" if power_w is None else round(power_w / 1000, 1) for power_w in powers_w]
