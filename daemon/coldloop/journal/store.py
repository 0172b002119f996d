"""The journal's file: SQLite in WAL mode, with its format version in `user_version`.

Ticks are kept in blocks. A block's first row stands alone, with the rules and the state that
replay needs, and each later row holds what changed. So whole blocks are what the size cap drops.
"""

import os
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

from coldloop.errors import InputError

FILE_NAME = "journal.sqlite"
FORMAT = 2
APPLICATION_ID = int.from_bytes(b"CLDL")
BLOCK_TICKS = 60
NEXT_TICK = "SELECT coalesce(max(tick) + 1, 0) FROM ticks"

_FIRST_SUMMARY = (
    *("peak_k", "mean_k", "supply_k", "dp_kpa", "tower_k", "wet_bulb_k", "it_power_w"),
    *("fan_power_w", "pump_power_w", "fallback", "interventions"),
)
_LATER_SUMMARY = (
    *("in_force_supply_k", "in_force_dp_kpa", "in_force_tower_k", "dry_bulb_k"),
    *("chiller_power_w", "cdu_pump_power_w", "bms", "tripped", "guarded"),
)
#: The figures that trends are drawn from. A block has its ticks' highest peak, and their means.
SUMMARY = (*_FIRST_SUMMARY, *_LATER_SUMMARY)
#: The figures that a minute keeps.
FIGURES = (
    *("peak_k", "mean_k", "it_power_w", "wet_bulb_k", "dry_bulb_k", "cooling_power_w"),
    *("fan_power_w", "pump_power_w", "cdu_pump_power_w", "chiller_power_w"),
    *("in_force_supply_k", "in_force_dp_kpa", "in_force_tower_k"),
    *("sent", "tripped", "fallback", "overridden", "chip_peak_k"),
    *("would_power_w", "would_peak_k", "would_tripped", "would_hand_back"),
    *("model_power_w", "model_peak_k"),
)


def _reals(names: tuple[str, ...]) -> list[str]:
    return [f"{name} REAL" for name in names]


_FORMAT_1 = f"""
CREATE TABLE rules (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE blocks (
    tick INTEGER PRIMARY KEY, time REAL NOT NULL, last_tick INTEGER, last_time REAL,
    rules INTEGER NOT NULL, {", ".join(_reals(_FIRST_SUMMARY))});
CREATE INDEX blocks_by_time ON blocks (time);
CREATE TABLE ticks (tick INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE samples (
    tick INTEGER PRIMARY KEY, time REAL NOT NULL, {", ".join(_reals(_FIRST_SUMMARY))});
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, tick INTEGER NOT NULL, time REAL NOT NULL,
    kind TEXT NOT NULL, text TEXT NOT NULL, facts TEXT NOT NULL);
CREATE INDEX events_by_tick ON events (tick);
CREATE INDEX events_by_kind ON events (kind, id);
PRAGMA application_id = {APPLICATION_ID};
"""
# Format 2 only adds, so no row is rewritten, and the upgrade takes no time.
_ADDED = {
    "samples": _reals(_LATER_SUMMARY),
    "blocks": [
        *_reals((*_LATER_SUMMARY, "peak_time", "time_s")),
        *(f"{name} INTEGER" for name in ("peak_tick", "run", "bytes")),
    ],
}
_MINUTES = f"""minutes (
    tick INTEGER PRIMARY KEY, last_tick INTEGER, time REAL, seconds REAL, custody TEXT,
    block INTEGER, bms_block INTEGER, {", ".join(_reals(FIGURES))},
    rules INTEGER, merged INTEGER DEFAULT 0, arrays BLOB)"""
_FORMAT_2 = f"""
{"".join(f"ALTER TABLE {t} ADD COLUMN {c};" for t, columns in _ADDED.items() for c in columns)}
CREATE TABLE {_MINUTES};
CREATE INDEX minutes_by_time ON minutes (time);
CREATE INDEX minutes_to_merge ON minutes (tick) WHERE NOT merged;
CREATE INDEX minutes_with_arrays ON minutes (tick) WHERE arrays IS NOT NULL;
PRAGMA user_version = 2;
"""


class Damaged(InputError):
    """The file is no sound journal."""


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(state_dir: Path) -> sqlite3.Connection:
    return sqlite3.connect(state_dir / FILE_NAME, isolation_level=None, check_same_thread=False)


def prepare(database: sqlite3.Connection, state_dir: Path, *, upgrade: bool = True) -> None:
    """Makes it ready to write. Raises sqlite3.OperationalError for a full disk, Damaged, or
    InputError for a newer format."""
    version = _version(database, state_dir / FILE_NAME)
    if not version:
        database.execute("PRAGMA auto_vacuum = INCREMENTAL")
        database.execute("PRAGMA journal_mode = WAL")
    if version < FORMAT and (upgrade or not version):
        steps = "".join((_FORMAT_1, _FORMAT_2)[version:])
        database.executescript(f"BEGIN IMMEDIATE; {steps} COMMIT;")
    database.execute("PRAGMA synchronous = NORMAL")


def set_aside(state_dir: Path) -> Path:
    """Call it before closing: SQLite then finds the file moved, and writes nothing more to it."""
    aside = state_dir / f"journal-damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.sqlite"
    for suffix in ("-wal", "-shm", ""):
        if (path := state_dir / f"{FILE_NAME}{suffix}").exists():
            path.rename(f"{aside}{suffix}")
    return aside


def open_to_read(state_dir: Path) -> sqlite3.Connection:
    path = state_dir / FILE_NAME
    absent = InputError(f"There is no journal in {state_dir}. Give the run's --state-dir.")
    try:
        if not path.exists():
            raise absent
        address = f"{path.absolute().as_uri()}?mode=ro"
        # An operator cannot make WAL files in the service's folder. A closed journal needs none.
        if not os.access(state_dir, os.W_OK) and not Path(f"{path}-wal").exists():
            address += "&immutable=1"
        database = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
        if not (version := _version(database, path)):
            raise absent
        if version == 1:
            _as_format_2(database)
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(
            f"{path} cannot be read: {error}. Run as the service's user, or copy the folder."
        ) from None
    return database


def _as_format_2(database: sqlite3.Connection) -> None:
    """For this connection alone. The file stays as it is, and its own daemon may be writing."""
    database.execute("PRAGMA temp_store = MEMORY")
    database.execute(f"CREATE TEMP TABLE {_MINUTES}")
    for table, columns in _ADDED.items():
        added = ", ".join(f"NULL AS {column.split()[0]}" for column in columns)
        database.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {added} FROM main.{table}")


def _version(database: sqlite3.Connection, path: Path) -> int:
    """0 for an empty file."""
    try:
        owner, version, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        owner, version, tables = None, None, 1
    if tables and (owner != APPLICATION_ID or version < 1):
        raise Damaged(f"{path} is damaged, or is not a Coldloop journal. Move it aside.")
    if tables and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this Coldloop knows formats up to {FORMAT}. "
            "Upgrade Coldloop, or use another --state-dir."
        )
    return int(version) if tables else 0
