"""Maps raw events for a command, and accounts for every one: matched, excluded or rejected."""

import glob
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stream_app.arrays import Bools
from stream_app.config.sources import ROLES, Source, SourcesFile, listed
from stream_app.engine.intake.decoding import LATEST
from stream_app.engine.intake.mapping import Mapped, Mapper
from stream_app.engine.intake.paths import Fields, Use
from stream_app.errors import UserError, require, suggestion
from stream_app.offline.raw.batches import Batch, batches

NAMES_KEPT = 10_000
BATCHES_SAMPLED = 3


class Events(NamedTuple):
    mapper: Mapper
    mapped: Mapped
    matched: Bools


class Census:
    def __init__(self, sources: SourcesFile, progress: Callable[[str, float], None] | None = None) -> None:
        self.mappers = {source.topic: Mapper(source) for source in sources.source}
        self.events = self.excluded = 0
        self.rejected: Counter[str] = Counter()  # by reason
        self.names: set[str] = set()  # of the matched events
        self._examples: dict[str, str] = {}
        self._filled: dict[str, set[str]] = defaultdict(set)  # by topic: the paths that some event has
        self._sampled: dict[str, list[list[str]]] = defaultdict(list)  # and some that the source may mean
        self._progress = progress

    @property
    def matched(self) -> int:
        return self.events - self.excluded - self.rejected.total()

    def read(self, given: Sequence[Path]) -> Iterator[Events]:
        paths = [path for each in given for path in _expanded(each)]
        for number, path in enumerate(paths):
            mapper = self._mapper_of(path)
            for batch in batches(path, mapper):
                if batch.fields.count:
                    yield self.take(mapper, batch)
                if self._progress:
                    self._progress(f"Read {self.events:,} events, up to {path}", number / len(paths))

    def _mapper_of(self, path: Path) -> Mapper:
        """The source whose topic is in the file's path, or else the one that its first events fit best."""

        def fit(mapper: Mapper) -> tuple[int, int]:
            batch = next(batches(path, mapper), None)
            if batch is None or not batch.fields.count:
                return 0, 0
            filled: set[str] = set()
            return -len(mapper.map(_Watched(batch.fields, filled), None, LATEST).refused), len(filled)

        named = [topic for topic in self.mappers if topic in path.name or topic in path.parts]
        if named or len(self.mappers) == 1:
            return self.mappers[max(named or self.mappers, key=len)]
        require(bool(self.mappers), "the sources file maps no topic. Add a [[source]] table.")
        return max(self.mappers.values(), key=fit)

    def take(self, mapper: Mapper, batch: Batch) -> Events:
        topic = mapper.source.topic
        mapped = mapper.map(_Watched(batch.fields, self._filled[topic]), batch.written, LATEST)
        if len(self._sampled[topic]) < BATCHES_SAMPLED:
            self._sampled[topic].append(list(dict.fromkeys(batch.paths())))
        matched = ~mapped.rows["excluded"]
        matched[list(mapped.refused)] = False
        self.events += len(matched)
        self.excluded += len(matched) - int(np.count_nonzero(matched)) - len(mapped.refused)
        for position, why in sorted(mapped.refused.items()):
            self.rejected[why.reason] += 1
            if why.reason not in self._examples:
                self._examples[why.reason] = f"{batch.place(position)}: {why}"
        if len(self.names) < NAMES_KEPT:
            self.names.update(compress(mapped.names, matched.tolist()))
        return Events(mapper, mapped, matched)

    def rejections(self) -> list[str]:
        return [
            f"{count:,} of {self.events:,} events are rejected ({reason}). First: {self._examples[reason]}."
            for reason, count in self.rejected.most_common()
        ]

    def absent_paths(self, *, exclusions: bool) -> list[str]:
        """The paths that the sources file needs or spells out, and that no event has."""
        return [
            f"{topic}: no event has {' or '.join(paths)}, the path of {role}. "
            + suggestion(paths[0], [path for sample in self._sampled[topic] for path in sample])
            for topic, filled in self._filled.items()
            for role, paths in _wanted(self.mappers[topic].source)
            if paths and filled.isdisjoint(paths) and (role == "an exclusion") == exclusions
        ]

    def absent_name(self, name: str) -> str | None:
        if name in self.names or len(self.names) >= NAMES_KEPT:
            return None
        return f"no event is named {name!r}. {suggestion(name, sorted(filter(None, self.names)))}"

    def notes(self) -> list[str]:
        return [*self.absent_paths(exclusions=False), *self.absent_paths(exclusions=True), *self.rejections()]

    def fault(self) -> str | None:
        """Why these events cannot stand for the traffic. A few bad ones are normal, and only reported."""
        if not self.events:
            return "there are no events to read."
        if self.rejected.total() >= self.matched:
            causes = [*self.rejections(), *self.absent_paths(exclusions=False)]
            return " ".join([f"only {self.matched:,} of {self.events:,} events can be used.", *causes]) + (
                f" {self.excluded:,} were excluded." if self.excluded else ""
            )
        return None

    def require_sound(self) -> None:
        if fault := self.fault():
            raise UserError(f"{fault} Correct the sources file or the events.")


def _wanted(source: Source) -> Iterator[tuple[str, tuple[str, ...]]]:
    for role in ROLES:
        if role in ROLES[:3] or getattr(source, role):
            yield role, source.paths(role)
    yield from ((f"the feature {name}", listed(paths)) for name, paths in source.features.items())
    yield from (("an exclusion", (path,)) for path in source.exclude)


def _expanded(path: Path) -> list[Path]:
    """A folder or a pattern stands for the files in it, but for markers like _SUCCESS."""
    if path.is_dir():
        found = [each for each in path.rglob("*") if each.is_file() and each.name[0] not in "._"]
        require(bool(found), f"{path} has no files. Give files of raw events.")
        return sorted(found)
    matches = [] if path.exists() else glob.glob(str(path))  # noqa: PTH207 (the pattern may be absolute)
    return sorted(map(Path, matches)) or [path]


class _Watched:
    """Notes the paths at which some event has a value."""

    def __init__(self, fields: Fields, filled: set[str]) -> None:
        self.count, self.refused, self.time_unit = fields.count, fields.refused, fields.time_unit
        self._fields, self._filled = fields, filled

    def values(self, path: str, use: Use) -> list[Any]:
        values = self._fields.values(path, use)
        if path not in self._filled and values.count(None) < len(values):
            self._filled.add(path)
        return values
