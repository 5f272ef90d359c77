"""The live page: every experiment at /, and each by itself."""

import asyncio
from collections.abc import Sequence

from aiohttp import web

from stream_app.durations import now
from stream_app.reports import page
from stream_app.reports.dossier import Dossier
from stream_app.web.service import SERVICE, Refusal, Unavailable

SHOWN_IN_FULL = 3  # with more experiments than this, the first page only lists them


def routes() -> list[web.RouteDef]:
    return [web.get("/", overview), web.get("/experiments/{name}", experiment)]


async def overview(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    try:
        definitions = sorted(service.desk.definitions().items())
    except Unavailable as error:
        return _try_again(error)
    dossiers = [service.board.dossier(definition) for _, definition in definitions]
    shown = dossiers if len(dossiers) <= SHOWN_IN_FULL else []
    return await _respond(dossiers if len(dossiers) > 1 else [], shown, root="./")


async def experiment(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    try:
        definition = await service.desk.find(request.match_info["name"])
    except Unavailable as error:
        return _try_again(error)
    except Refusal as error:
        return web.Response(text=f"{error}\n", status=404, headers={"X-Content-Type-Options": "nosniff"})
    return await _respond([], [service.board.dossier(definition)], root="../")


def _try_again(error: Unavailable) -> web.Response:
    return web.Response(text=f"One moment: {error}.\n", status=error.status, headers={"Refresh": "2"})


async def _respond(listed: Sequence[Dossier], shown: Sequence[Dossier], *, root: str) -> web.Response:
    # In a thread, so that no visitor's assignment waits for a large page.
    html = await asyncio.to_thread(page.live, listed=listed, shown=shown, now=now(), root=root)
    headers = {
        "Content-Security-Policy": f"{page.security_policy(live=True)}; frame-ancestors 'none'",
        "Cache-Control": "no-store",
    }
    return web.Response(text=html, content_type="text/html", headers=headers)
