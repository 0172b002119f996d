"""Values as the journal stores them: msgpack, with arrays, and with dataclasses by field name.

What is read back takes its types from today's annotations. A stored field that has gone is left
out, and a new one has its default. No table of the config is validated again.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
from pydantic import BaseModel

T = TypeVar("T")

_DTYPES = {"f": np.dtype("<f8"), "i": np.dtype("<i8"), "b": np.dtype("?")}
_ARRAY = 1


def _pack_other(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        kind = value.dtype.kind.replace("u", "i")
        data = value.astype(_DTYPES[kind], copy=False).tobytes()
        return msgspec.msgpack.Ext(_ARRAY, pack((kind, value.shape, data)))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping | BaseModel):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be journalled")


def _unpack_array(_code: int, packed: memoryview) -> Any:
    kind, shape, data = unpack(packed)
    return np.frombuffer(data, _DTYPES[kind]).reshape(shape)


def _build_other(hint: Any, value: Any) -> Any:
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        known = ((name, field) for name, field in hint.model_fields.items() if name in value)
        return hint.model_construct(**{n: build(f.annotation, value[n]) for n, f in known})
    return np.asarray(value)


pack = msgspec.msgpack.Encoder(enc_hook=_pack_other).encode
#: Gives lists for tuples, dicts for dataclasses, and read-only arrays.
unpack = msgspec.msgpack.Decoder(ext_hook=_unpack_array).decode


def build(hint: type[T] | Any, unpacked: Any) -> T:
    """Raises ValueError for a value that is not of that type."""
    built: T = msgspec.convert(unpacked, hint, dec_hook=_build_other)
    return built
