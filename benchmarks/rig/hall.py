"""A hall of any size, on the twin's FMU or on MQTT, and the processes that serve it."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import tomli_w

Config = dict[str, Any]

WRITTEN = {
    "supply": "bms/cdu{cdu}/supply_sp",
    "dp": "bms/cdu{cdu}/dp_sp",
    "valve": "bms/cdu{cdu}/rack{branch}/valve",
    "tower": "bms/tower/sp",
}
_READ = {
    "branch_temperature": "bms/cdu{cdu}/rack{branch}/return",
    "branch_power": "bms/cdu{cdu}/rack{branch}/power",
    "supply_temperature": "bms/cdu{cdu}/supply",
    "wet_bulb": "bms/weather/wet_bulb",
    "tower_temperature": "bms/tower/leaving",
    "fan_power": "bms/tower/fan_power",
    "pump_power": "bms/pump_power",
}


def mqtt_plant(url: str) -> Config:
    """Every sensor, actuator and read-back has a topic of its own: 12 a CDU come in, 5 go out."""
    return {
        "kind": "mqtt",
        "url": url,
        "mode": "control",
        "read": {name: {"at": topic} for name, topic in _READ.items()},
        "write": {name: {"at": f"{at}/set", "readback": at} for name, at in WRITTEN.items()},
    }


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def write_config(folder: Path, config: Config) -> None:
    (folder / "config.toml").write_text(tomli_w.dumps(config))


@contextlib.contextmanager
def coldloop(folder: Path, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a command in that folder, with its log in a file there, and ends it afterwards."""
    log_path = folder / f"{arguments[0]}.log"
    with log_path.open("wb") as log:
        command = [sys.executable, "-m", "coldloop", *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        process.communicate()
        if process.returncode > 0:
            raise SystemExit(f"coldloop {arguments[0]} failed: {log_path.read_text()[-1000:]}")


def memory_mb(process: psutil.Process) -> float:
    """Resident memory, or 0 if the process has just ended."""
    try:
        return float(process.memory_info().rss) / 1e6
    except psutil.NoSuchProcess:
        return 0.0
