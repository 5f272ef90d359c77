"""Columnar state that is cheap to store: rows are appended at the end and expire from the front.

Each save writes the new rows into the next tail slot. Full slots are sealed into blocks, which are
never rewritten, and the slots are used again. So a compacted topic holds few, large records.
"""

from collections import deque

import numpy as np
from msgspec import Struct

from stream_app import wire
from stream_app.arrays import Ints, Rows
from stream_app.engine.state.store import DamagedState, Records, Store, take

SLOTS = 1000
BLOCK_BYTES = 512 * 1024
SMALLEST = 64


class Chunk(Struct, array_like=True):
    first: int
    rows: bytes


class Extent(Struct, array_like=True):
    """Which rows a log holds, and in which records. Its owner stores this with every save."""

    first: int
    end: int
    first_block: int
    end_block: int
    slot: int
    slots_written: int
    patches: "Extent | None" = None


class Log:
    def __init__(self, name: str, dtype: np.dtype) -> None:
        self.name = name
        self.first = self.end = 0  # rows are numbered from the first ever appended
        self._array: Rows = np.empty(SMALLEST, dtype)
        self._base = 0  # the number of the row at the array's start
        self._sealed = self._saved = 0
        self._block_ends: deque[int] = deque()
        self._end_block = self._slot = self._slots_written = 0

    def __len__(self) -> int:
        return self.end - self.first

    def rows(self, spare: int = 0) -> Rows:
        """The live rows, then room for `spare` more. Whoever fills that room moves `end`."""
        if self.end + spare - self._base > len(self._array):
            self._move(spare)
        return self._array[self.first - self._base : self.end - self._base + spare]

    def append(self, rows: Rows) -> None:
        _as_bytes(self.rows(len(rows))[len(self) :])[:] = _as_bytes(np.ascontiguousarray(rows))
        self.end += len(rows)

    def expire(self, count: int) -> None:
        self.first += count
        if len(self._array) > 8 * len(self) + 256 * SMALLEST:
            self._move(0)

    def _move(self, spare: int) -> None:
        # Pages of an empty array cost no memory until they are written.
        array = np.empty(2 * (len(self) + spare) + SMALLEST, self._array.dtype)
        _as_bytes(array[: len(self)])[:] = _as_bytes(self.rows())
        self._array, self._base = array, self.first

    def save(self, store: Store) -> Extent:
        self._sealed, self._saved = max(self._sealed, self.first), max(self._saved, self.first)
        if self._saved < self.end:
            if self._slot == SLOTS or (self.end - self._sealed) * self._array.itemsize >= BLOCK_BYTES:
                self._seal(store)
            else:
                store[f"{self.name}/tail/{self._slot}"] = self._chunk(self._saved, self.end)
                self._slot += 1
                self._slots_written = max(self._slots_written, self._slot)
            self._saved = self.end
        self._delete_expired(store)
        first_block = self._end_block - len(self._block_ends)
        return Extent(self.first, self.end, first_block, self._end_block, self._slot, self._slots_written)

    def _seal(self, store: Store) -> None:
        per_block = BLOCK_BYTES // self._array.itemsize + 1
        for first in range(self._sealed, self.end, per_block):
            self._block_ends.append(min(first + per_block, self.end))
            store[f"{self.name}/block/{self._end_block}"] = self._chunk(first, self._block_ends[-1])
            self._end_block += 1
        self._sealed, self._slot = self.end, 0

    def _delete_expired(self, store: Store) -> None:
        while self._block_ends and self._block_ends[0] <= self.first:
            del store[f"{self.name}/block/{self._end_block - len(self._block_ends)}"]
            self._block_ends.popleft()
        if not len(self):
            for slot in range(self._slots_written):
                del store[f"{self.name}/tail/{slot}"]
            self._slot = self._slots_written = 0

    def _chunk(self, first: int, end: int) -> bytes:
        return wire.pack(Chunk(first, self._array[first - self._base : end - self._base].tobytes()))

    def restore(self, records: Records, extent: Extent) -> None:
        self.first = self.end = self._base = self._sealed = extent.first
        self.rows(extent.end - extent.first)
        for block in range(extent.first_block, extent.end_block):
            self._load(take(records, f"{self.name}/block/{block}", Chunk))
            self._block_ends.append(self.end)
            self._sealed = self.end
        for slot in range(extent.slot):
            self._load(take(records, f"{self.name}/tail/{slot}", Chunk))
        if self.end != extent.end:
            raise DamagedState(
                f"{self.name} should end at row {extent.end}, but its records end at {self.end}"
            )
        self._saved, self._end_block = self.end, extent.end_block
        self._slot, self._slots_written = extent.slot, extent.slots_written

    def _load(self, chunk: Chunk) -> None:
        if chunk.first > self.end:
            raise DamagedState(f"{self.name} lacks rows {self.end} to {chunk.first}")
        self.append(np.frombuffer(chunk.rows, self._array.dtype)[self.end - chunk.first :])


class MutableLog(Log):
    """A log whose rows can change. Changes to rows already saved go to a second log, as whole rows."""

    def __init__(self, name: str, dtype: np.dtype) -> None:
        super().__init__(name, dtype)
        self._patches = Log(f"{name}/patches", np.dtype([("row", "<i8"), ("content", dtype)]))
        self._changed: list[Ints] = []

    def changed(self, positions: Ints) -> None:
        """Note that these positions in `rows()` were written to."""
        if len(positions) and self._saved > self.first:
            self._changed.append(positions + self.first)

    def save(self, store: Store) -> Extent:
        if self._changed:
            rows = np.unique(np.concatenate(self._changed))
            rows = rows[(rows >= self.first) & (rows < self._saved)]
            patches = self._patches.rows(len(rows))[len(self._patches) :]
            patches["row"], patches["content"] = rows, self.rows()[rows - self.first]
            self._patches.end += len(rows)
            self._changed.clear()
        self._patches.expire(self._expired_patches())
        extent = super().save(store)
        extent.patches = self._patches.save(store)
        return extent

    def _expired_patches(self) -> int:
        rows = self._patches.rows()["row"]
        if not len(rows) or rows[0] >= self.first:
            return 0
        live = rows >= self.first
        return int(live.argmax()) if live.any() else len(rows)

    def restore(self, records: Records, extent: Extent) -> None:
        super().restore(records, extent)
        assert extent.patches is not None
        self._patches.restore(records, extent.patches)
        newest_first = self._patches.rows()[::-1]
        rows, latest = np.unique(newest_first["row"], return_index=True)
        live = rows >= self.first
        self.rows()[rows[live] - self.first] = newest_first["content"][latest[live]]


def _as_bytes(rows: Rows) -> np.ndarray:
    """numpy copies records field by field, which is many times slower than copying their bytes."""
    return np.frombuffer(rows, np.uint8)
