"""Moves samples from the devices, and writes to them. All else is `LivePlant`'s."""

import asyncio
import logging
from functools import partial

import numpy as np

from coldloop import Alarm, AlarmCode
from coldloop.plant import Contact, Custody, Input, Link, LivePlant, Settings, TickRecord
from coldloop_plugins.modbus.device import Device
from coldloop_plugins.modbus.pointmap import RegisterMap
from coldloop_plugins.modbus.settings import ModbusTable

_CLOSE_S = 3.0


class ModbusPlant(LivePlant):
    def __init__(self, table: ModbusTable, settings: Settings, link: Link) -> None:
        super().__init__(table.point_map(settings), link)
        logging.getLogger("pymodbus").disabled = True  # The alarms say it, and only once.
        logging.getLogger("pymodbus.logging").disabled = True
        self._poll_s = table.poll_s or settings.loop.period_s / 2
        self._devices = {name: Device(device) for name, device in table.devices.items()}
        #: The CDUs that each device is written for, and those that cannot do without it.
        self._serves = {d: np.zeros(self.site.n_cdus, bool) for d in self._devices.values()}
        self._needed = {d: np.zeros(self.site.n_cdus, bool) for d in self._devices.values()}
        self._held: set[Device] = set()
        self._tasks: list[asyncio.Task[None]] = []
        self._map = RegisterMap(table, self.points)
        for source, place, name, register in self._map.sources:
            receiver = partial(self._put, source, source.first + place)
            self._devices[name].receivers[register].append(receiver)
            if source.name == "branch_temperature":
                self._needed[self._devices[name]][source.places.cdu[place]] = True
        for (output, place), (name, _) in self._map.targets.items():
            device, whole = self._devices[name], output.name == "tower"
            self._serves[device][slice(None) if whole else output.places.cdu[place]] = True
            self._needed[device][[] if whole else output.places.cdu[place]] = True

    def _put(self, source: Input, slot: int, raw: float, fault: str) -> None:
        is_flag = source.quantity.unit is None and not fault
        value = float(raw != 0) if is_flag else source.to_own(raw)
        self.samples.put(slot, value, self.clock.now(), fault)

    async def start(self) -> None:
        self.connected()
        devices = self._devices.values()
        self._tasks = [asyncio.create_task(device.run(self._poll_s)) for device in devices]
        await asyncio.wait([asyncio.create_task(d.tried.wait()) for d in devices], timeout=_CLOSE_S)

    def contact(self, now_s: float) -> Contact:
        alarms, lost = [], np.zeros(self.site.n_cdus, bool)
        for name, device in self._devices.items():
            cdus = tuple(np.flatnonzero(self._needed[device]).tolist())
            if device.trouble:
                lost |= self._needed[device]
                where = f"{device.table.host}:{device.table.port}, id {device.table.id}"
                text = f"Device {name} ({where}) {device.trouble}."
                alarms.append(Alarm(AlarmCode.DEVICE, text, cdus))
            elif refused := next(iter(device.refused.items()), None):
                text = f"A write to {name}/{refused[0]} {refused[1]}."
                alarms.append(Alarm(AlarmCode.NOT_HONOURED, text, cdus))
        if all(device.trouble for device in self._devices.values()):
            return Contact(custody=Custody.CUT_OFF, why="no device answers", alarms=tuple(alarms))
        return Contact(unreachable=lost if lost.any() else None, alarms=tuple(alarms))

    def send(self, record: TickRecord) -> None:
        super().send(record)
        self._queue()

    def _queue(self) -> None:
        """What a device has yet to take is dropped once it is no longer ours to write."""
        cdus, releases = self.releases()
        self.released(cdus)
        writes = self.writes()
        for output, place, value in (*releases, *(writes or ())):
            name, register = self._map.targets[output, place]
            device = self._devices[name]
            device.pending.pop(register, None)
            if (raw := output.point.release if value is None else value) is not None:
                device.pending[register] = raw
        for name, device in self._devices.items():
            ours = writes is not None and bool((self._serves[device] & self.taken).any())
            if ours or device in self._held:
                for sign, value in (("remote", ours), ("watchdog", self.count if ours else None)):
                    if at := self._map.signs.get((name, sign)):
                        device.pending.pop(at, None)  # So that it goes after the setpoints.
                        device.pending |= {} if value is None else {at: float(value)}
                (self._held.add if ours else self._held.discard)(device)
            if device.pending:
                device.woken.set()

    async def close(self) -> None:
        self.let_go("Coldloop is stopping")
        self._queue()
        until_s = self.clock.now() + _CLOSE_S
        while self._tasks and self.clock.now() < until_s:
            if not any(device.pending and not device.trouble for device in self._devices.values()):
                break
            await asyncio.sleep(0.02)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSE_S)
