"""What a person does to experiments: apply, the lifecycle, and asking how they stand."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from aiokafka.errors import GroupCoordinatorNotAvailableError
from msgspec import structs
from xxhash import xxh3_128_hexdigest

from stream_app import limits, wire
from stream_app.config import history
from stream_app.config.experiment import Experiment
from stream_app.config.history import HistorySettings
from stream_app.definition import Definition
from stream_app.durations import now
from stream_app.errors import require
from stream_app.status import Status
from stream_app.streaming.catalogue import SOURCES, Catalogue, change, model_chunks
from stream_app.streaming.kafka.cluster import Cluster, Message, send
from stream_app.streaming.kafka.reader import Reader, reading
from stream_app.streaming.kafka.topics import ensure_topics


class Applied(NamedTuple):
    definition: Definition
    changes: list[str] | None  # None for a new experiment


class _Editor:
    def __init__(self, cluster: Cluster, reader: Reader) -> None:
        self._cluster, self._reader = cluster, reader
        self.catalogue = Catalogue()

    async def read(self) -> None:
        async for records in self._reader.to_end():
            self.catalogue.read(records)

    async def write(self, messages: Sequence[Message]) -> None:
        async with self._cluster.producing() as producer:
            await asyncio.gather(*await send(producer, self._cluster.topic("experiments"), 0, messages))

    async def commit(self, definition: Definition) -> None:
        key, value = change(definition)
        await self.write([(key, value)])
        await self.read()
        require(
            key in self.catalogue.accepted,
            f"someone else changed {definition.name} at the same moment, and their change stands. "
            "Look at `stream-app status`, then try again.",
        )


@asynccontextmanager
async def _editing(cluster: Cluster) -> AsyncIterator[_Editor]:
    async with reading(cluster, "experiments") as reader:
        editor = _Editor(cluster, reader)
        await editor.read()
        yield editor


async def apply(cluster: Cluster, experiment: Experiment, partitions: int | None = None) -> Applied:
    """Start an experiment or update it. A visit sent after this returns is never refused as unknown."""
    from stream_app.engine.library.engine import Engine

    # An engine in memory refuses all that a worker could not run, before any worker sees it.
    grouping = Engine(experiment).grouping
    model = grouping.model.to_bytes() if grouping.model else b""
    wanted = structs.replace(experiment, model=xxh3_128_hexdigest(model) if model else None, world=None)
    await ensure_topics(cluster, partitions)
    async with _editing(cluster) as editor:
        catalogue = editor.catalogue
        if grouping.model:
            await _require_history(cluster, catalogue, grouping.model.settings.history)
        if known := catalogue.definitions.get(wanted.name):
            definition = known.updated(wanted)
            if not (changes := definition.changes_from(known)):
                return Applied(known, [])
            await editor.commit(definition)
            return Applied(definition, changes)
        require(
            len(catalogue.definitions) < limits.EXPERIMENTS,
            f"this prefix has its limit of {limits.EXPERIMENTS} experiments. Stop and delete one first.",
        )
        revision = catalogue.next_revision(wanted.name)
        definition = Definition(
            experiment=wanted, groups=grouping.groups, started_at=now(), created=revision, revision=revision
        )
        if model:
            await editor.write(model_chunks(definition, model))
        await editor.commit(definition)
        return Applied(definition, None)


async def announce(cluster: Cluster, settings: HistorySettings | None) -> None:
    """A starting worker says how it builds series, so that `apply` can refuse a model that needs others."""
    value = wire.pack(settings) if settings else None
    async with _editing(cluster) as editor:
        if editor.catalogue.sources != value:
            await editor.write([(SOURCES, value)])


async def _require_history(cluster: Cluster, catalogue: Catalogue, fitted: HistorySettings | None) -> None:
    served = wire.unpack(catalogue.sources, HistorySettings) if catalogue.sources else None
    if problem := history.mismatch(fitted, served):
        require(
            not await worker_count(cluster),
            f"the running workers cannot serve this model: {problem}. "
            "Restart them with the model's settings, or run dataset and fit again with theirs.",
        )


async def revise(cluster: Cluster, name: str, act: Callable[[Definition], Definition]) -> Definition:
    async with _editing(cluster) as editor:
        definition = act(editor.catalogue.find(name))
        await editor.commit(definition)
        if definition.state == "deleted":
            await editor.write([(key, None) for key in editor.catalogue.model_keys(definition)])
        return definition


async def read_catalogue(cluster: Cluster) -> Catalogue:
    async with _editing(cluster) as editor:
        return editor.catalogue


async def statuses(cluster: Cluster, name: str | None = None) -> list[Status]:
    """The learner's last word on one experiment, or on all."""
    catalogue = await read_catalogue(cluster)
    definitions = [catalogue.find(name)] if name is not None else list(catalogue.definitions.values())
    async with reading(cluster, "status") as reader:
        stored = await reader.latest({definition.id.encode() for definition in definitions})
    return [status_of(definition, stored.get(definition.id.encode())) for definition in definitions]


async def worker_count(cluster: Cluster) -> int:
    async with cluster.administering() as admin:
        # On a new cluster there is no coordinator until some consumer has needed one.
        with suppress(GroupCoordinatorNotAvailableError):
            [response] = await admin.describe_consumer_groups([cluster.prefix])
            return len(response.to_object()["groups"][0]["members"])
    return 0


def status_of(definition: Definition, stored: bytes | None) -> Status:
    return (wire.unpack(stored, Status) if stored else Status.before_traffic(definition)).under(definition)
