"""Sparkplug B's topics, and as much of its protobuf schema as a host needs."""

from enum import IntEnum, StrEnum
from typing import Any

from google.protobuf import (  # type: ignore[import-untyped]
    descriptor_pb2,
    descriptor_pool,
    message_factory,
)
from google.protobuf.message import DecodeError as DecodeError  # type: ignore[import-untyped]

NAMESPACE = "spBv1.0"
REBIRTH = "Node Control/Rebirth"
#: A sequence number goes round at this.
SEQUENCE = 256


class Kind(StrEnum):
    """A message's type, after its N for a node or its D for a device."""

    BIRTH = "BIRTH"
    DEATH = "DEATH"
    DATA = "DATA"
    COMMAND = "CMD"


class Type(IntEnum):
    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64 = range(1, 9)
    FLOAT, DOUBLE, BOOLEAN, STRING = range(9, 13)
    TEXT = 14


_BITS = {Type.INT8: 8, Type.INT16: 16, Type.INT32: 32, Type.INT64: 64}
_WHOLE = {*_BITS, Type.UINT8, Type.UINT16, Type.UINT32, Type.UINT64}
_VALUES = "int_value:uint32 long_value:uint64 float_value:float double_value:double"
_VALUES += " boolean_value:bool string_value:string"
#: Each message's runs of fields, by their first number. A * marks one that repeats.
_SCHEMA = {
    "Payload": {1: "timestamp:uint64 metrics:*Metric seq:uint64"},
    "Metric": {
        1: "name:string alias:uint64 timestamp:uint64 datatype:uint32 is_historical:bool",
        7: "is_null:bool",
        9: f"properties:Properties {_VALUES}",
        18: "template_value:Template",
    },
    "Template": {2: "metrics:*Metric", 5: "is_definition:bool"},
    "Properties": {1: "keys:*string values:*Property"},
    "Property": {1: f"datatype:uint32 is_null:bool {_VALUES}"},
}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for title, runs in _SCHEMA.items():
        message = file.message_type.add(name=title)
        for first, run in runs.items():
            for number, entry in enumerate(run.split(), first):
                name, kind = entry.split(":")
                field = message.field.add(name=name, number=number)
                field.label = field.LABEL_REPEATED if "*" in kind else field.LABEL_OPTIONAL
                if (kind := kind.lstrip("*")) in _SCHEMA:
                    field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
                else:
                    field.type = getattr(field, f"TYPE_{kind.upper()}")
                if name.endswith("_value"):
                    field.oneof_index = 0
                    message.oneof_decl or message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def split(address: str) -> tuple[str, str, str]:
    """The node as GROUP/NODE, the device or "", and the metric."""
    group, node, device, metric = address.split("/", 3)
    return f"{group}/{node}", device, metric


def topic(node: str, device: str, kind: Kind) -> str:
    group, name = node.split("/")
    path = f"{NAMESPACE}/{group}/{'D' if device else 'N'}{kind}/{name}"
    return f"{path}/{device}" if device else path


def read_topic(text: str) -> tuple[str, str, Kind] | None:
    namespace, group, kind, node, device, *rest = [*text.split("/"), "", "", "", ""]
    if namespace != NAMESPACE or not node or any(rest) or kind[:1] != ("D" if device else "N"):
        return None
    return (f"{group}/{node}", device, Kind(kind[1:])) if kind[1:] in list(Kind) else None


def value_of(metric: Any, datatype: int) -> float | bool | str | None:
    """Of a metric or a property. A signed number travels as an unsigned one."""
    if metric.is_null or (which := metric.WhichOneof("value")) in (None, "template_value"):
        return None
    value = getattr(metric, which)
    if type(value) is int and (bits := _BITS.get(datatype)):  # type: ignore[call-overload]
        value = (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    return float(value) if type(value) is int else value if type(value) is not bytes else None


def set_value(metric: Any, datatype: int, value: float | str | None) -> None:
    metric.datatype = datatype
    if value is None:
        metric.is_null = True
    elif datatype in (Type.STRING, Type.TEXT):
        metric.string_value = str(value)
    elif datatype == Type.BOOLEAN:
        metric.boolean_value = bool(value)
    elif datatype in (Type.INT64, Type.UINT64):
        metric.long_value = round(float(value)) % 2**64
    elif datatype in _WHOLE:
        metric.int_value = round(float(value)) % 2**32
    else:
        setattr(metric, "float_value" if datatype == Type.FLOAT else "double_value", float(value))


def holds(datatype: int, low: float, high: float) -> bool:
    """Whether a metric of that type can be written every number in the range."""
    if datatype not in _WHOLE:
        return datatype in (Type.FLOAT, Type.DOUBLE, Type.STRING, Type.TEXT)
    bits = 8 << (datatype - 1) % 4
    lowest = -(2 ** (bits - 1)) if datatype in _BITS else 0
    return bool(lowest <= low and high < lowest + 2**bits)
