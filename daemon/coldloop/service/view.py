"""What a person at a terminal sees: the hottest CDUs, and the reason for the last command."""

import io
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
from coldloop.explain import Unit, Units, explain
from coldloop.points import SENSORS, Scope
from coldloop.text import plain

MOST_CDUS = 8
_MOST_BRANCHES = 4


class LiveView:
    def __init__(self, unit: Unit = "C") -> None:
        self._unit = unit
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
        self._live.update(render(record, status, self._unit), refresh=True)
        self._live.start(refresh=True)

    def close(self) -> None:
        self._live.stop()


def render(record: TickRecord, status: dict[str, Any], unit: Unit = "C") -> Group:
    reading, units = record.reading, Units(unit)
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
    plant = "   ".join(
        f"{point.label} {units.show(getattr(reading, point.field), point.quantity.unit)}"
        for name, point in SENSORS.items()
        if name in record.rules.site.sensors and point.scope is Scope.SITE and point.quantity.unit
    )
    reason = Text(explain(record, unit), "red" if record.alarms else "")
    footer = Text("\nCtrl-C stops it.", "dim")
    return Group(heading, _cdus(record, units), Text(f"{plant}\n"), reason, footer)


def _cdus(record: TickRecord, units: Units) -> Table:
    site, reading, command = record.rules.site, record.reading, record.command
    table, degrees = Table(box=box.SIMPLE_HEAD, pad_edge=False), units.symbol("K")
    measured = ("CDU", f"Branches {degrees}", "Load kW", f"Supply {degrees}")
    for title in (*measured, "Setpoint", "kPa", "Valves %"):
        table.add_column(title, justify="right")
    peak_k = site.max_by_cdu(reading.branch_temperature_k)
    load_w, tripped = site.sum_by_cdu(reading.branch_power_w), site.any_by_cdu(record.tripped)
    sent = record.sent
    held = command.where(site, sent, record.in_force)
    for cdu in np.sort(np.argsort(-np.nan_to_num(peak_k, nan=np.inf))[:MOST_CDUS]):
        branches = np.flatnonzero(site.cdu_of_branch == cdu)
        hottest = np.argsort(-reading.branch_temperature_k[branches])[:_MOST_BRANCHES]
        branches = branches[np.sort(hottest)]
        hot = "yellow" if peak_k[cdu] > record.rules.objective.ceiling_k else ""
        setpoints = {
            "supply": units.number(held.supply_k[cdu], "K"),
            "dp": units.number(held.dp_kpa[cdu], "kPa"),
            "valve": " ".join(units.number(share, "1") for share in held.valves[branches]),
        }
        table.add_row(
            Text(site.cdus[cdu] + ("" if sent[cdu] else " (BMS)")),
            " ".join(units.number(k, "K") for k in reading.branch_temperature_k[branches]),
            units.number(load_w[cdu], "W"),
            units.number(reading.supply_temperature_k[cdu], "K"),
            *(text if name in site.actuators else "–" for name, text in setpoints.items()),
            style="bold red" if tripped[cdu] else hot,
        )
    return table
