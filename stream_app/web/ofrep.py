"""OpenFeature's remote evaluation protocol. An experiment is a string flag whose value is the arm."""

import asyncio
from typing import Any

import msgspec
from aiohttp import web

from stream_app.events import Assignment, Reason
from stream_app.web.api import ADMISSION, json_response
from stream_app.web.service import SERVICE, Refusal, Unavailable


class _Evaluation(msgspec.Struct):
    context: dict[str, msgspec.Raw] | None = None


class _Failure(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


def routes() -> list[web.RouteDef]:
    return [
        web.post("/ofrep/v1/evaluate/flags/{key}", evaluate),
        web.post("/ofrep/v1/evaluate/flags", evaluate_all),
    ]


async def evaluate(request: web.Request) -> web.Response:
    key = request.match_info["key"]
    try:
        async with request.app[ADMISSION].admit():
            visit = _visit(key, await _context(request))
            return json_response(_success(await request.app[SERVICE].desk.assign(visit)))
    except (_Failure, Refusal) as error:
        body = _error(error)
        return json_response({"key": key, **body}, 404 if body["errorCode"] == "FLAG_NOT_FOUND" else 400)
    except Unavailable as error:
        return json_response({"errorDetails": str(error)}, error.status)


async def evaluate_all(request: web.Request) -> web.Response:
    """Clients ask for every flag at start-up, long before a visitor sees one, so this enrols nobody."""
    try:
        desk = request.app[SERVICE].desk
        names = list(desk.definitions())
        async with request.app[ADMISSION].admit(max(len(names), 1)):
            context = await _context(request)
            asked = (desk.assign(_visit(name, context), enrol=False) for name in names)
            answers = await asyncio.gather(*asked, return_exceptions=True)
    except (_Failure, Refusal) as error:
        return json_response(_error(error), 400)
    except Unavailable as error:
        return json_response({"errorDetails": str(error)}, error.status)
    flags = [
        _success(answer) if isinstance(answer, Assignment) else {"key": name, **_error(answer)}
        for name, answer in zip(names, answers, strict=True)
    ]
    return json_response({"flags": flags})


async def _context(request: web.Request) -> dict[str, msgspec.Raw]:
    try:
        context = msgspec.json.decode(await request.read(), type=_Evaluation).context or {}
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise _Failure("PARSE_ERROR", str(error)) from None
    if bytes(context.get("targetingKey", b"null")) in (b"null", b'""'):
        raise _Failure("TARGETING_KEY_MISSING", "context.targetingKey must hold the visitor's id")
    return context


def _visit(experiment: str, context: dict[str, msgspec.Raw]) -> bytes:
    return msgspec.json.encode(
        {"experiment": experiment, "visitor_id": context["targetingKey"], "features": context}
    )


def _success(assignment: Assignment) -> dict[str, Any]:
    # Not DISABLED for a pause: some providers then drop our value for the caller's default.
    reasons: dict[Reason, str] = {"new": "SPLIT", "returning": "SPLIT", "forced": "TARGETING_MATCH"}
    group = {"group": assignment.group} if assignment.group else {}
    return {
        "key": assignment.experiment,
        "value": assignment.arm,
        "variant": assignment.arm,
        "reason": reasons.get(assignment.reason, "STATIC"),
        "metadata": {
            "reason": assignment.reason,
            "probability": assignment.probability,
            "plan": assignment.plan,
            **group,
        },
    }


def _error(error: BaseException) -> dict[str, str]:
    match error:
        case _Failure(code=code):
            pass
        case Refusal(reason=reason):
            code = "FLAG_NOT_FOUND" if reason == "unknown_experiment" else "INVALID_CONTEXT"
        case _:
            code = "GENERAL"
    return {"errorCode": code, "errorDetails": str(error)}
