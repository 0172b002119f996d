"""How well `coldloop fit` learns halls that share nothing with its model, and how quickly.

python -m benchmarks.fit export FOLDER    trends.csv and steady.csv of the Modelica hall
python -m benchmarks.fit others           five more halls, against their own state at rest
python -m benchmarks.fit large            30 days of 100 CDUs

Each goes through the command itself, with the config that it drafts and nothing more.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from benchmarks import wet_hall
from benchmarks.halls import VARIANTS, write_trends
from benchmarks.halls.dry_hall import CDUS, DryHall, Variant
from coldloop import ZERO_C_K, Setpoints
from coldloop.config.load import load
from coldloop.config.settings import Settings
from coldloop.model import Hall, described, hall_of, save_hall, steady_state
from coldloop.model.sampling import export as sample_export
from coldloop.model.trends import draft

app = typer.Typer()

_EXAMPLE = Path(__file__).parents[1] / "examples" / "ai-hall.toml"
#: The columns of flow, measured pressure, valves and chips.
_OPTIONAL = re.compile(r"(?i)flow|valve|chip|gpu|(dp|pressure) \(")
_NO_CHILLER = replace(
    VARIANTS["temperate"], mean_c=12.0, parameters={"chiller.carnot": 0.0, "cooler.size": 1.3}
)
Keep = Annotated[Path | None, typer.Option(help="A folder to leave the files in.")]


def misses_at_rest(hall: Hall, cases: pd.DataFrame) -> dict[str, float]:
    """Against cases in the columns of steady.csv."""
    ones = np.ones(hall.site.n_cdus)
    kelvin = {name: cases[name].to_numpy() + ZERO_C_K for name in cases.filter(regex="_c$").columns}
    supply_k, dp_kpa = (np.outer(each, ones) for each in (kelvin["supply_c"], cases["dp_kpa"]))
    held = Setpoints(supply_k, dp_kpa, hall.site.equal_shares, kelvin["tower_c"])
    power_w = 1e3 * cases.filter(like="load").to_numpy()
    air = {"wet_bulb_k": kelvin["wet_bulb_c"], "dry_bulb_k": kelvin["dry_bulb_c"]}
    rest = steady_state(hall.site, hall, held, power_w, **air)
    power = np.abs(rest.cooling_power_w / (1e3 * cases["cooling_power_kw"].to_numpy()) - 1)
    peak_k = np.abs(rest.branch_temperature_k.max(-1) - kelvin["peak_return_c"])
    chip_k = np.abs(rest.chip_temperature_k.max(-1) - kelvin["peak_chip_c"])
    return {
        "power_median": float(np.median(power)),
        "power_p90": float(np.quantile(power, 0.9)),
        "peak_rms_k": float(np.sqrt(np.mean(peak_k**2))),
        "peak_worst_k": float(peak_k.max()),
        "chip_worst_k": float(chip_k.max()),
    }


def cases_at_rest(variant: Variant, count: int = 40) -> pd.DataFrame:
    """The dry hall's own answers, mostly at setpoints that its trends never had."""
    random, rows = np.random.default_rng(0), []
    for _ in range(count):
        dry_c = variant.mean_c + random.uniform(-11, 11)
        wet_c = dry_c - variant.dryness_k * random.uniform(0.5, 1.5)
        supply_c, dp_kpa = random.uniform(25, 38), random.uniform(100, 230)
        tower_c = min(supply_c - random.uniform(4, 12), 29)
        share = random.uniform(0.45, 0.9) * random.uniform(0.9, 1.1, CDUS)
        load_kw = np.array(variant.rated_kw) * share
        ones, water_k = np.ones(CDUS), np.asarray(tower_c + ZERO_C_K)
        held = Setpoints(ones * (supply_c + ZERO_C_K), ones * dp_kpa, ones, water_k)
        rest = DryHall(variant).step(held, 1e3 * load_kw, dry_c + ZERO_C_K, wet_c + ZERO_C_K, 600)
        rows.append(
            {"dry_bulb_c": dry_c, "wet_bulb_c": wet_c, "supply_c": supply_c, "tower_c": tower_c}
            | {f"load{cdu}": each for cdu, each in enumerate(load_kw)}
            | {
                "dp_kpa": dp_kpa,
                "cooling_power_kw": sum(np.sum(v) for k, v in rest.items() if "power" in k) / 1e3,
                "peak_return_c": rest["branch_temperature_k"].max() - ZERO_C_K,
                "peak_chip_c": rest["chip_temperature_k"].max() - ZERO_C_K,
            }
        )
    return pd.DataFrame(rows)


def as_saved(table: pd.DataFrame, path: Path, dates: str = "%d.%m.%Y %H:%M") -> None:
    table.to_csv(path, sep=";", decimal=",", date_format=dates, encoding="cp1252")


def few(table: pd.DataFrame) -> pd.DataFrame:
    return table[[name for name in table if not _OPTIONAL.search(str(name))]]


def fitted(trends: Path, config: Path | None = None) -> tuple[Hall, dict[str, Any]]:
    """The model that the command writes beside the trends, and what it says and takes."""
    model = trends.with_suffix(".json")
    if config is None:
        (config := trends.with_suffix(".toml")).write_text(draft([trends], Settings()).toml)
    command = [sys.executable, "-m", "coldloop", "fit", config, "--trends", trends, "--json"]
    command += ["--out", model, "--report", trends.with_suffix(".html")]
    began_s = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        said, used = json.loads(child.stdout.read()), os.wait4(child.pid, 0)[2]
    said["took"] = (
        f"{time.monotonic() - began_s:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, "
        f"{used.ru_maxrss / 1024:.0f} MB"
    )
    return hall_of(load(config, [f"model.path={json.dumps(str(model))}"])), said


def _compare(trends: Path, cases: pd.DataFrame) -> None:
    hall, said = fitted(trends)
    figures = said["held_out"] | misses_at_rest(hall, cases)
    shown = [f"{key} {value:.3f}" for key, value in figures.items() if np.isfinite(value)]
    print(f"{trends.stem}:", ", ".join([*shown, said["took"]]), flush=True)


@contextmanager
def _folder(keep: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield keep.absolute() if keep else Path(folder)


@app.command()
def export(folder: Path, keep: Keep = None) -> None:
    table = pd.read_csv(folder / "trends.csv", skiprows=2, index_col=0, dtype=str)
    with _folder(keep) as scratch:
        (scratch / "all-columns.csv").write_bytes((folder / "trends.csv").read_bytes())
        few(table).to_csv(scratch / "few-columns.csv")
        for name in ("all-columns.csv", "few-columns.csv"):
            _compare(scratch / name, pd.read_csv(folder / "steady.csv"))


@app.command()
def others(days: float = 14, seed: int = 0, keep: Keep = None) -> None:
    """With no flow, pressure, valve or chip, as a German or a French spreadsheet saves them."""
    with _folder(keep) as scratch:
        for name, variant in (VARIANTS | {"no-chiller": _NO_CHILLER}).items():
            write_trends(path := scratch / f"{name}.csv", variant, variant.days(days, seed), seed)
            table = few(pd.read_csv(path, index_col=0, parse_dates=True))
            as_saved(table.drop(columns=["Chiller (kW)"] * (variant is _NO_CHILLER)), path)
            _compare(path, cases_at_rest(variant))
        as_saved(wet_hall.export(days, seed), path := scratch / "wet-tower.csv", "%d/%m/%Y %H:%M")
        _compare(path, wet_hall.cases_at_rest())


@app.command()
def large(cdus: int = 100, days: float = 30, keep: Keep = None) -> None:
    """Coldloop's own model makes these trends, so they show the cost and not the accuracy."""
    with _folder(keep) as scratch:
        true, trends = scratch / "true.json", scratch / "large.csv"
        sets = [f"site.cdus={cdus}", f"model.path={json.dumps(str(true))}"]
        sets += ["model.pads=true", "model.chips=true"]
        settings, random = load(_EXAMPLE, sets), np.random.default_rng(0)
        usual = described(settings.layout, settings.model, settings.limits)
        save_hall(usual.resized(random.uniform(3e5, 13e5, cdus)).draw(random, 1, 0.5).take(0), true)
        sample_export(load(_EXAMPLE, sets), days).to_csv(trends)
        said = fitted(trends)[1]
        print(f"{trends.stat().st_size / 1e6:.0f} MB of trends: {said['took']}.", said["held_out"])


if __name__ == "__main__":
    app()
