"""What a tuned model learned, as its folder records it, held against the config that serves it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

import coldloop
from coldloop.text import plain
from coldloop_plugins.llm.terms import Frame, celsius

REPORT = "coldloop.json"
_MAX_BYTES = 2**22
_WEIGHTS = (".gguf", ".safetensors")


class _Report(BaseModel):
    version: int
    form: str
    #: One for each config that its samples were made under. An older file has only the form.
    learned: list[dict[str, Any]] = []


def of(form: str, frame: Frame, prompt: str) -> dict[str, str]:
    """All that gives a prompt or a reply its meaning, by the keys that set it."""

    def degrees(*kelvin: float) -> str:
        return " to ".join(f"{celsius(each):.2f}" for each in kelvin) + " °C"

    levels = "{:.2f} to {:.2f} ".format(*frame.approach_k)
    ranges = {
        "supply": ("limits.supply_k", degrees(*frame.supply_k)),
        "dp": ("limits.dp_kpa", "{:.1f} to {:.1f} kPa".format(*frame.dp_kpa)),
        "valve": ("limits.valve_floor", f"{frame.valve_floor:g}"),
        "tower": ("the tower's levels", levels + ("°C" if frame.absolute else "K over wet bulb")),
    }
    scales = {"the weather": ", ".join(frame.bulbs)}
    scales["most_load_w"] = "{:.0f} to {:.0f}".format(*frame.most_w)
    scales["site.cdus"] = f"with the digest {frame.order}"
    return {
        "form": form,
        "prompt_file": prompt or "none",
        "band_k": f"{frame.band_k:.2f}",
        "objective.kind": "energy" if frame.saving else "track",
        "objective.ceiling_k" if frame.saving else "objective.target_k": degrees(frame.aim_k),
        "objective.chip_ceiling_k": degrees(frame.chip_ceiling_k)
        if frame.chip_ceiling_k
        else "none",
        **(scales if form == "fine" else {}),
        "the actuators": ", ".join(frame.actuators),
        **dict(ranges[name] for name in frame.actuators),
    }


def check(path: Path, served: dict[str, str], tuned: bool) -> None:
    """Raises an InputError that names every difference."""
    place = f"controllers.llm.model_file = {str(path)!r}"
    folder = path.parent if path.suffix in _WEIGHTS else path
    try:
        with (folder / REPORT if folder.is_dir() else path).open("rb") as file:
            report = _Report.model_validate_json(file.read(_MAX_BYTES))
    except (OSError, ValidationError) as error:
        why = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else "is no report"
        raise coldloop.InputError(
            f"{place} {why}. Name the folder that tuning wrote, with its {REPORT}."
        ) from None
    if report.version != 1:
        raise coldloop.InputError(f"{place} is of version {report.version}. Upgrade Coldloop.")
    if not tuned:
        raise coldloop.InputError(f"{place} learned the short prefix. Set tuned = true.")
    differences = [
        [
            f"{key} {plain(str(learned[key]), 60)}, not {value}"
            for key, value in served.items()
            if learned.get(key, value) != value
        ]
        for learned in report.learned or [{"form": report.form}]
    ]
    if nearest := min(differences, key=len):
        raise coldloop.InputError(
            f"{place} learned {'; '.join(nearest)}. Serve it with the config that made its "
            "dataset, or tune it again."
        )
