"""The model file: one MessagePack map, holding data only."""

import zlib

import msgspec

from stream_app import limits
from stream_app.errors import UserError
from stream_app.model.inputs import Input
from stream_app.model.settings import Settings
from stream_app.model.tree import Node

FORMAT = "stream-app model"
VERSION = 1


class Contents(msgspec.Struct, frozen=True):
    settings: Settings
    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    left_out: dict[str, str] = {}  # columns that were not used as features, and why


class _Header(msgspec.Struct):
    """What every version starts with, so that any release can tell that a file is newer than it."""

    format: str
    version: int


class _File(_Header):
    checksum: int  # CRC-32 of `contents`: a flipped bit in a centroid would otherwise pass for a model
    contents: msgspec.Raw


def pack(contents: Contents) -> bytes:
    body = msgspec.msgpack.encode(contents)
    return msgspec.msgpack.encode(_File(FORMAT, VERSION, zlib.crc32(body), msgspec.Raw(body)))


def unpack(data: bytes, name: str) -> Contents:
    if FORMAT.encode() not in data[:64] or len(data) > limits.MODEL_BYTES:
        raise UserError(f"{name} is not a stream-app model. Make one with `stream-app fit`.")
    try:
        version = msgspec.msgpack.decode(data, type=_Header).version
        if version == VERSION:
            file = msgspec.msgpack.decode(data, type=_File)
            if zlib.crc32(file.contents) != file.checksum:
                raise ValueError("its checksum is wrong")
            return msgspec.msgpack.decode(file.contents, type=Contents)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damaged(name, error) from None
    raise UserError(
        f"{name} has format version {version}, and this stream-app reads {VERSION}. Upgrade stream-app."
    )


def damaged(name: str, cause: Exception) -> UserError:
    return UserError(f"{name} is damaged ({cause}). Copy it again, or make a new one with `stream-app fit`.")
