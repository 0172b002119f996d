"""Where a value is in a device, and how it is laid out there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pymodbus.client import AsyncModbusTcpClient as Client

from coldloop import InputError
from coldloop_plugins.modbus.settings import Type, WordOrder

#: The first digit of a number as manuals give it, such as 40001.
_TABLES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
_ADDRESS = re.compile(
    r"(?:(coil|discrete|input|holding)/(\d{1,5})|([0134])(\d{4,5}))(?:\.(\d|1[0-5]))?", re.I
)
_MOST_IN_A_READ = 120


@dataclass(frozen=True, order=True)
class Register:
    table: str
    #: As on the wire, from 0.
    address: int
    type: Type = "uint16"
    word_order: WordOrder = "big"
    #: One bit of a register, from 0, or -1 for all of it.
    bit: int = -1

    @property
    def is_bits(self) -> bool:
        return self.table in ("coil", "discrete")

    @property
    def end(self) -> int:
        single = self.is_bits or self.bit >= 0
        return self.address + (1 if single else int(Client.DATATYPE[self.type.upper()].value[1]))

    def decode(self, words: list[int]) -> float:
        if self.is_bits or self.bit >= 0:
            return float(words[0] >> max(self.bit, 0) & 1)
        kind = Client.DATATYPE[self.type.upper()]
        value = Client.convert_from_registers(words, kind, self.word_order)
        assert isinstance(value, int | float)
        return float(value)

    def encode(self, value: float) -> list[int]:
        """Raises struct.error or OverflowError where it does not fit."""
        value = round(value) if "int" in self.type else value
        kind = Client.DATATYPE[self.type.upper()]
        return Client.convert_to_registers(value, kind, self.word_order)

    def __str__(self) -> str:
        return f"{self.table}/{self.address}"


def parse(text: str, key: str, type: Type = "uint16", word_order: WordOrder = "big") -> Register:
    """`holding/0` and `40001` are the same register, and `.3` after either is its bit 3."""
    if match := _ADDRESS.fullmatch(text.strip()):
        table, address, digit, number, bit = match.groups()
        table = table.lower() if table else _TABLES[digit]
        first = int(address) if address else int(number) - 1
        found = Register(table, first, type, word_order, int(bit or -1))
        if 0 <= found.address < found.end <= 65_536 and not (bit and found.is_bits):
            return found
    raise InputError(
        f"{key} has {text[:40]!r}, which is no register. Write holding/N, input/N, coil/N or "
        "discrete/N, with N from 0; or a manual's number, such as 40001."
    )


def runs(registers: Iterable[Register]) -> list[list[Register]]:
    """Neighbours are read together. A gap is never read, since many devices refuse that."""
    found: list[list[Register]] = []
    for each in sorted(set(registers)):
        run = found[-1] if found and found[-1][0].table == each.table else []
        touches = bool(run) and each.address <= max(other.end for other in run)
        if touches and each.end - run[0].address <= _MOST_IN_A_READ:
            run.append(each)
        else:
            found.append([each])
    return found
