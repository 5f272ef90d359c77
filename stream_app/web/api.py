"""The /v1 API: a visit in and its assignment out, rewards, and status."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web

from stream_app import limits
from stream_app.web.service import SERVICE, Overloaded, Refusal, Unavailable

ANSWER_SECONDS = 1.0


class Problem(msgspec.Struct):
    """Why a request failed."""

    reason: str
    detail: str


class Admission:
    """Bounds the requests in flight, and how long each may take, reading its body included."""

    def __init__(self) -> None:
        self._in_flight = 0

    @asynccontextmanager
    async def admit(self, weight: int = 1) -> AsyncIterator[None]:
        if self._in_flight + weight > limits.REQUESTS_IN_FLIGHT:
            raise Overloaded(f"this worker has its limit of {limits.REQUESTS_IN_FLIGHT:,} requests in flight")
        self._in_flight += weight
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield
        except TimeoutError:
            raise Unavailable(f"no answer within {ANSWER_SECONDS:g} s") from None
        except web.HTTPRequestEntityTooLarge:
            raise Refusal("too_large", f"the body is over {limits.EVENT_BYTES:,} bytes") from None
        except (web.RequestPayloadError, ConnectionResetError):
            raise Refusal("malformed", "the body is cut short, or not encoded as its headers say") from None
        finally:
            self._in_flight -= weight


ADMISSION = web.AppKey("admission", Admission)


def routes() -> list[web.RouteDef]:
    return [
        web.post("/v1/assign", assign),
        web.post("/v1/reward", reward),
        web.get("/v1/experiments/{name}", status),
    ]


async def assign(request: web.Request) -> web.Response:
    async with request.app[ADMISSION].admit():
        return json_response(await request.app[SERVICE].desk.assign(await request.read()))


async def reward(request: web.Request) -> web.Response:
    async with request.app[ADMISSION].admit():
        await request.app[SERVICE].desk.reward(await request.read())
    return json_response({"accepted": True}, 202)


async def status(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    async with request.app[ADMISSION].admit():
        return json_response(service.board.status(await service.desk.find(request.match_info["name"])))


def failure(error: Refusal | Unavailable) -> web.Response:
    if isinstance(error, Unavailable):
        return json_response(Problem("unavailable", str(error)), error.status)
    code = {"unknown_experiment": 404, "too_large": 413}.get(error.reason, 400)
    return json_response(Problem(error.reason, str(error)), code)


def json_response(body: object, status: int = 200) -> web.Response:
    headers = {"Retry-After": "1"} if status in (429, 503) else None
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json", headers=headers
    )
