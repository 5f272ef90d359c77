"""A history too long for memory: it waits in temporary files, each with some visitors' events."""

import weakref
from contextlib import ExitStack
from tempfile import TemporaryFile, gettempdir

import numpy as np

from stream_app.arrays import Ints, Rows
from stream_app.config.history import SERIES, HistorySettings
from stream_app.engine.inbox.history import PAST, History
from stream_app.errors import UserError
from stream_app.model.features import Series

SHARDS = 64


class HistoryOnDisk(History):
    def __init__(self) -> None:
        super().__init__()
        closing = ExitStack()
        weakref.finalize(self, closing.close)
        self._files = [closing.enter_context(TemporaryFile()) for _ in range(SHARDS)]  # noqa: SIM115

    def add(self, rows: Rows) -> None:
        try:
            for file, positions in zip(self._files, _by_shard(rows), strict=True):
                file.write(rows.take(positions).tobytes())
                file.flush()
        except OSError as error:
            raise UserError(f"Cannot write in {gettempdir()}: {error.strerror}. Set TMPDIR.") from None

    def series(self, visits: Rows, settings: HistorySettings) -> dict[str, Series]:
        shards, parts = _by_shard(visits), []
        for file, positions in zip(self._files, shards, strict=True):
            file.seek(0)
            shard = History()
            shard.add(np.fromfile(file, PAST))
            parts.append(shard.series(visits.take(positions), settings))
        order = np.argsort(np.concatenate(shards))
        return {name: _joined([part.pop(name) for part in parts]).take(order) for name in SERIES}


def _by_shard(rows: Rows) -> list[Ints]:
    """Each shard's positions, in order. The key's top bits decide, since an index needs the low ones."""
    shards = (rows["key"] >> 56).astype(np.uint8) % SHARDS
    return np.split(np.argsort(shards, kind="stable"), np.bincount(shards, minlength=SHARDS).cumsum()[:-1])


def _joined(parts: list[Series]) -> Series:
    lengths = np.concatenate([[0], *(part.lengths for part in parts)])
    return Series(np.concatenate([part.values for part in parts]), lengths.cumsum())
