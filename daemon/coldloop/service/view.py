"""What a person at a terminal sees: the hottest CDUs, and the reason for the last command."""

import io
import math
from collections.abc import MutableMapping
from datetime import datetime
from typing import Any

import numpy as np
from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from coldloop.control.record import TickRecord
from coldloop.journal.explain import explain
from coldloop.signals import ZERO_C_K
from coldloop.text import plain

MOST_CDUS = 8
_MOST_BRANCHES = 4


class LiveView:
    def __init__(self) -> None:
        terminal = io.TextIOWrapper(io.FileIO(2, "w", closefd=False), "utf-8", write_through=True)
        self._live = Live(
            console=Console(file=terminal),
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def log(self, entry: MutableMapping[str, Any]) -> None:
        style = "" if entry["level"] == "info" else "yellow"
        line = Text.assemble((f"{datetime.now():%X} ", "dim"), (plain(str(entry["event"])), style))
        self._live.console.print(line)

    def show(self, record: TickRecord, status: dict[str, Any]) -> None:
        self._live.update(render(record, status), refresh=True)
        self._live.start(refresh=True)

    def close(self) -> None:
        self._live.stop()


def render(record: TickRecord, status: dict[str, Any]) -> Group:
    reading = record.reading
    who = (
        "paused" if record.paused else plain(record.controller),
        "bold yellow" if record.fallback else "bold cyan",
    )
    heading = Text.assemble(
        "\n",
        who,
        f"  {datetime.fromtimestamp(record.time):%F %X}  tick {record.tick}",
        (f"  {status['tick_ms_p50']:.1f} ms a tick, {status['missed_ticks']} missed", "dim"),
    )
    plant = (
        f"Wet bulb {_number(reading.wet_bulb_k - ZERO_C_K)} °C   "
        f"tower {_number(reading.tower_temperature_k - ZERO_C_K)} °C   "
        f"fans {_number(reading.fan_power_w / 1000)} kW   "
        f"pumps {_number(reading.pump_power_w / 1000)} kW\n"
    )
    reason = Text(explain(record), "red" if record.alarms else "")
    return Group(heading, _cdus(record), Text(plant), reason, Text("\nCtrl-C stops it.", "dim"))


def _cdus(record: TickRecord) -> Table:
    site, reading, command = record.rules.site, record.reading, record.command
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("CDU", "Branches °C", "Load kW", "Supply °C", "Setpoint", "kPa", "Valves %"):
        table.add_column(title, justify="right")
    peak_k = site.max_by_cdu(reading.branch_temperature_k)
    load_w, tripped = site.sum_by_cdu(reading.branch_power_w), site.any_by_cdu(record.tripped)
    for cdu in np.sort(np.argsort(-np.nan_to_num(peak_k, nan=np.inf))[:MOST_CDUS]):
        branches = np.flatnonzero(site.cdu_of_branch == cdu)
        hottest = np.argsort(-reading.branch_temperature_k[branches])[:_MOST_BRANCHES]
        branches = branches[np.sort(hottest)]
        hot = "yellow" if peak_k[cdu] > record.rules.objective.ceiling_k else ""
        setpoints = {
            "supply": _number(command.supply_k[cdu] - ZERO_C_K),
            "dp": _number(command.dp_kpa[cdu]),
            "valve": " ".join(f"{100 * share:2.0f}" for share in command.valves[branches]),
        }
        table.add_row(
            Text(site.cdus[cdu]),
            " ".join(_number(k - ZERO_C_K) for k in reading.branch_temperature_k[branches]),
            _number(load_w[cdu] / 1000),
            _number(reading.supply_temperature_k[cdu] - ZERO_C_K),
            *(text if name in site.actuators else "–" for name, text in setpoints.items()),
            style="bold red" if tripped[cdu] else hot,
        )
    return table


def _number(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:,.1f}"
