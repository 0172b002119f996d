"""The `[site]` table: the names of a hall's CDUs, branches and units."""

import re
from collections import Counter
from datetime import tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from dateutil import tz
from pydantic import AfterValidator, PlainValidator, ValidationInfo

from coldloop.config.table import Table
from coldloop.site import numbered
from coldloop.text import did_you_mean, some

MAX_CDUS = 10_000
MAX_BRANCHES = 256
MAX_UNITS = 64


def _names(value: Any, most: int) -> tuple[str, ...]:
    """A count or a list of names, as names."""
    count = len(value) if isinstance(value, list | tuple) else value
    if type(count) is not int or not 1 <= count <= most:
        raise ValueError(f"should be a count from 1 to {most:,}, or a list of so many names.")
    if isinstance(value, int):
        return numbered(value)
    for name in value:
        if type(name) not in (str, int) or not re.fullmatch(r"\w[\w .:/-]{0,99}", str(name)):
            raise ValueError("has a name that will not do. Use letters, digits and `_ . : / -`.")
    (commonest, times), *_ = Counter(map(str, value)).most_common(1)
    if times > 1:
        raise ValueError(f"has {commonest!r} twice. Give each a name of its own.")
    return tuple(map(str, value))


def _branch_names(value: Any, info: ValidationInfo) -> tuple[tuple[str, ...], ...]:
    """A count or names for all CDUs; or a list or a table of those, with one for each CDU."""
    cdus = info.data.get("cdus")
    if cdus is None:
        return ()
    if isinstance(value, dict):
        if set(value) != set(cdus):
            raise ValueError(f"should have one key for each of site.cdus: {', '.join(cdus[:9])}.")
        value = [value[cdu] for cdu in cdus]
    elif not isinstance(value, list | tuple) or all(isinstance(name, str) for name in value):
        return (_names(value, MAX_BRANCHES),) * len(cdus)
    if len(value) != len(cdus):
        raise ValueError(
            f"has {len(value)} entries for {len(cdus)} CDUs. Give a count or a list of names for "
            "each CDU, or put the names in quotes if every CDU has them."
        )
    return tuple(_names(entry, MAX_BRANCHES) for entry in value)


def _among_the_cdus(value: Any, info: ValidationInfo) -> tuple[str, ...]:
    names = tuple(map(str, value if isinstance(value, list | tuple | dict) else [value]))
    cdus = info.data.get("cdus", names)
    if strangers := sorted(set(names) - set(cdus)):
        hint = did_you_mean(strangers[0], cdus) or f" They are {some(cdus, 9)}."
        raise ValueError(f"names {strangers[0][:100]!r}, which is not one of site.cdus.{hint}")
    return names


def _unit_names(value: Any, info: ValidationInfo) -> dict[str, tuple[str, ...]] | None:
    if not value:
        return None
    if not isinstance(value, dict):
        raise ValueError('should be a table, such as { A = ["A1", "A2"] }.')
    return {cdu: _names(value[cdu], MAX_UNITS) for cdu in _among_the_cdus(value, info)}


def _is_a_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones()) or ' Write one like "America/Chicago".'
        raise ValueError(f"is not a time zone.{hint}") from None
    return name


class SiteSettings(Table):
    cdus: Annotated[Any, PlainValidator(lambda value: _names(value, MAX_CDUS))] = 5
    branches: Annotated[Any, PlainValidator(_branch_names)] = 3
    #: N+1 groups: the units on each CDU's header. A CDU that is not listed is one unit.
    units: Annotated[Any, PlainValidator(_unit_names)] = None
    #: The CDUs that start in observe mode.
    observe: Annotated[Any, PlainValidator(_among_the_cdus)] = ()
    #: For times with no zone. By default the host's.
    timezone: Annotated[str, AfterValidator(_is_a_zone)] | None = None

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else tz.tzlocal()
