"""Plain data and NumPy arrays as bytes, for child processes and the journal. It runs no code."""

from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

_DTYPES = {"f": np.dtype("<f8"), "i": np.dtype("<i8"), "b": np.dtype("?")}
_ARRAY = 1


def _pack_other(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        kind = value.dtype.kind.replace("u", "i")
        if kind not in _DTYPES:
            raise TypeError(f"an array of {value.dtype} holds neither numbers nor flags")
        data = value.astype(_DTYPES[kind], copy=False).tobytes()
        return msgpack.ExtType(_ARRAY, msgpack.packb((kind, value.shape, data)))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not a number, text, an array, a list or a dict")


def _unpack_array(_code: int, packed: bytes) -> Any:
    kind, shape, data = msgpack.unpackb(packed)
    return np.frombuffer(data, _DTYPES[kind]).reshape(shape)


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_pack_other, unicode_errors="replace")


def unpack(data: bytes) -> Any:
    """Tuples come back as lists, and arrays are read-only."""
    return msgpack.unpackb(data, ext_hook=_unpack_array, strict_map_key=False)
