"""Builds the twin's FMU on first use, and keeps it in the cache."""

import hashlib
import inspect
import os
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import platformdirs
import pythonfmu

from coldloop.model import Doubt, Hall, to_document
from coldloop_plugins.fmu import twin_slave

# pythonfmu crashes on a second instance unless the script's own class has both methods.
_SCRIPT = """\
from coldloop import Site
from coldloop_plugins.fmu import twin_slave


class ColdloopTwin(twin_slave.TwinSlave):
    def __init__(self, **kwargs):
        site = Site({}, {}, frozenset({}), frozenset({}))
        super().__init__(site, {}, **kwargs)

    def do_step(self, current_time, step_size):
        return super().do_step(current_time, step_size)
"""


def cache_dir() -> Path:
    given = os.environ.get("CACHE_DIRECTORY", "").split(":")[0]
    return Path(given) if given else platformdirs.user_cache_path("coldloop")


def twin_fmu(hall: Hall) -> Path:
    """The FMU of this hall. It appears whole or not at all, so builds may race."""
    site, document = hall.site, to_document(replace(hall, doubt=Doubt(), evidence=None))
    given = site.cdus, site.branches, sorted(site.actuators), sorted(site.sensors), document
    script = _SCRIPT.format(*map(ascii, given))
    parts = (
        script,
        inspect.getsource(twin_slave),
        repr(twin_slave.variables(site)),
        pythonfmu.__version__,
    )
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
