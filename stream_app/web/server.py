"""The worker's HTTP server."""

import hmac
import ipaddress
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from stream_app.errors import UserError, require
from stream_app.web.metrics import Metrics

OPEN_PATHS = ("/healthz", "/readyz")


@dataclass
class Probes:
    problem: Callable[[], str | None]
    is_ready: Callable[[], bool]


def application(token: str | None, probes: Probes, metrics: Metrics) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        problem = probes.problem()
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    async def readyz(_: web.Request) -> web.Response:
        if probes.is_ready():
            return web.Response(text="ready\n")
        return web.Response(text="compiling kernels or recovering state\n", status=503)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    app = web.Application(middlewares=[_bearer(token)] if token else [])
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    return app


def _bearer(token: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if request.path not in OPEN_PATHS and not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise web.HTTPUnauthorized(
                text="send Authorization: Bearer TOKEN\n", headers={"WWW-Authenticate": "Bearer"}
            )
        return await handler(request)

    return check


@asynccontextmanager
async def listening(
    host: str, port: int, token: str | None, probes: Probes, metrics: Metrics
) -> AsyncIterator[None]:
    require(
        bool(token) or _is_loopback(host),
        f"--host {host} lets other machines in. Set STREAM_APP_API_TOKEN to the secret that they must send.",
    )
    runner = web.AppRunner(application(token, probes, metrics), access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            ) from None
        yield
    finally:
        await runner.cleanup()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
