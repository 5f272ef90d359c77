"""The columnar forms of a visit and a reward, and the hashes that stand for names in them."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from stream_app.arrays import Ints, Rows

# A visitor is known only by a 128-bit hash of their id: `key`, then `check`.
KEY = [("key", "<i8"), ("check", "<i8")]

# `timestamp` is when it happened, and decides credit. `read_at` is when intake read it, and decides closing.
VISIT = np.dtype([*KEY, ("experiment", "<i8"), ("timestamp", "<i8"), ("read_at", "<i8")])

# `experiment`, `event` and `identity` (from `reward_id`) are 0 where the reward gave none.
REWARD = np.dtype([*VISIT.descr, ("event", "<i8"), ("identity", "<i8"), ("value", "<f8")])


def visitor_key(visitor_id: str) -> bytes:
    return xxh3_128_digest(visitor_id.encode())


def visitor_keys(visitor_ids: Sequence[str]) -> Ints:
    """Two rows: `key` and `check`."""
    return _keys(map(str.encode, visitor_ids))


def number_keys(visitor_ids: list[int]) -> Ints:
    """The `visitor_keys` of one or more whole numbers' digits, which JSON spells much faster than `str`."""
    return _keys(msgspec.json.encode(visitor_ids)[1:-1].split(b","))


def _keys(texts: Iterable[bytes]) -> Ints:
    return np.frombuffer(b"".join(map(xxh3_128_digest, texts)), "<i8").reshape(-1, 2).T


def name_hash(name: str | None) -> int:
    """A positive 63-bit hash, or 0 for no name."""
    return xxh3_64_intdigest(name.encode()) >> 1 or 1 if name else 0


def name_hashes(names: Sequence[str | None]) -> tuple[Ints, list[int]]:
    """Each name's hash, and the distinct hashes other than 0."""
    hashes = {name: name_hash(name) for name in set(names)}
    return np.fromiter(map(hashes.__getitem__, names), np.int64, len(names)), list(
        filter(None, hashes.values())
    )


def reward_identity(
    visitor_id: str | int, reward_id: str | int | None, experiment: str | None, event: str | None
) -> int:
    """Equal for a reward and its redelivery. An order and its refund may share an id and still differ."""
    if reward_id is None or reward_id == "":
        return 0
    return name_hash(f"{visitor_id}\0{reward_id}\0{experiment or ''}\0{event or ''}")


def hexadecimal_keys(rows: Rows) -> list[str]:
    """Each row's `visitor_key`, as the public topics spell it."""
    keys = np.empty((len(rows), 2), "<i8")
    keys[:, 0], keys[:, 1] = rows["key"], rows["check"]
    return keys.tobytes().hex(" ", 16).split()
