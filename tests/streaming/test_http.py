"""The HTTP API, on real workers."""

import asyncio
import re
import signal
import socket
from collections import Counter

import aiohttp
import jsonschema
import pytest
import requests
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from stream_app import limits
from tests.kafka import eventually

DEVICES = {"group_by": "device", "groups": ["phone", "desk"], "reward": {"window": "1h"}}


def call(worker, path, body=None, **options):
    """As a client should: asking again while the worker has no answer."""
    method, url = "GET" if body is None else "POST", f"http://127.0.0.1:{worker.port}{path}"
    content = {"data": body} if isinstance(body, bytes) else {"json": body}

    def answered():
        response = requests.request(method, url, timeout=30, **content, **options)
        return response.status_code != 503 and [response]

    return eventually(answered)[0]


async def post_all(visits_by_worker):
    async def post(session, worker, visit):
        async with session.post(f"http://127.0.0.1:{worker.port}/v1/assign", json=visit) as response:
            return response.status, await response.json()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*(post(session, *each) for each in visits_by_worker))


def test_assign_reward_and_status_follow_the_openapi_document(served):
    [worker] = served.workers
    served.apply("web", **DEVICES)
    document = call(worker, "/openapi.json").json()

    def checked(path, body, expected, template=None):
        response = call(worker, path, body)
        assert response.status_code == expected
        [operation] = document["paths"][template or path].values()
        if content := operation["responses"][str(expected)].get("content"):
            jsonschema.validate(response.json(), {**document, **content["application/json"]["schema"]})
        return response.json()

    visit = {"experiment": "web", "visitor_id": 42, "features": {"device": "desk"}}
    first, again = checked("/v1/assign", visit, 200), checked("/v1/assign", visit, 200)
    assert (again["arm"], again["group"], again["reason"]) == (first["arm"], "desk", "returning")
    assert again in served.events("assignments", "web", at_least=2)
    checked("/v1/reward", {"visitor_id": "42", "reward_id": 1}, 202)
    eventually(
        lambda: checked("/v1/experiments/web", None, 200, "/v1/experiments/{name}")["rewards"]["joined"] == 1
    )

    assert checked("/v1/assign", b"{", 400)["reason"] == "malformed"
    assert checked("/v1/assign", {**visit, "visitor_id": "null"}, 400)["reason"] == "placeholder_id"
    assert "device" in checked("/v1/assign", {**visit, "features": {"device": [1]}}, 400)["detail"]
    assert "'nope'" in checked("/v1/assign", {**visit, "experiment": "nope"}, 404)["detail"]
    checked("/v1/assign", b" " * (limits.EVENT_BYTES + 1), 413)
    checked("/v1/reward", {"visitor_id": 1, "value": "abc"}, 400)
    checked("/v1/reward", {"visitor_id": 1, "experiment": "nope"}, 404)
    checked("/v1/experiments/nope", None, 404, "/v1/experiments/{name}")


def test_openfeatures_python_provider_gets_arms_and_the_bulk_form_enrols_nobody(served):
    [worker] = served.workers
    served.apply("flag", overrides={"qa": "b"}, **DEVICES)
    api.set_provider(OFREPProvider(f"http://127.0.0.1:{worker.port}"), "tests")

    def evaluate(flag, visitor):
        def answered():
            details = api.get_client("tests").get_string_details(
                flag, "fallback", EvaluationContext(visitor, {"device": "phone"})
            )
            return details.error_code not in (ErrorCode.GENERAL, ErrorCode.PROVIDER_NOT_READY) and details

        return eventually(answered)

    def in_bulk(visitor):
        flags = call(
            worker, "/ofrep/v1/evaluate/flags", {"context": {"targetingKey": visitor, "device": "phone"}}
        ).json()["flags"]
        return next((flag["value"], flag["metadata"]["reason"]) for flag in flags if flag["key"] == "flag")

    arms = {str(n): evaluate("flag", str(n)).value for n in range(20)}
    assert set(arms.values()) == {"a", "b"}
    assert evaluate("flag", "0").flag_metadata["group"] == "phone"
    assert (evaluate("flag", "qa").value, evaluate("flag", "qa").reason) == ("b", "TARGETING_MATCH")
    assert evaluate("nope", "0").error_code == ErrorCode.FLAG_NOT_FOUND
    assert evaluate("flag", None).error_code == ErrorCode.TARGETING_KEY_MISSING
    for context in (None, {"targetingKey": ""}):
        failure = call(worker, "/ofrep/v1/evaluate/flags/flag", {"context": context})
        assert (failure.status_code, failure.json()["errorCode"]) == (400, "TARGETING_KEY_MISSING")
    assert {visitor: in_bulk(visitor) for visitor in arms} == {
        v: (arm, "returning") for v, arm in arms.items()
    }
    assert in_bulk("stranger") == ("a", "not_enrolled")
    assert "stranger" not in {each["visitor_id"] for each in served.events("assignments", "flag")}


def test_metrics_come_in_the_format_that_the_scraper_asks_for(served):
    [worker] = served.workers
    plain = call(worker, "/metrics", headers={"Accept": "text/plain;version=0.0.4"})
    assert "version=0.0.4" in plain.headers["Content-Type"]
    newer = call(worker, "/metrics", headers={"Accept": "application/openmetrics-text;version=1.0.0"})
    assert "stream_app_serving" in {family.name for family in text_string_to_metric_families(newer.text)}


def test_pages_of_other_sites_cannot_use_a_local_worker(served):
    [worker] = served.workers
    assert call(worker, "/metrics", headers={"Host": "shop.example"}).status_code == 403
    assert (
        call(worker, "/v1/reward", {"visitor_id": 1}, headers={"Sec-Fetch-Site": "cross-site"}).status_code
        == 403
    )


@pytest.fixture
def pair(deployment):
    deployment.apply("pair", arms=list("abcdefgh"), reward={"window": "1h"})
    workers = [deployment.worker(session_timeout="30s") for _ in range(2)]
    eventually(
        lambda: all(
            "4 of 4" not in w.log.read_text().rpartition("Ready")[2] and w.get("/readyz")[0] == 200
            for w in workers
        )
    )
    return workers


def test_two_workers_give_one_arm_and_when_the_owner_is_silent_no_guess(deployment, pair):
    visits = [{"experiment": "pair", "visitor_id": number} for number in range(100)]
    answers = []

    def all_answered():
        answers.extend(
            results := asyncio.run(post_all((worker, visit) for visit in visits for worker in pair))
        )
        return all(status == 200 for status, _ in results)

    eventually(all_answered)
    assert len({(body["visitor_id"], body["arm"]) for status, body in answers if status == 200}) == 100
    assert Counter(each["reason"] for each in deployment.events("assignments", at_least=200))["new"] == 100

    pair[1].process.send_signal(signal.SIGSTOP)
    statuses = Counter(status for status, _ in asyncio.run(post_all((pair[0], visit) for visit in visits)))
    assert statuses[503] > 0
    assert set(statuses) <= {200, 503}


def test_a_token_guards_all_but_the_probes(deployment, monkeypatch):
    monkeypatch.setenv("STREAM_APP_API_TOKEN", "sésame")
    worker = deployment.worker().wait_until_ready()
    token = "sésame".encode()
    assert {
        call(worker, path).status_code for path in ("/metrics", "/v1/experiments/x", "/openapi.json")
    } == {401}
    assert call(worker, "/v1/assign", {}, headers={"Authorization": "Bearer wrong"}).status_code == 401
    for way in (
        {"headers": {"Authorization": b"Bearer " + token}},
        {"headers": {"X-API-Key": token}},
        {"auth": (b"", token)},
    ):
        assert call(worker, "/metrics", **way).status_code == 200

    # A token from a file with Windows line ends, a caller that hangs up, and a body that is not as declared.
    start = b"POST /v1/assign HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nX-API-Key: " + token
    for rest in (b"\r\r\n\r\n", b"\r\n\r\n{"):
        with socket.create_connection(("127.0.0.1", worker.port)) as connection:
            connection.sendall(start + rest)
    answer = call(worker, "/v1/assign", b"{}", headers={"X-API-Key": token, "Content-Encoding": "gzip"})
    assert (answer.status_code, answer.json()["reason"]) == (400, "malformed")
    assert not re.search("same|Traceback", worker.log.read_text())
