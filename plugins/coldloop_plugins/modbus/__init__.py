"""The `modbus` plant: CDUs and meters on Modbus TCP, with no broker between."""

import coldloop
from coldloop.plant import PlantTable
from coldloop_plugins.modbus.settings import ModbusTable


@coldloop.hookimpl
def coldloop_plants() -> dict[str, type[PlantTable]]:
    return {"modbus": ModbusTable}
