"""Format 2 of a tick's row. It names what it holds, so a new field or sensor needs no new format.

A record is flattened to paths, such as `reading.wet_bulb_k`. Readings and setpoints go in one
vector, coded by `Series`, and of the other fields a row holds those that changed. A block's rows
are pieces of one zstd stream, each behind its checksum.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
import zstandard
from numpy.typing import ArrayLike

from coldloop.control.record import Intervention, Offer, Rules, Shadow, State, TickRecord
from coldloop.journal.packing import build, pack, unpack
from coldloop.journal.series import Series
from coldloop.points import ACTUATORS, SENSORS
from coldloop.signals import Command, Proposal, Reading, Setpoints
from coldloop.site import Floats

#: What is flattened, by the name that stands at its own path.
_NESTED: dict[Any, str] = {
    Reading: "reading",
    Offer: "offer",
    Proposal: "proposal",
    Shadow: "shadow",
    Setpoints: "setpoints",
    Command: "command",
}
_CLASSES = {name: kind for kind, name in _NESTED.items()}
_APART = {"rules", "tick", "before", "interventions", "shadows"}
#: The units in one, by field: a value with no more decimals than these is stored as an integer.
_SCALES = {point.field: 10.0**point.quantity.decimals for point in SENSORS.values()}
_SCALES |= {point.field: 1e6 for point in ACTUATORS.values()}
_OPTIONAL = {
    f.name for f in fields(Reading) if (f.default, f.default_factory) != (MISSING, MISSING)
}
_ROW = msgspec.msgpack.Decoder(tuple[dict[str, msgspec.Raw], bytes])
_NEVER = object()

#: Each part of the vector: its path, its shape and its scale.
Layout = list[tuple[str, tuple[int, ...], float]]


@cache
def _members(kind: Any, prefix: str) -> list[tuple[str, str, Any]]:
    """The name, the path and the type of each field."""
    hints, members = get_type_hints(kind), []
    for name in (each.name for each in fields(kind) if prefix or each.name not in _APART):
        hint = Any if hints[name] == ArrayLike | None else hints[name]
        if get_origin(hint) is Sequence:
            hint = tuple[get_args(hint)[0], ...]  # type: ignore[misc]
        members.append((name, prefix + name, hint))
    return members


def _series(layout: Layout) -> Series:
    sizes = [math.prod(shape) for _, shape, _ in layout]
    return Series(np.repeat([scale for *_, scale in layout], sizes))


class Encoder:
    """Codes one block: consecutive ticks of one run, under the same rules."""

    def __init__(self, rules: Rules) -> None:
        named = rules.site.sensors
        self._unmapped = {p.field for name, p in SENSORS.items() if name not in named} & _OPTIONAL
        self._stream = zstandard.ZstdCompressor(level=1).compressobj()
        self._series = _series([])
        self._layout: Layout = []
        self._arrays: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        self._packed: dict[str, bytes] = {}

    def encode(self, record: TickRecord) -> bytes:
        values: dict[str, Any] = {"shadows": len(record.shadows)}
        arrays: dict[str, Any] = {}
        self._flatten(record, "", values, arrays)
        for number, shadow in enumerate(record.shadows):
            self._flatten(shadow, f"shadows.{number}.", values, arrays)
        values["interventions"] = [_thinned(each, record) for each in record.interventions]
        if not self._values:
            values["before"] = record.before

        # A part that is absent keeps its place and its values, so the others' deltas stay small.
        self._arrays |= arrays
        vector = np.concatenate(list(self._arrays.values()), axis=None, dtype=float)
        if vector.size != self._series.size:
            self._layout = [
                (path, np.shape(part), _SCALES[path.rpartition(".")[2]])
                for path, part in self._arrays.items()
            ]
            self._series = _series(self._layout)
        values["layout"] = self._layout
        values["absent"] = [path for path in self._arrays if path not in arrays]

        changed = {}
        for path, value in values.items():
            if value is not self._values.get(path, _NEVER):
                packed = pack(value)
                if packed != self._packed.get(path):
                    self._packed[path], changed[path] = packed, msgspec.Raw(packed)
        self._values |= values
        data = self._stream.compress(pack((changed, self._series.encode(vector))))
        data += self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        return zlib.crc32(data).to_bytes(4) + data

    def _flatten(
        self, whole: Any, prefix: str, values: dict[str, Any], arrays: dict[str, Any]
    ) -> None:
        own: Any = type(whole)
        for name, path, _ in _members(own, prefix):
            value = getattr(whole, name)
            if kind := _NESTED.get(type(value)):
                values[path] = kind
                self._flatten(value, f"{path}.", values, arrays)
            elif name not in _SCALES or value is None:
                values[path] = value
            elif name not in self._unmapped or not _is_unknown(value):
                arrays[path] = value


def _is_unknown(value: Floats | float) -> bool:
    return math.isnan(value if isinstance(value, float) else np.fmax.reduce(value, axis=None))


def _thinned(intervention: Intervention, record: TickRecord) -> dict[str, Any]:
    """What was applied is usually the command's, and what was asked the proposal's."""
    where, name = intervention.where, ACTUATORS[intervention.actuator].field
    stored = {each.name: getattr(intervention, each.name) for each in fields(intervention)}
    mask = np.zeros(getattr(record.command, name).size, bool)
    mask[where] = True
    stored["where"] = np.packbits(mask).tobytes()
    for side, holder in (("asked", record.offer.proposal), ("applied", record.command)):
        whole = getattr(holder, name, None)
        if whole is not None and np.array_equal(np.ravel(whole)[where], stored[side]):
            del stored[side]
    return stored


class Decoder:
    """Reads one block's rows, in order. Only the first record has the state `before` it."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._stream = zstandard.ZstdDecompressor().decompressobj()
        self._series = _series([])
        self._parts: dict[str, tuple[slice, tuple[int, ...]]] = {}
        self._vector: Floats = np.empty(0)
        self._packed: dict[str, msgspec.Raw] = {}
        self._built: dict[str, Any] = {}

    def skip(self, data: bytes) -> None:
        if zlib.crc32(data[4:]).to_bytes(4) != data[:4]:
            raise ValueError("its checksum is wrong")
        changed, coded = _ROW.decode(self._stream.decompress(data[4:]))
        self._packed.pop("before", None)
        self._packed |= changed
        for path in changed:
            self._built.pop(path, None)
        if "layout" in changed:
            layout, self._parts, end = self._value("layout", Layout), {}, 0
            self._series = _series(layout)
            for path, shape, _ in layout:
                self._parts[path] = slice(end, end := end + math.prod(shape)), shape
        self._vector = self._series.decode(coded)

    def decode(self, tick: int, data: bytes) -> TickRecord:
        self.skip(data)
        shadows = range(self._value("shadows", int))
        values = self._fields(TickRecord, "")
        offer, command = values["offer"], values["command"]
        stored = self._value("interventions", Any)
        return TickRecord(
            rules=self._rules,
            tick=tick,
            before=self._before(),
            interventions=tuple(_intervention(each, offer, command) for each in stored),
            shadows=tuple(Shadow(**self._fields(Shadow, f"shadows.{n}.")) for n in shadows),
            **values,
        )

    def _before(self) -> State | None:
        try:
            return build(State | None, unpack(self._packed["before"]))
        except (KeyError, ValueError):  # Another release's state is of no use to this one's step.
            return None

    def _fields(self, kind: Any, prefix: str) -> dict[str, Any]:
        values, absent = {}, self._value("absent", frozenset[str])
        for name, path, hint in _members(kind, prefix):
            if path in self._parts and path not in absent:
                place, shape = self._parts[path]
                part = self._vector[place]
                values[name] = part.item() if hint is float else part.reshape(shape)
            elif path in self._packed:
                value = self._value(path, hint)
                if isinstance(value, type):
                    value = value(**self._fields(value, f"{path}."))
                values[name] = value
        return values

    def _value(self, path: str, hint: Any) -> Any:
        """For a field that was flattened, its class."""
        if path not in self._built:
            value = unpack(self._packed[path])
            if value is None or hint is Any or type(value) is hint:
                self._built[path] = value
            elif _NESTED.keys() & {hint, *get_args(hint)}:
                self._built[path] = _CLASSES[value]
            else:
                self._built[path] = build(hint, value)
        return self._built[path]


def _intervention(stored: dict[str, Any], offer: Offer, command: Command) -> Intervention:
    name = ACTUATORS[stored["actuator"]].field
    where = np.flatnonzero(np.unpackbits(np.frombuffer(stored["where"], np.uint8)))
    holders = {"asked": offer.proposal, "applied": command}
    sides = {s: np.ravel(getattr(h, name))[where] for s, h in holders.items() if s not in stored}
    return build(Intervention, stored | sides | {"where": where})
