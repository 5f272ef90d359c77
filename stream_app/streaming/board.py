"""Every experiment's latest status, on any worker, whichever of them runs the learner."""

from stream_app.definition import Definition
from stream_app.status import Status
from stream_app.streaming.control import status_of
from stream_app.streaming.follower import Follower
from stream_app.streaming.reader import Reader


class Board:
    def __init__(self, follower: Follower, reader: Reader) -> None:
        self._follower, self._reader = follower, reader
        self._stored: dict[bytes, bytes | None] = {}

    async def load(self) -> None:
        await self._reader.skip_to_end()
        self._stored = await self._reader.latest({key.encode() for key in self._follower.current})

    async def run(self) -> None:
        while True:
            self._stored.update((record.key, record.value) for record in await self._reader.poll(1000))

    def status(self, definition: Definition) -> Status:
        return status_of(definition, self._stored.get(definition.id.encode()))
