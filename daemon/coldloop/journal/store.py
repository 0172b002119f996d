"""The journal's file: SQLite in WAL mode, with its format version in `user_version`.

Ticks are kept in blocks. A block's first row stands alone, with the rules and the state that
replay needs, and each later row holds what changed. So whole blocks are what the size cap drops.
"""

import os
import sqlite3
from pathlib import Path

from coldloop.errors import InputError

FILE_NAME = "journal.sqlite"
FORMAT = 1
APPLICATION_ID = int.from_bytes(b"CLDL")
BLOCK_TICKS = 60

#: The figures that trends are drawn from, and how a block sums each up.
SUMMARY = {
    "peak_k": "max",
    "mean_k": "avg",
    "supply_k": "avg",
    "dp_kpa": "avg",
    "tower_k": "avg",
    "wet_bulb_k": "avg",
    "it_power_w": "avg",
    "fan_power_w": "avg",
    "pump_power_w": "avg",
    "fallback": "avg",
    "interventions": "avg",
}
_COLUMNS = ", ".join(f"{name} REAL" for name in SUMMARY)

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS rules (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS blocks (
    tick INTEGER PRIMARY KEY, time REAL NOT NULL, last_tick INTEGER, last_time REAL,
    rules INTEGER NOT NULL, {_COLUMNS});
CREATE INDEX IF NOT EXISTS blocks_by_time ON blocks (time);
CREATE TABLE IF NOT EXISTS ticks (tick INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS samples (tick INTEGER PRIMARY KEY, time REAL NOT NULL, {_COLUMNS});
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, tick INTEGER NOT NULL, time REAL NOT NULL,
    kind TEXT NOT NULL, text TEXT NOT NULL, facts TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_tick ON events (tick);
CREATE INDEX IF NOT EXISTS events_by_kind ON events (kind, id);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def open_to_write(state_dir: Path) -> sqlite3.Connection:
    """Raises sqlite3.OperationalError for a full disk, and InputError for another's file."""
    path = state_dir / FILE_NAME
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        if _is_new(database, path):
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(_SCHEMA)
        database.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        database.close()
        raise
    return database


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
        if _is_new(database, path):
            raise absent
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(
            f"{path} cannot be read: {error}. Run as the service's user, or copy the folder."
        ) from None
    return database


def _is_new(database: sqlite3.Connection, path: Path) -> bool:
    try:
        owner, version, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        owner, version, tables = None, None, 1
    if tables and owner != APPLICATION_ID:
        raise InputError(f"{path} is damaged, or is not a Coldloop journal. Move it aside.")
    if tables and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this Coldloop knows formats up to {FORMAT}. "
            "Upgrade Coldloop, or use another --state-dir."
        )
    return not tables
