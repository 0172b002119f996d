"""Typed messages, plain data and NumPy arrays as MessagePack. Reading them runs no code.

Journals of format 1 hold these bytes, so an array's encoding must stay as it is.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from msgspec import msgpack

_DTYPES = {"f": np.dtype("<f8"), "i": np.dtype("<i8"), "b": np.dtype("?")}
_ARRAY = 1
_NESTING = (Mapping, list, tuple)
_SCALARS = (str, int, float, bytes, type(None), np.bool_, np.integer, np.floating)


def _pack_other(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        kind = value.dtype.kind.replace("u", "i")
        if kind not in _DTYPES:
            raise TypeError(f"an array of {value.dtype} holds neither numbers nor flags")
        data = value.astype(_DTYPES[kind], copy=False).tobytes()
        return msgpack.Ext(_ARRAY, msgpack.encode((kind, value.shape, data)))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    for exact in (str, int, float):
        if isinstance(value, exact):
            return exact(value)
    raise _not_plain(value)


def _not_plain(value: object) -> TypeError:
    return TypeError(f"a {type(value).__name__} is not a number, text, an array, a list or a dict")


def _unpack_array(_code: int, packed: memoryview) -> Any:
    kind, shape, data = msgpack.decode(packed)
    if kind not in _DTYPES:
        raise ValueError("an array holds neither numbers nor flags")
    return np.frombuffer(data, _DTYPES[kind]).reshape(shape)


pack: Callable[[Any], bytes] = msgpack.Encoder(enc_hook=_pack_other).encode


@cache
def reader(expected: Any) -> Callable[[bytes], Any]:
    """Reads a value of that type, or raises ValueError. Arrays come back read-only."""
    return msgpack.Decoder(expected, ext_hook=_unpack_array).decode


#: Reads plain data. Tuples come back as lists.
unpack = reader(Any)


def plain_data(value: Any, depth: int, leaf: Callable[[Any], Any] = lambda value: value) -> Any:
    """A plugin's dicts, lists, scalars and arrays, fit to pack. Anything else is a TypeError."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, (*_SCALARS, np.ndarray)):
        return leaf(value)
    if not isinstance(value, _NESTING):
        raise _not_plain(value)
    if depth == 0:
        raise TypeError("it is nested too deeply")
    if isinstance(value, Mapping):
        return {plain_data(key, 0): plain_data(v, depth - 1, leaf) for key, v in value.items()}
    return [plain_data(item, depth - 1, leaf) for item in value]
