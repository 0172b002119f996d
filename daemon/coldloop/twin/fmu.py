"""Builds the twin's FMU on first use, keeps it in the cache, and gives its point map."""

import hashlib
import inspect
import os
import tempfile
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path

import platformdirs
import pythonfmu

from coldloop.config.simulated import FmuSettings
from coldloop.site import ACTUATORS, SENSORS, Site
from coldloop.twin import Parameters, fmu_slave

# pythonfmu crashes on a second instance unless the script's own class has both methods.
_SCRIPT = """\
from coldloop.twin import fmu_slave


class ColdloopTwin(fmu_slave.TwinSlave):
    def __init__(self, **kwargs):
        super().__init__({branch_counts}, **kwargs)

    def do_step(self, current_time, step_size):
        return super().do_step(current_time, step_size)
"""


def cache_dir() -> Path:
    given = os.environ.get("CACHE_DIRECTORY", "").split(":")[0]
    return Path(given) if given else platformdirs.user_cache_path("coldloop")


def twin_fmu(site: Site) -> Path:
    """The FMU for a site of this shape. It appears whole or not at all, so builds may race."""
    script = _SCRIPT.format(branch_counts=site.branch_counts.tolist())
    parts = script, inspect.getsource(fmu_slave), repr(Parameters()), pythonfmu.__version__
    # The module has the hash in its name too: two FMUs with one name would run the same code.
    name = "twin_" + hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
    path = cache_dir() / f"{name}.fmu"
    if not _intact(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            source = Path(folder, f"{name}.py")
            source.write_text(script)
            pythonfmu.FmuBuilder.build_FMU(source, dest=folder).replace(path)
    return path


def _intact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile, zlib.error):
        return False


def as_plant(site: Site, parameters: Parameters) -> FmuSettings:
    """The [plant] table that a user would write for the twin's FMU."""
    names = fmu_slave.variables(site)

    def points(fields: dict[str, str], causality: str) -> dict[str, dict[str, list[str]]]:
        group = names[causality]
        return {point: {"at": group[field]} for point, field in fields.items() if field in group}

    return FmuSettings.model_validate(
        {
            "kind": "fmu",
            "path": twin_fmu(site),
            "parameters": {name: float(value) for name, value in asdict(parameters).items()},
            "read": points(SENSORS, "output"),
            "write": points(ACTUATORS, "input"),
            "workload": points(SENSORS, "input"),
        }
    )
