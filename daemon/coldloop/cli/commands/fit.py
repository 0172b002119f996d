"""`coldloop fit`: learns a hall from its trends. `sample-trends` makes some to try it on."""

import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coldloop.cli import options
from coldloop.cli.progress import ManyValues, bar, writable
from coldloop.errors import InputError
from coldloop.text import plain

if TYPE_CHECKING:
    from coldloop.explain import Units
    from coldloop.model.fitting import Fit

app = typer.Typer()


@app.command(cls=ManyValues, rich_help_panel="Set up")
def fit(
    out: Annotated[Path, typer.Option(metavar="JSON", help="The model file to write.")],
    config: options.Config = None,
    trends: Annotated[
        list[Path] | None, typer.Option(metavar="CSV...", help="The BMS's trend exports.")
    ] = None,
    journal: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A state folder, as shadow mode left it.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="HTML", help="Plot measured against modelled.")
    ] = None,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Learn the hall's model from its trends, and score it on days that it did not fit."""
    if bool(trends) == (journal is not None):
        raise InputError("Give either --trends CSV... or --journal DIR.")
    settings = options.settings(config, overrides)
    _check_outputs({"--out": out, "--report": report}, [*(trends or ()), config])

    from coldloop.explain import Units
    from coldloop.model import fitting, save_hall
    from coldloop.model.trends import draft, from_journal, read_trends
    from coldloop.tools import fit_report
    from coldloop.tools.report import write_report

    if trends and not (settings.trends and settings.trends.mapped()):
        drafted = draft(trends, settings).toml
        print(json.dumps({"model": None, "draft": drafted}) if as_json else drafted)
        raise InputError(
            "The config has no [trends] table, so this is a draft from the columns, and nothing "
            "was fitted.\nCheck it, put it in the config, and run this again."
        )
    with bar("Reading") as progress:
        past = (
            from_journal(journal, settings)
            if journal
            else read_trends(trends or [], settings, progress)
        )
    with bar("Fitting") as progress:
        found = fitting.fit(past, settings, progress, refuse=False)
    units = Units(settings.web.unit)
    keys = ""
    if not found.refusal:
        save_hall(found.hall, out)
        keys = fitting.config_for(found, settings, out)
    if as_json:
        options.print_json(_document(found, out) | {"config": keys})
    else:
        _show(found, units)
        if keys:
            print(f"\nTo use the model, check these keys and add them to the config:\n\n{keys}\n")
    if report:
        write_report(report, fit_report.report(found, past, units))
    if found.refusal:
        raise InputError(f"{found.refusal}\nSo {out} was not written.")
    print(f"Wrote {plain(str(out))}.", file=sys.stderr)


def _check_outputs(outputs: dict[str, Path | None], inputs: list[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for option, path in outputs.items():
        writable(option, path)
        if path is None:
            continue
        if path.resolve() in taken:
            raise InputError(f"{option} {path} would overwrite another file of this command's.")
        taken.add(path.resolve())


def _document(found: "Fit", out: Path) -> dict[str, Any]:
    hall = found.hall
    assert hall.evidence
    return {
        "model": None if found.refusal else str(out),
        "refused": found.refusal or None,
        "held_out": {k: v if math.isfinite(v) else None for k, v in found.held_out.items()},
        "warnings": found.warnings,
        "left_out": found.left_out,
        "undetermined": hall.evidence.undetermined,
        "step_tests": [asdict(gap.test) | {"tells": gap.text} for gap in found.gaps if gap.test],
        "rejection": hall.rejection,
        "chiller": hall.has_chiller,
        "period": hall.evidence.period,
        "ranges": hall.evidence.ranges,
    }


def _show(found: "Fit", units: "Units") -> None:
    from coldloop.tools.fit_report import headline, parts

    assert found.hall.evidence
    print(f"Fitted {parts(found.hall)}, from {' to '.join(found.hall.evidence.period)}.")
    if not found.refusal:
        print(headline(found, units))
    gaps = () if found.refusal else found.gaps
    lists = {
        "Left out": found.left_out,
        "Assumed": found.assumed,
        "Not determined": [gap.text for gap in gaps],
        "Step tests that would tell": list(dict.fromkeys(g.test.text for g in gaps if g.test)),
    }
    for title, lines in lists.items():
        if lines:
            print(f"\n{title}:", *(f"- {plain(line)}" for line in lines), sep="\n")


@app.command(rich_help_panel="Set up")
def sample_trends(
    out: Annotated[Path, typer.Option(metavar="CSV", help="The file to write. It must be new.")],
    config: options.Config = None,
    days: Annotated[float, typer.Option(min=0.25, max=90, help="How long a period.")] = 14,
    overrides: options.Set = None,
) -> None:
    """Write what a BMS would export of the config's model, to try `fit` and `estimate` on."""
    settings = options.settings(config, overrides)

    from coldloop.model.sampling import export

    table = export(settings, days)
    try:
        table.to_csv(out, mode="x")
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror or error}. Name a new file.") from None
    print(f"Wrote {plain(str(out))}: {len(table):,} simulated minutes.", file=sys.stderr)
