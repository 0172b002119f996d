"""Tries what a run would need, short of controlling anything."""

from collections.abc import AsyncIterator

import numpy as np

from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE
from coldloop.control.sensing import sense, sensor_alarm
from coldloop.errors import ColdloopError, InputError
from coldloop.host.inquiry import check_controller, list_controllers
from coldloop.plants import open_plant
from coldloop.plants.base import Link
from coldloop.signals import ZERO_C_K
from coldloop.text import did_you_mean, some


async def check(settings: Settings, controller: str | None) -> AsyncIterator[str]:
    """Yields a line for each thing that is in order, and raises at the first that is not."""
    site = settings.layout
    yield f"Site: {site.n_cdus} CDUs and {site.n_branches} branches."
    yield f"Reads: {some(sorted(site.sensors), 20)}."
    yield f"Writes: {some(sorted(site.actuators)) or 'nothing'}."
    yield await _plant(settings)

    names = [controller or settings.controller]
    if settings.explain.background and "llm" not in names:
        names.append("llm")
    # Any other table is tried too, so that its mistakes do not wait for a swap on a running plant.
    if others := sorted(settings.controllers.keys() - {BASELINE, *names}):
        usable = {r["name"]: not r["lacks"] for r in await list_controllers(settings)}
        for name in others:
            if name not in usable:
                yield f"Note: no controller uses [controllers.{name}].{did_you_mean(name, usable)}"
            elif usable[name]:
                await check_controller(name, settings, thorough=False)
    for name in names:
        if name == BASELINE:
            yield "Controller: baseline."
            continue
        hello, lines = await check_controller(name, settings, thorough=True)
        yield (
            f"Controller: {name}, asked every {hello.period_s:g} s, with a deadline of "
            f"{hello.deadline_s:g} s and a maximum age of {hello.max_age_s:g} s."
        )
        for line in lines:
            yield f"  {line}"
        if hello.advisor and hello.advisor not in names:
            names.append(hello.advisor)
    if settings.llm.model_fields_set and "llm" not in names:
        # Nothing in this run needs the server, so its absence is no failure.
        try:
            for line in (await check_controller("llm", settings, thorough=True))[1]:
                yield f"LLM: {line}"
        except ColdloopError as error:
            yield f"Note: {error}"


async def _plant(settings: Settings) -> str:
    plant = open_plant(settings, Link.without_loop())
    if settings.plant.kind == "mqtt":
        return (
            f"Plant: MQTT, in {settings.plant.mode} mode. The broker was not contacted; "
            "`coldloop points` does that."
        )
    try:
        await plant.start()
        reading = sense(await plant.read(0.0))
    finally:
        await plant.close()
    if np.isnan(reading.branch_temperature_k).all():
        raise InputError("plant.read.branch_temperature gives nothing plausible. Check its unit.")
    peak_c = np.nanmax(reading.branch_temperature_k) - ZERO_C_K
    notes = "".join(f" {alarm.text}" for alarm in sensor_alarm(settings.layout, reading))
    return f"Plant: it starts, with its hottest branch at {peak_c:.1f} °C.{notes}"
