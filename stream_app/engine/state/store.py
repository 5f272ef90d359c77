"""Where state goes: a Faust table in a worker, a dictionary anywhere else."""

from collections.abc import MutableMapping
from typing import Protocol, TypeVar

from stream_app import wire

T = TypeVar("T")

Records = MutableMapping[str, bytes]  # a recovered store; restoring empties it, so that no byte is held twice


class Store(Protocol):
    def __setitem__(self, key: str, value: bytes, /) -> None: ...

    def __delitem__(self, key: str, /) -> None: ...


class DamagedState(RuntimeError):
    """Stored records contradict each other. Carrying on would give visitors a second arm."""


def take(records: Records, key: str, kind: type[T]) -> T:
    if key not in records:
        raise DamagedState(f"the stored state lacks its record {key!r}")
    return wire.unpack(records.pop(key), kind)
