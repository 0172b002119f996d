"""The example's config, against pymodbus's own servers."""

import asyncio
import contextlib
import json
import socket
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from coldloop import AlarmCode, InputError, Proposal
from coldloop.clock import RealClock
from coldloop.config.load import load
from coldloop.control.proposals import validate
from coldloop.control.record import Offer
from coldloop.control.step import observe, state_after, step
from coldloop.plant import Custody, Link
from coldloop_plugins.modbus.device import Device
from coldloop_plugins.modbus.registers import Register, parse, runs
from coldloop_plugins.modbus.settings import DeviceTable
from tests.support import COLDLOOP, ROOT, coldloop, free_port

CONFIG = ROOT / "examples/modbus.toml"
COIL, HOLDING, INPUT = 1, 3, 4
CONTROL = ["plant.mode=control", "plant.write.supply.min_interval_s=0"]
CDU = [385, 300, *divmod(400_000, 65_536), 0]


def device(unit, inputs):
    bits = [[SimData(0, values=[False] * 16, datatype=DataType.BITS)] for _ in range(2)]
    words = [[SimData(0, values=v, datatype=DataType.REGISTERS)] for v in ([300, 180, 0], inputs)]
    return SimDevice(unit, (*bits, *words))


class Hall:
    def __init__(self, *sets):
        self.ports = {name: free_port() for name in ("A", "B", "roof")}
        self.sets = [f"plant.devices.{name}.port={port}" for name, port in self.ports.items()]
        self.settings = load(CONFIG, [*self.sets, "loop.period_s=0.1", *sets])
        self.servers, self.state, self.ticks = {}, None, 0
        link = replace(Link.without_loop(), clock=RealClock())
        self.plant = self.settings.plant.open(self.settings, link)

    async def serve(self, name):
        high, low = struct.unpack(">HH", struct.pack(">f", 68.0))
        simulated = device(7, [low, high]) if name == "roof" else device(1, CDU)
        self.servers[name] = ModbusTcpServer(simulated, address=("127.0.0.1", self.ports[name]))
        await self.servers[name].serve_forever(background=True)

    async def get(self, name, table, address):
        return (await self.servers[name].async_getValues(1, table, address, 1))[0]

    async def until(self, condition):
        async with asyncio.timeout(60):
            while True:
                self.ticks += 1
                reading, time_s = await self.plant.read(0.0), self.ticks / 10
                sensed = observe(reading, self.state, self.settings.rules, self.ticks, time_s)
                proposal = validate(Proposal(supply_k=302.95, dp_kpa=180), self.settings.layout)
                record = step(sensed, Offer(controller="test", proposal=proposal), time=time_s)
                self.state = state_after(record)
                self.plant.send(record)
                await asyncio.sleep(0.02)
                met = condition(record)
                if await met if asyncio.iscoroutine(met) else met:
                    return record


def in_hall(*sets, absent=()):
    """Runs an async test against the example's devices."""

    def decorate(test):
        async def run():
            hall = Hall(*sets)
            async with contextlib.AsyncExitStack() as stack:
                for name in hall.ports.keys() - absent:
                    await hall.serve(name)
                stack.push_async_callback(lambda: shut(hall))
                await hall.plant.start()
                await test(hall)

        return lambda: asyncio.run(run())

    async def shut(hall):
        await hall.plant.close()
        await asyncio.gather(*(server.shutdown() for server in hall.servers.values()))

    return decorate


def alarm(record, code):
    return next((each for each in record.alarms if each.code is code), None)


@in_hall()
async def test_types_scales_and_word_orders_are_read_and_shadow_mode_writes_nothing(hall):
    record = await hall.until(lambda record: record.tick > 10 and not record.alarms)
    reading = record.reading
    assert reading.branch_temperature_k == pytest.approx([311.65] * 2)
    assert reading.branch_power_w.tolist() == [400_000] * 2
    assert reading.dry_bulb_k == pytest.approx(293.15)
    assert record.in_force.dp_kpa.tolist() == [180, 180]
    assert record.custody() is Custody.SHADOW
    assert [await hall.get("A", HOLDING, at) for at in range(3)] == [300, 180, 0]
    await asyncio.to_thread(coldloop, "check", CONFIG, *(f"--set={each}" for each in hall.sets))


@in_hall(*CONTROL)
async def test_it_writes_feeds_the_watchdog_and_gives_the_devices_back(hall):
    async def written(record):
        return await hall.get("A", HOLDING, 0) < 300 and await hall.get("B", HOLDING, 2) > 5

    await hall.until(written)
    assert await hall.get("A", COIL, 0)
    await hall.plant.close()
    assert not await hall.get("A", COIL, 0)


@in_hall(*CONTROL, "plant.write.supply.release=0")
async def test_a_leak_bit_hands_back_its_own_cdu(hall):
    await hall.until(lambda record: record.sent.all())
    await hall.until(lambda record: hall.get("B", COIL, 0))
    await hall.servers["B"].async_setValues(1, INPUT, 4, [0b1000])

    async def released(record):
        return not await hall.get("B", COIL, 0)

    record = await hall.until(released)
    assert (record.custody(1), record.sent[0]) == (Custody.LEAK, True)
    assert await hall.get("B", HOLDING, 0) == 0


@in_hall(*CONTROL, "plant.devices.B.timeout_s=30", absent={"B"})
async def test_a_frozen_device_stalls_neither_the_tick_nor_the_others(hall):
    with socket.create_server(("127.0.0.1", hall.ports["B"])):

        async def fed(record):
            return await hall.get("A", HOLDING, 2) > 20

        record = await hall.until(fed)
    assert record.sent.tolist() == [True, False]
    assert alarm(record, AlarmCode.DEVICE).cdus == (1,)


@in_hall(*CONTROL)
async def test_a_device_that_comes_back_is_taken_again(hall):
    await hall.until(lambda record: record.sent.all())
    await hall.servers["B"].shutdown()
    record = await hall.until(lambda record: not record.sent[1])
    assert "Device B" in alarm(record, AlarmCode.DEVICE).text
    await hall.serve("B")
    await hall.until(lambda record: record.sent.all())


@in_hall()
async def test_a_device_stops_at_whatever_moment_it_is_told_to(hall):
    for turns in range(60):
        polled = Device(DeviceTable(host="127.0.0.1", port=hall.ports["A"]))
        polled.receivers[Register("input", 0)].append(lambda value, fault: None)
        task = asyncio.create_task(polled.run(0.001))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.done(), turns


@in_hall("plant.read.flow={at='{cdu}/input/5'}")
async def test_one_wrong_address_is_named_and_spoils_no_neighbour(hall):
    record = await hall.until(lambda record: alarm(record, AlarmCode.BAD_VALUE))
    assert "A/input/5" in alarm(record, AlarmCode.BAD_VALUE).text
    assert "illegal address" in alarm(record, AlarmCode.BAD_VALUE).text
    await hall.until(lambda record: record.reading.branch_power_w.sum() == 800_000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("read.dry_bulb.at=cellar/input/0", "no [plant.devices.cellar]"),
        ("read.dry_bulb.at=roof/20001", "is no register"),
        ("read.dry_bulb.at=roof/input/65535", "is no register"),
        ("write.dp.at='{cdu}/input/1'", "cannot be written"),
        ("read.heartbeat=A/input/0", "needs none"),
        ("write.supply.scale=0.001", "does not fit int16"),
    ],
)
def test_a_wrong_map_is_refused_before_connecting(change, message):
    with pytest.raises(InputError) as caught:
        Hall(f"plant.{change}")
    assert message in str(caught.value)


def test_a_manuals_numbers_count_from_one():
    assert parse("40001", "") == parse("400001", "") == parse("Holding/0", "")


@given(st.lists(st.tuples(st.integers(0, 400), st.sampled_from(["int16", "float32", "int64"]))))
def test_reads_cover_every_register_and_no_gap(places):
    registers = {Register("input", *place) for place in places}
    blocks = runs(registers)
    assert sorted(each for block in blocks for each in block) == sorted(registers)
    for block in blocks:
        covered = {at for each in block for at in range(each.address, each.end)}
        assert len(covered) == max(covered) - min(covered) + 1 <= 125


def test_it_uses_only_the_public_api():
    folder = Path(ROOT, "plugins/coldloop_plugins/modbus")
    lines = [line for path in folder.glob("*.py") for line in path.read_text().splitlines()]
    used = {line.split()[1] for line in lines if line.startswith(("from coldloop", "import coldl"))}
    assert {name for name in used if ".modbus" not in name} == {"coldloop", "coldloop.plant"}


def test_the_example_is_simulated_on_loopback_whatever_its_hosts_and_points_lists_it():
    sets = [f"--set=plant.devices.{name}.port={free_port()}" for name in ("A", "B", "roof")]
    quick = ["plant.mode=control", "loop.period_s=0.1", 'web.listen=""']
    quick += ["plant.devices.B.host=127.0.0.2"]
    command = [*COLDLOOP, "simulate", CONFIG, "--daemon", "--duration=2m", *sets]
    with subprocess.Popen(
        [*command, *(f"--set={each}" for each in quick)], stderr=subprocess.PIPE, text=True
    ) as running:
        try:
            moved = next(line for line in running.stderr if "To reach it" in line).split()[4:]
            assert "--set=plant.devices.B.host=127.0.0.1" in moved
            assert any("The BMS follows Coldloop" in line for line in running.stderr)
            rows = json.loads(coldloop("points", CONFIG, "--json", *sets, *moved).stdout)
        finally:
            running.terminate()
        assert "Traceback" not in running.stderr.read()
    assert [row["quality"] for row in rows] == ["good"] * 13
    assert {row["value"] for row in rows if row["point"] == "leak"} == {0}
