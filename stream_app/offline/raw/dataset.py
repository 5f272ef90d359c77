"""Raw events → one row for each visitor, as a worker would have seen them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from stream_app.config import history
from stream_app.config.sources import SourcesFile
from stream_app.durations import milliseconds
from stream_app.engine.intake.decoding import Decoder
from stream_app.errors import UserError, require
from stream_app.model.features import category
from stream_app.offline.raw.census import Census
from stream_app.offline.raw.journeys import Journeys, Period

VISITS_AT_ONCE = 65_536


class Summary(msgspec.Struct):
    events: int
    matched: int
    excluded: int
    rejected: int
    first: int  # the time that the events cover
    last: int
    rows: int
    rewarded: int
    without_lookback: int  # visitors left out
    without_window: int
    notes: list[str]


class Dataset(NamedTuple):
    table: pa.Table
    summary: Summary


class _Visit(msgspec.Struct, gc=False):
    visitor_id: str
    features: dict[str, Any] | None = None


def dataset(
    files: Sequence[Path],
    sources: SourcesFile,
    *,
    visit: str,
    reward: str,
    window: str,
    kind: Literal["binary", "amount"] = "binary",
    progress: Callable[[str, float], None] | None = None,
) -> Dataset:
    """As if an experiment had started one lookback after the files do: each visitor's first visit in it."""
    window_ms, census = milliseconds(window), Census(sources, progress)
    journeys = Journeys(census.read(files), sources.history, visit, reward)
    census.require_sound()
    for option, name in (("--visit", visit), ("--reward", reward)):
        if problem := census.absent_name(name):
            raise UserError(f"{option}: {problem}")

    period = journeys.period
    started = journeys.first_visits(since=period.first + journeys.lookback)
    chosen = started[journeys.visits["timestamp"][started] + window_ms <= period.last]
    before = f"the lookback of {sources.history.lookback} before it and " if sources.history else ""
    require(
        bool(len(chosen)),
        f"the events run from {period}, and no visit has {before}the window of {window} after it within "
        "that time. Give files that cover more, or shorten these.",
    )
    visits = journeys.visits[chosen]
    owners, values = journeys.joined(visits, window_ms)
    totals = np.bincount(owners, values if kind == "amount" else values > 0, len(visits))
    ids, features = _described(journeys.payloads(chosen), sources.features)
    columns = {
        "visitor_id": ids,
        "timestamp": visits["timestamp"].copy(),
        "reward": totals if kind == "amount" else (totals > 0).astype(np.int64),
        **features,
    }
    if settings := sources.history:
        for name, series in journeys.history.series(visits, settings).items():
            columns[name] = pa.LargeListArray.from_arrays(series.offsets, series.values)
        columns[history.COLUMN] = pa.repeat(str(settings), len(visits))

    notes = census.notes()
    if journeys.split_ids:
        notes.append(journeys.split_ids)
    if kind == "amount" and (ones := np.count_nonzero(values == 1)):
        notes.append(f"{ones:,} of {len(values):,} rewards count as 1, as any does that has no value.")
    if period.silence:
        notes.append(f"There are no events from {Period(*period.silence)}. Is a file missing?")
    summary = Summary(
        events=census.events,
        matched=census.matched,
        excluded=census.excluded,
        rejected=census.rejected.total(),
        first=period.first,
        last=period.last,
        rows=len(visits),
        rewarded=int(np.count_nonzero(totals)),
        without_lookback=len(np.unique(journeys.visits["key"])) - len(started),
        without_window=len(started) - len(chosen),
        notes=notes,
    )
    return Dataset(pa.table(columns), summary)


def _described(payloads: pa.ChunkedArray, names: list[str]) -> tuple[pa.ChunkedArray, dict[str, pa.Array]]:
    """The visits' visitor ids and features."""
    decoder, ids = Decoder(_Visit("")), []
    features: dict[str, list[Any]] = {name: [] for name in names}
    for start in range(0, len(payloads), VISITS_AT_ONCE):
        visits = decoder.all(payloads[start : start + VISITS_AT_ONCE].to_pylist(), {})
        ids.append(pa.array([visit.visitor_id for visit in visits], pa.string()))
        for name, values in features.items():
            values += [(visit.features or {}).get(name) for visit in visits]
    return pa.chunked_array(ids), {name: _typed(features.pop(name)) for name in names}


def _typed(values: list[Any]) -> pa.Array:
    """A feature of one type keeps it. One that mixes types becomes text, which `fit` then judges."""
    kinds = set(map(type, values)) - {type(None)}
    with suppress(pa.ArrowException, OverflowError):
        if kinds == {list}:
            return pa.array(values, pa.large_list(pa.float64()))
        if kinds <= {int, float} or kinds in ({str}, {bool}):
            return pa.array(values, None if kinds else pa.string())
    texts = (msgspec.json.encode(v) if isinstance(v, list | dict) else category(v) for v in values)
    return pa.array(texts, pa.string())
