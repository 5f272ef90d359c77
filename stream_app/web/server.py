"""The worker's HTTP server: who may use it, and what it serves."""

import asyncio
import hmac
import ipaddress
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import BasicAuth, web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger
from aiohttp.typedefs import Handler, Middleware
from prometheus_client.exposition import choose_encoder
from yarl import URL

from stream_app import limits
from stream_app.errors import UserError, require
from stream_app.web import api, ofrep, openapi, page
from stream_app.web.metrics import Metrics
from stream_app.web.service import SERVICE, Refusal, Service, Unavailable

OPEN_PATHS = ("/healthz", "/readyz")


def application(token: str | None, service: Service, metrics: Metrics) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        problem = service.problem()
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    async def readyz(_: web.Request) -> web.Response:
        if service.is_ready():
            return web.Response(text="ready\n")
        return web.Response(text="compiling kernels or recovering state\n", status=503)

    async def scrape(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        # In a thread, so that no visitor's assignment waits for many experiments' figures.
        body = await asyncio.to_thread(encode, metrics.snapshot())
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def describe(_: web.Request) -> web.Response:
        return api.json_response(openapi.document())

    app = web.Application(middlewares=[_guard(token)], client_max_size=limits.EVENT_BYTES)
    app[SERVICE], app[api.ADMISSION] = service, api.Admission()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    app.add_routes([web.get("/openapi.json", describe), *api.routes(), *ofrep.routes(), *page.routes()])
    return app


def _guard(token: str | None) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in OPEN_PATHS:
            if token and not hmac.compare_digest(_offered(request).encode(errors="replace"), token.encode()):
                response = api.json_response(
                    api.Problem("unauthorized", "send Authorization: Bearer TOKEN"), 401
                )
                response.headers["WWW-Authenticate"] = 'Basic realm="stream-app", Bearer'
                return response
            if _is_from_another_site(request, local_only=not token):
                return api.json_response(
                    api.Problem("forbidden", "pages of other sites may not call a worker"), 403
                )
        try:
            return await handler(request)
        except (Refusal, Unavailable) as error:
            return api.failure(error)

    return guard


def _offered(request: web.Request) -> str:
    """The token as a bearer token, as OpenFeature's API key, or as the password that a browser asks for."""
    header = request.headers.get("Authorization", "")
    with suppress(ValueError):
        return str(BasicAuth.decode(header, "utf-8").password)
    scheme, _, bearer = header.partition(" ")
    return bearer if scheme.lower() == "bearer" else request.headers.get("X-API-Key", "")


def _is_from_another_site(request: web.Request, *, local_only: bool) -> bool:
    """A browser on this machine would let any site post here, or read from here under a name of its own."""
    if request.method == "POST" and request.headers.get("Sec-Fetch-Site") == "cross-site":
        return True
    try:
        return local_only and not _is_loopback(URL(f"//{request.host}").host or "")
    except ValueError:
        return True


@asynccontextmanager
async def listening(
    host: str, port: int, token: str | None, service: Service, metrics: Metrics
) -> AsyncIterator[None]:
    require(
        bool(token) or _is_loopback(host),
        f"--host {host} lets other machines in. Set STREAM_APP_API_TOKEN to the secret that they must send.",
    )
    server_logger.addFilter(_is_our_fault)
    runner = web.AppRunner(application(token, service, metrics), access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            ) from None
        yield
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs the line of a request that it cannot parse, which may hold the token."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
