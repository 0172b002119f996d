"""One device, on a connection and a task of its own, so that no other waits for it."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import Callable
from typing import cast

from pymodbus.client import AsyncModbusTcpClient
from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusException
from pymodbus.pdu import ModbusPDU

from coldloop_plugins.modbus.registers import Register, runs
from coldloop_plugins.modbus.settings import DeviceTable

#: Takes a raw value; or NaN, and what is wrong.
Receiver = Callable[[float, str], None]
_NOT_THERE = (ExcCodes.GATEWAY_PATH_UNAVIABLE, ExcCodes.GATEWAY_NO_RESPONSE)
_ONE_FUNCTION_MISSING = ExcCodes.ILLEGAL_FUNCTION


class Device:
    def __init__(self, table: DeviceTable) -> None:
        self.table = table
        self.receivers: defaultdict[Register, list[Receiver]] = defaultdict(list)
        #: What is still to be written, in order. A newer value replaces an older one.
        self.pending: dict[Register, float] = {}
        self.refused: dict[Register, str] = {}
        #: Why it does not answer, or "". One lost request is forgiven.
        self.trouble = "has not answered yet"
        self.woken, self.tried = asyncio.Event(), asyncio.Event()

    async def run(self, poll_s: float) -> None:
        table, blocks, failures = self.table, runs(self.receivers), 0
        client = AsyncModbusTcpClient(
            table.host, port=table.port, timeout=table.timeout_s, retries=0, reconnect_delay=0
        )
        task = cast("asyncio.Task[None]", asyncio.current_task())
        with contextlib.closing(client):
            # pymodbus loses a cancellation that comes with a reply, and makes others an error.
            while not task.cancelling():
                self.woken.clear()
                try:
                    if not (client.connected or await client.connect()):
                        raise ConnectionError("refuses the connection, or cannot be reached")
                    await self.flush(client)
                    blocks = [part for block in blocks for part in await self._read(client, block)]
                    self.trouble, failures = "", 0
                except (ModbusException, OSError, IndexError) as error:
                    if task.cancelling():
                        return
                    client.close()
                    failures += 1
                    if failures > 1 or self.trouble:
                        own = type(error) is ConnectionError
                        self.trouble = str(error) if own else "does not answer"
                self.tried.set()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(0 if task.cancelling() else poll_s):
                        await self.woken.wait()

    async def flush(self, client: AsyncModbusTcpClient) -> None:
        unit = self.table.id
        while self.pending:
            register, value = next(iter(self.pending.items()))
            at, words = register.address, register.encode(value)
            if register.is_bits:
                reply = await client.write_coil(at, bool(words[0] % 2), device_id=unit)
            else:
                reply = await client.write_registers(at, words, device_id=unit)
                if len(words) == 1 and reply.exception_code == _ONE_FUNCTION_MISSING:
                    reply = await client.write_register(at, words[0], device_id=unit)
            self.refused.pop(register, None)
            if refusal := _refusal(reply):
                self.refused[register] = refusal
            if self.pending.get(register) == value:
                del self.pending[register]

    async def _read(
        self, client: AsyncModbusTcpClient, block: list[Register]
    ) -> list[list[Register]]:
        """Returns how to read them next time: one wrong address must not spoil its neighbours."""
        first = block[0]
        read = {
            "coil": client.read_coils,
            "discrete": client.read_discrete_inputs,
            "input": client.read_input_registers,
            "holding": client.read_holding_registers,
        }[first.table]
        count = max(each.end for each in block) - first.address
        reply = await read(first.address, count=count, device_id=self.table.id)
        refusal = _refusal(reply)
        if refusal and len(block) > 1:
            return [[each] for each in block]
        words: list[int] = [*reply.bits] if first.is_bits else [*reply.registers]
        if not refusal and len(words) < count:
            refusal = "has a reply that is too short"
        for each in block:
            own = words[each.address - first.address : each.end - first.address]
            value = math.nan if refusal else each.decode(own)
            for receive in self.receivers[each]:
                receive(value, refusal or ("" if math.isfinite(value) else "is not a number"))
        return [block]


def _refusal(reply: ModbusPDU) -> str:
    if not reply.isError():
        return ""
    if reply.exception_code in _NOT_THERE:
        raise ConnectionError("does not answer its gateway")
    names = {code.value: code.name.lower().replace("_", " ") for code in ExcCodes}
    return f"is refused by the device: {names.get(reply.exception_code, reply.exception_code)}"
