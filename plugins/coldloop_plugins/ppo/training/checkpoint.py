"""A run's saved state: both policies and their optimisers, at the end of an episode."""

import json
from pathlib import Path
from typing import Any

import torch

from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError, InputError
from coldloop.model import Origin, hall_of

FILE = "checkpoint.pt"
VERSION = 1


def identity(settings: Settings, recipe: str, seed: int) -> dict[str, str]:
    """What a run must keep when it resumes, by the names that a user gives them."""
    hall = hall_of(settings)
    return {
        "the model": "Frontier's" if hall.origin is Origin.FRONTIER else hall.fingerprint,
        "--recipe": recipe,
        "--seed": str(seed),
        "objective.kind": settings.objective.kind,
        "site.branches": json.dumps(settings.layout.branch_counts.tolist()),
    }


def prepare(folder: Path, resume: bool, wanted: dict[str, str]) -> dict[str, Any] | None:
    """Makes the folder, and returns the state to go on from, if any. Nothing is overwritten."""
    path = folder / FILE
    if not resume:
        if path.exists() or any(folder.glob("*.onnx")):
            raise InputError(f"{folder} holds a run already. Add --resume, or give another --out.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--out {folder}: {error.strerror}. Give another folder.") from None
        return None
    if not path.exists():
        raise InputError(f"--resume: there is no {path}. Check --out, or leave --resume out.")
    try:
        saved: dict[str, Any] = torch.load(path, weights_only=True)
        version, found = saved["version"], saved["identity"]
    except Exception:  # A damaged archive can raise almost anything.
        raise InputError(f"{path} is damaged, or not a checkpoint. Start a new run.") from None
    if version != VERSION:
        raise InputError(f"{path} is of version {version}, not {VERSION}. Start a new run.")
    for name, value in wanted.items():
        if found.get(name, value) != value:
            raise InputError(
                f"{path} was trained with {name} {found[name][:80]}, not {value[:80]}. "
                "Resume with the same, or give another --out."
            )
    return saved


def save(folder: Path, kept: dict[str, str], state: dict[str, Any]) -> None:
    partial = folder / f"{FILE}.partial"
    try:
        torch.save({"version": VERSION, "identity": kept, **state}, partial)
        partial.replace(folder / FILE)
    except (OSError, RuntimeError) as error:
        raise ColdloopError(f"{folder / FILE} could not be written: {error}") from None
