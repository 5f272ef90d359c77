"""Every experiment's latest status and timeline, for any worker or command, wherever the learner runs."""

from collections.abc import Mapping

from stream_app import wire
from stream_app.definition import Definition
from stream_app.model import Model
from stream_app.reports.dossier import Dossier
from stream_app.status import Status
from stream_app.streaming.catalogue import Catalogue
from stream_app.streaming.control import status_of
from stream_app.streaming.follower import Follower
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.reader import Reader, reading
from stream_app.timeline import Timeline, timeline_key


class Board:
    def __init__(self, follower: Follower, reader: Reader) -> None:
        self._follower, self._reader = follower, reader
        self._stored: dict[bytes, bytes | None] = {}

    async def load(self) -> None:
        await self._reader.skip_to_end()
        self._stored = await self._reader.latest({k for id_ in self._follower.current for k in _keys(id_)})

    async def run(self) -> None:
        while True:
            self._stored.update((record.key, record.value) for record in await self._reader.poll(1000))

    def status(self, definition: Definition) -> Status:
        return status_of(definition, self._stored.get(definition.id.encode()))

    def dossier(self, definition: Definition) -> Dossier:
        current = self._follower.current.get(definition.id)
        return _dossier(definition, self._stored, current.grouping.model if current else None)


async def read_dossier(cluster: Cluster, name: str) -> Dossier:
    """From the topics alone, so that it needs no worker."""
    catalogue = Catalogue()
    async with reading(cluster, "experiments") as reader:
        async for records in reader.to_end():
            catalogue.read(records)
    definition = catalogue.find(name)
    async with reading(cluster, "status") as reader:
        stored = await reader.latest(set(_keys(definition.id)))
    model = catalogue.model(definition)
    return _dossier(definition, stored, Model.from_bytes(model, f"The model of {name}") if model else None)


def _keys(experiment: str) -> tuple[bytes, bytes]:
    return experiment.encode(), timeline_key(experiment).encode()


def _dossier(definition: Definition, stored: Mapping[bytes, bytes | None], model: Model | None) -> Dossier:
    its_status, its_timeline = map(stored.get, _keys(definition.id))
    status = status_of(definition, its_status)
    timeline = wire.unpack(its_timeline, Timeline) if its_timeline else Timeline.empty(*definition.shape)
    return Dossier(definition, status, timeline.up_to(status), model)
