"""Many records' bytes in one buffer. An object for each would cost as much as decoding it."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_app.arrays import Bytes, Ints
from stream_app.engine.intake.decoding import is_messagepack
from stream_app.kernels import in_place

_COMMA = ord(",")


@dataclass(frozen=True, slots=True, eq=False)
class Payloads:
    """Each is one well-formed JSON or MessagePack value, as intake has checked."""

    data: Bytes
    starts: Ints
    sizes: Ints

    @classmethod
    def from_joined(cls, data: bytearray, sizes: np.ndarray) -> Self:
        sizes = sizes.astype(np.int64)
        return cls(np.frombuffer(data, np.uint8), sizes.cumsum() - sizes, sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, position: int) -> bytes:
        return self.data[self.starts[position] :][: self.sizes[position]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))

    def take(self, positions: Ints) -> Self:
        return type(self)(self.data, self.starts[positions], self.sizes[positions])

    def as_one_list(self) -> memoryview:
        """All of them as one list, in the first one's format. It is malformed if another's differs."""
        if packed := is_messagepack(self.data[self.starts[0] :].data):
            opening, closing = struct.pack(">BI", 0xDD, len(self)), b""
        else:
            opening, closing = b"[", b"]"
        joined = np.empty(len(opening) + self.sizes.sum() + len(self), np.uint8)
        end = _join(self.data, self.starts, self.sizes, joined, len(opening), not packed)
        whole = joined.data[: end + len(closing)]
        whole[: len(opening)], whole[end:] = opening, closing
        return whole


@in_place
def _join(data: Bytes, starts: Ints, sizes: Ints, joined: Bytes, at: int, with_commas: bool) -> int:
    for number, start in enumerate(starts):
        if with_commas and number:
            joined[at] = _COMMA
            at += 1
        source, target = data[start : start + sizes[number]], joined[at:]
        for place, byte in enumerate(source):
            target[place] = byte
        at += len(source)
    return at
