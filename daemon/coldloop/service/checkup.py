"""Tries what a run would need, short of controlling anything."""

from collections.abc import AsyncIterator

import numpy as np

from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE
from coldloop.control.sensing import sense, sensor_alarm
from coldloop.errors import ColdloopError, InputError
from coldloop.explain import Units
from coldloop.host.catalogue import check_controller, list_controllers
from coldloop.model import hall_of, warnings_for
from coldloop.plants import open_plant
from coldloop.plants.base import Link
from coldloop.service.notify import service_for
from coldloop.text import counted, did_you_mean, some


def model_warnings(settings: Settings) -> list[str]:
    try:
        return warnings_for(hall_of(settings), settings.limits, unit=settings.web.unit)
    except ColdloopError as error:
        return [f"The site's model cannot be used. {error}"]


async def check(settings: Settings, controller: str | None) -> AsyncIterator[str]:
    """Yields a line for each thing that is in order, and raises at the first that is not."""
    site = settings.layout
    branches = counted(site.n_branches, "branch", "branches")
    yield f"Site: {counted(site.n_cdus, 'CDU')} and {branches}."
    yield f"Reads: {some(sorted(site.sensors), 20)}."
    yield f"Writes: {some(sorted(site.actuators)) or 'nothing'}."
    for warning in warnings_for(hall_of(settings), settings.limits, unit=settings.web.unit):
        yield f"Warning: {warning}"
    yield await _plant(settings)
    for number, target in enumerate(settings.alarms.notify):
        try:
            name = service_for(target)[0].service_name
        except InputError as error:
            raise InputError(f"alarms.notify[{number}]: {error}") from None
        yield f"Notifies: {name}, of priority {target.priority} and above. Nothing was sent."
    async for line in _controllers(settings, controller or settings.controller):
        yield line


async def _controllers(settings: Settings, in_charge: str) -> AsyncIterator[str]:
    names, has_server = [in_charge], settings.explain.background or settings.llm.model_fields_set
    others = sorted(settings.controllers.keys() - {BASELINE, in_charge})
    rows = await list_controllers(settings) if others or has_server else []
    # The language model's server is tried by a controller that uses its table.
    speakers = [row["name"] for row in rows if "llm" in row["tables"] and has_server]
    if settings.explain.background and in_charge not in speakers:
        names += speakers[:1]
    if settings.trial and settings.plant.stand_in not in (None, *names):
        names.append(str(settings.plant.stand_in))
    # Any other table is tried too, so that its mistakes do not wait for a swap on a running plant.
    usable = {row["name"]: not row["lacks"] for row in rows}
    for name in others:
        if name not in usable:
            yield f"Note: no controller uses [controllers.{name}].{did_you_mean(name, usable)}"
        elif usable[name] and name not in names:
            await check_controller(name, settings, thorough=False)
    for name in names:
        if name == BASELINE:
            yield "Controller: baseline."
            continue
        hello = await check_controller(name, settings, thorough=True)
        yield (
            f"Controller: {name}, asked every {hello.period_s:g} s, with a deadline of "
            f"{hello.deadline_s:g} s and a maximum age of {hello.max_age_s:g} s."
        )
        for line in hello.lines:
            yield f"  {line}"
        if hello.advisor and hello.advisor not in names:
            names.append(hello.advisor)
    if speakers and not set(speakers) & set(names):
        # Nothing in this run needs the server, so its absence is no failure.
        try:
            for line in (await check_controller(speakers[0], settings, thorough=True)).lines:
                yield f"LLM: {line}"
        except ColdloopError as error:
            yield f"Note: {error}"


async def _plant(settings: Settings) -> str:
    plant = open_plant(settings, Link.without_loop())
    if settings.plant.is_real:
        return f"Plant: {settings.plant.label}. It was not contacted; `coldloop points` does that."
    try:
        await plant.start()
        reading = sense(await plant.read(0.0))
    finally:
        await plant.close()
    if np.isnan(reading.branch_temperature_k).all():
        raise InputError("plant.read.branch_temperature gives nothing plausible. Check its unit.")
    peak = Units(settings.web.unit).show(np.nanmax(reading.branch_temperature_k), "K")
    notes = "".join(f" {alarm.text}" for alarm in sensor_alarm(settings.layout, reading))
    return f"Plant: it starts, with its hottest branch at {peak}.{notes}"
