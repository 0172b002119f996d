"""The devices of a config, served on loopback from the site's model."""

import contextlib
import math
import socket
import struct
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from coldloop.plant import Bms
from coldloop_plugins.modbus.pointmap import RegisterMap
from coldloop_plugins.modbus.settings import ModbusTable

_HOST = "127.0.0.1"
#: By function code.
_TABLES = {
    1: "coil",
    2: "discrete",
    3: "holding",
    4: "input",
    5: "coil",
    6: "holding",
    16: "holding",
}


@contextlib.asynccontextmanager
async def serve(table: ModbusTable, bms: Bms) -> AsyncIterator[list[str]]:
    """Each device has a port of its own: the config's, if that is a free one on this machine."""
    registers, overrides = RegisterMap(table, bms.points), []
    async with contextlib.AsyncExitStack() as stack:
        for name, device in table.devices.items():
            port = _free_port(device.port if device.host == _HOST else 0)
            if (device.host, device.port) != (_HOST, port):
                key = f"plant.devices.{name}"
                overrides += [f"{key}.host={_HOST}", f"{key}.port={port}"]
            used = [r for *_, at, r in registers.sources if at == name]
            used += [r for at, r in registers.targets.values() if at == name]
            used += [r for (at, _), r in registers.signs.items() if at == name]
            size = max((each.end for each in used), default=1)
            bits = [[SimData(0, values=[False] * size, datatype=DataType.BITS)] for _ in range(2)]
            words = [[SimData(0, size, 0, DataType.REGISTERS)] for _ in range(2)]
            action = partial(_answer, registers, bms, name)
            simulated = SimDevice(device.id, (bits[0], bits[1], words[0], words[1]), action=action)
            server = ModbusTcpServer(simulated, address=(_HOST, port))
            await server.serve_forever(background=True)
            stack.push_async_callback(server.shutdown)
        yield overrides


def _free_port(wanted: int) -> int:
    with contextlib.suppress(OSError), socket.create_server((_HOST, wanted)) as probe:
        return int(probe.getsockname()[1])
    with socket.create_server((_HOST, 0)) as probe:
        return int(probe.getsockname()[1])


async def _answer(
    registers: RegisterMap,
    bms: Bms,
    name: str,
    function: int,
    _start: int,
    address: int,
    _count: int,
    words: list[int],
    written: Any,
) -> None:
    table = _TABLES.get(function, "")
    if written:
        return _obey(registers, bms, name, (table, address), written)
    for source, place, at, register in registers.sources:
        if at == name and register.table == table:
            value = float(bms.values(source)[place])
            if register.is_bits or register.bit >= 0:
                word, bit = register.address, register.bit
                word, bit = divmod(word, 16) if register.is_bits else (word, bit)
                words[word] = words[word] & ~(1 << bit) | bool(value) << bit
                continue
            with contextlib.suppress(struct.error, OverflowError, ValueError):
                words[register.address : register.end] = register.encode(source.to_plant(value))
    return None


def _obey(registers: RegisterMap, bms: Bms, name: str, where: tuple[str, int], words: Any) -> None:
    now_s, watchdog = time.monotonic(), registers.signs.get((name, "watchdog"))
    if watchdog is None or (watchdog.table, watchdog.address) == where:
        bms.feed(now_s if watchdog else math.inf)
    remote = registers.signs.get((name, "remote"))
    given_back = remote and (remote.table, remote.address) == where and not words[0]
    for (output, place), (at, register) in registers.targets.items():
        whole = (register.table, register.address) == where and register.end - where[1] == len(
            words
        )
        if at == name and (given_back or whole):
            raw = math.nan if given_back else register.decode(words)
            value = math.nan if raw == output.point.release else output.to_own(raw)
            bms.write(output.name, place, value, now_s)
