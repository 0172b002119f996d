"""The errors that a user is meant to read. Each names the place, the value and the mend."""

import re
import shlex
import sys


class ColdloopError(Exception):
    """Something failed while running."""

    exit_status = 1


class InputError(ColdloopError):
    """The usage, the config or an input file is wrong, and a person must mend it."""

    exit_status = 2


class PlantError(ColdloopError):
    """The plant is gone for good, so the run ends."""


class Unavailable(ColdloopError):
    """Raised from `decide` when something that the controller relies on is away.

    Its last proposal holds until it expires, and then the baseline acts. The worker is not to
    blame, so it is neither restarted nor locked out.
    """


def missing_extra(what: str, error: ImportError, extra: str) -> InputError:
    """Names the extra's own packages, since no index has Coldloop."""
    from importlib.metadata import requires

    lines = [line.partition(";") for line in requires("coldloop") or ()]
    needed = [
        name.strip() for name, _, marker in lines if re.search(f"""['"]{extra}['"]""", marker)
    ]
    install = shlex.join([sys.executable, "-m", "pip", "install", *needed])
    return InputError(f"{what} needs {error.name}, from the extra {extra}. Run: {install}")
