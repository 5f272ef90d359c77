"""What the HTTP handlers need of a worker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from aiohttp import web

from stream_app.definition import Definition
from stream_app.events import Assignment, RejectReason
from stream_app.reports.dossier import Dossier
from stream_app.status import Status


class Refusal(Exception):
    """The request is at fault, and sending it again will not help."""

    def __init__(self, reason: RejectReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Unavailable(Exception):
    """There is no answer now. Sending the request again is safe."""

    status = 503


class Overloaded(Unavailable):
    status = 429


class Desk(Protocol):
    def definitions(self) -> Mapping[str, Definition]: ...

    async def find(self, name: str) -> Definition: ...

    async def assign(self, visit: bytes, *, enrol: bool = True) -> Assignment: ...

    async def reward(self, reward: bytes) -> None: ...


class Board(Protocol):
    def status(self, definition: Definition) -> Status: ...

    def dossier(self, definition: Definition) -> Dossier: ...


@dataclass
class Service:
    """The server starts first, so that probes are answered. The worker fills in the rest as it comes up."""

    problem: Callable[[], str | None]
    is_ready: Callable[[], bool] = lambda: False
    connection: tuple[Desk, Board] | None = None

    @property
    def desk(self) -> Desk:
        return self._connected()[0]

    @property
    def board(self) -> Board:
        return self._connected()[1]

    def _connected(self) -> tuple[Desk, Board]:
        if self.connection is None:
            raise Unavailable("the worker is starting")
        return self.connection


SERVICE = web.AppKey("service", Service)
