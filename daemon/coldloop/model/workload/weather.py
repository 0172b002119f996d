"""A typical year's weather from an EPW file, and the wet bulb from humidity."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import psychrolib

from coldloop.errors import InputError
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats, Ints
from coldloop.text import plain

HOUR_S = 3600.0
MAX_BYTES = 32 * 2**20
_SEA_LEVEL_PA = 101_325.0
_HEADER_LINES = 8
#: The fields of a row that are read, each with the range outside which it means "missing".
_FIELDS = {1: (1, 12), 6: (-70, 70), 8: (0, 110), 9: (31_000, 120_000)}


@dataclass(frozen=True)
class Weather:
    """A row for each hour, from the file's first, which is usually 1 January's."""

    place: str
    month: Ints
    dry_bulb_k: Floats
    wet_bulb_k: Floats

    def sample(self, times_s: Floats) -> tuple[Floats, Floats]:
        """The dry bulb and the wet bulb. A row is for its hour's end, and the year repeats."""
        hours = np.asarray(times_s) / HOUR_S - 1
        row, part = np.floor(hours).astype(np.intp), hours % 1
        dry_k, wet_k = (
            (1 - part) * each.take(row, mode="wrap") + part * each.take(row + 1, mode="wrap")
            for each in (self.dry_bulb_k, self.wet_bulb_k)
        )
        return dry_k, wet_k


def wet_bulb_k(dry_bulb_k: Floats, humidity: Floats, pressure_pa: float = _SEA_LEVEL_PA) -> Floats:
    """`humidity` is from 0 to 1. Each pair is worked out once, to a sensor's precision."""
    known = np.isfinite(dry_bulb_k + humidity)
    air = np.round([dry_bulb_k[known] - ZERO_C_K, 10 * humidity[known].clip(0.01, 1)], 1)
    pairs, index = np.unique(air, axis=1, return_inverse=True)
    psychrolib.SetUnitSystem(psychrolib.SI)
    wet_c = [
        psychrolib.GetTWetBulbFromRelHum(c, rh / 10, pressure_pa) for c, rh in pairs.T.tolist()
    ]
    found = np.full(len(known), np.nan)
    found[known] = np.array(wet_c)[index.ravel()] + ZERO_C_K
    return found


def humidity(dry_bulb_k: Floats, wet_bulb_k: Floats) -> Floats:
    """From 0 to 1, at sea level."""
    psychrolib.SetUnitSystem(psychrolib.SI)
    known, found = np.isfinite(dry_bulb_k + wet_bulb_k), np.full(dry_bulb_k.shape, np.nan)
    air_c = np.stack([dry_bulb_k, np.minimum(wet_bulb_k, dry_bulb_k)], -1)[known] - ZERO_C_K
    found[known] = [psychrolib.GetRelHumFromTWetBulb(*c, _SEA_LEVEL_PA) for c in air_c.tolist()]
    return found


def read_epw(path: Path) -> Weather:
    try:
        status = path.stat()
        if status.st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MB, so it is not a year's weather.")
        return _read(path, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of an EPW file.") from None


@lru_cache(maxsize=2)
def _read(path: Path, *_version: int) -> Weather:
    import pandas as pd

    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = [file.readline().split(",") for _ in range(_HEADER_LINES)]
        try:
            if head[0][0].upper() != "LOCATION" or head[-1][0].upper() != "DATA PERIODS":
                raise ValueError("it should begin with LOCATION, and have DATA PERIODS on line 8")
            per_hour = max(int(head[-1][2]), 1)
            rows = pd.read_csv(file, header=None, usecols=list(_FIELDS), dtype=float)
        except (ValueError, IndexError) as error:
            raise InputError(f"{path} is not an EPW file: {plain(str(error), 120)}.") from None
    rows = rows.dropna(how="all").iloc[per_hour - 1 :: per_hour]
    for field, (low, high) in _FIELDS.items():
        rows[field] = rows[field].where(rows[field].between(low, high))
    if not len(rows) or rows[[1, 6, 8]].isna().mean().max() > 0.1:
        raise InputError(f"{path} lacks over a tenth of its dry bulbs or humidities. Use another.")
    pressure_pa = rows[9].fillna(_SEA_LEVEL_PA).median()
    rows = rows.interpolate(limit_direction="both")
    dry_k = rows[6].to_numpy() + ZERO_C_K
    wet_k = wet_bulb_k(dry_k, rows[8].to_numpy() / 100, pressure_pa)
    return Weather(plain("".join(head[0][1:2]), 60), rows[1].to_numpy(np.intp), dry_k, wet_k)
