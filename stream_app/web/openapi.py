"""The OpenAPI document of the /v1 API, made from the types that the handlers use."""

from importlib.metadata import version
from typing import Any

import msgspec

from stream_app.events import Assignment, Reward, Visit
from stream_app.status import Status
from stream_app.web.api import Problem


def document() -> dict[str, Any]:
    kinds = (Visit, Assignment, Reward, Status, Problem)
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    content = {
        kind: {"content": {"application/json": {"schema": r}}}
        for kind, r in zip(kinds, references, strict=True)
    }
    failures = {
        "400": "The event is not valid.",
        "401": "The token is missing or wrong.",
        "404": "There is no such experiment.",
        "413": "The body is too large.",
        "429": "Too many requests are in flight. It is safe to retry.",
        "503": "There was no answer in time. It is safe to retry; give a reward a reward_id.",
    }

    def operation(name: str, summary: str, success: dict[str, Any], **more: Any) -> dict[str, Any]:
        responses = {code: {"description": meaning, **content[Problem]} for code, meaning in failures.items()}
        return {"operationId": name, "summary": summary, **more, "responses": success | responses}

    assign = operation(
        "assign",
        "Enrol a visitor, or recall their arm",
        {"200": {"description": "The committed assignment.", **content[Assignment]}},
        requestBody={"required": True, **content[Visit]},
    )
    reward = operation(
        "reward",
        "Record a reward",
        {"202": {"description": "Kafka has the reward."}},
        requestBody={"required": True, **content[Reward]},
    )
    status = operation(
        "status",
        "An experiment's counts, estimates and verdicts",
        {"200": {"description": "The learner's latest word.", **content[Status]}},
        parameters=[{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}],
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-app", "version": version("stream-app")},
        "security": [{"token": []}, {}],
        "paths": {
            "/v1/assign": {"post": assign},
            "/v1/reward": {"post": reward},
            "/v1/experiments/{name}": {"get": status},
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
