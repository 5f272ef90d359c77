"""A hash index over a log's rows, with chains that run from the newest row to the oldest.

That order is what lets rows expire without touching the index: a walk just ends at the first
expired row. Each bucket also has a small Bloom filter, so a new key seldom walks at all, as every step
misses the processor's cache. The index is never stored; it is rebuilt from the log.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.engine.state.log import Log
from stream_app.kernels import in_place, subroutine

NEWEST, UNUSED = range(2)


class Chains(NamedTuple):
    heads: NDArray[np.int32]  # [bucket]: its NEWEST row, and the bits UNUSED by any of its keys
    links: NDArray[np.int32]  # [row]: the next older row in its bucket
    expired: int  # rows that the log has dropped since the index was built


class Index:
    def __init__(self, log: Log, field: str) -> None:
        self._log, self._field = log, field
        self._base = 0
        self._chains = Chains(np.empty(0, np.int32), np.empty(0, np.int32), 0)

    def chains(self, spare: int = 0) -> Chains:
        """The index as kernels use it, with room for `spare` more rows. Whoever adds a row links it."""
        log = self._log
        if log.end + spare - self._base >= len(self._chains.links):
            capacity = 1 << (3 * (len(log) + spare) // 2 + 64).bit_length()
            self._chains = Chains(np.full((capacity // 2, 2), -1, np.int32), np.empty(capacity, np.int32), 0)
            self._base = log.first
            _link_all(self._chains, log.rows()[self._field].copy())
        elif log.first - self._base != self._chains.expired:
            self._chains = Chains(self._chains.heads, self._chains.links, log.first - self._base)
        return self._chains


@subroutine
def link(chains: Chains, key: int, position: int) -> None:
    bucket = key & (len(chains.heads) - 1)
    chains.links[position + chains.expired] = chains.heads[bucket, NEWEST]
    chains.heads[bucket, NEWEST] = position + chains.expired
    chains.heads[bucket, UNUSED] &= ~_bit(key)


@subroutine
def newest(chains: Chains, key: int) -> int:
    """The position of the newest row that may have this key. Negative if there is none."""
    bucket = key & (len(chains.heads) - 1)
    return -1 if chains.heads[bucket, UNUSED] & _bit(key) else chains.heads[bucket, NEWEST] - chains.expired


@subroutine
def older(chains: Chains, position: int) -> int:
    return int(chains.links[position + chains.expired]) - chains.expired


@subroutine
def _bit(key: int) -> int:
    """The key's place in a filter, taken from bits that do not choose its bucket."""
    return 1 << (key >> 40 & 31)


@in_place
def _link_all(chains: Chains, keys: NDArray[np.int64]) -> None:
    for position, key in enumerate(keys):
        if key:  # 0 stands for no key
            link(chains, key, position)
