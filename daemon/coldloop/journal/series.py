"""Lossless coding of a vector that changes little from tick to tick.

Each value is split into a whole number of small units, and the bits by which it differs from
that. Both are coded against the tick before, so most bytes are zero, and they are laid out by
significance so that the zeros lie together for the compressor.
"""

import numpy as np
from numpy.typing import NDArray

from coldloop.site import Floats


class Series:
    """One side of a stream: it either encodes or decodes, from the start of a block on."""

    def __init__(self, units_per_one: Floats) -> None:
        self._scale, self.size = units_per_one, len(units_per_one)
        self._whole: NDArray[np.int64] = np.zeros(len(units_per_one), np.int64)
        self._rest: NDArray[np.int64] = np.zeros(len(units_per_one), np.int64)

    def encode(self, values: Floats) -> bytes:
        whole = np.rint(np.where(np.abs(values) <= 1e12, values, 0.0) * self._scale).astype(
            np.int64
        )
        rest = values.view(np.int64) ^ (whole / self._scale).view(np.int64)
        change = whole - self._whole
        words = np.concatenate([(change << 1) ^ (change >> 63), rest ^ self._rest])
        self._whole, self._rest = whole, rest
        return words.astype("<i8", copy=False).view(np.uint8).reshape(-1, 8).T.tobytes()

    def decode(self, data: bytes) -> Floats:
        words = np.frombuffer(data, np.uint8).reshape(8, -1).T.copy().view("<i8").reshape(2, -1)
        self._whole = self._whole + ((words[0] >> 1) ^ -(words[0] & 1))
        self._rest = self._rest ^ words[1]
        bits: NDArray[np.int64] = (self._whole / self._scale).view(np.int64) ^ self._rest
        return bits.view(np.float64)
