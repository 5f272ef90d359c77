"""The bytes of internal records: a format version, then MessagePack. Nothing is ever unpickled."""

from functools import cache
from typing import Any, TypeVar

import msgspec
import numpy as np

from stream_app.errors import UserError

T = TypeVar("T")

FORMAT = 1


def pack(record: object) -> bytes:
    return bytes([FORMAT]) + msgspec.msgpack.encode(record, enc_hook=_from_array)


def unpack(data: bytes, kind: type[T]) -> T:
    if data[0] > FORMAT:
        raise UserError(
            f"a stored record has format {data[0]}, and this release reads up to {FORMAT}: upgrade stream-app"
        )
    record: T = _decoder(kind).decode(memoryview(data)[1:])  # type: ignore[arg-type]
    return record


@cache
def _decoder(kind: type) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_to_array)


def _from_array(array: np.ndarray) -> tuple[bytes, tuple[int, ...], bytes]:
    return _describe(array.dtype), array.shape, array.tobytes()


def _to_array(_: type, parts: tuple[bytes, list[int], bytes]) -> np.ndarray:
    description, shape, data = parts
    # A bytearray, because numba compiles a kernel again for a read-only array.
    return np.frombuffer(bytearray(data), _dtype(description)).reshape(shape)


@cache
def _describe(dtype: np.dtype) -> bytes:
    return msgspec.msgpack.encode(np.lib.format.dtype_to_descr(dtype))


@cache
def _dtype(description: bytes) -> np.dtype:
    return np.lib.format.descr_to_dtype(msgspec.msgpack.decode(description))
