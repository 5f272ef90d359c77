"""Alerts from a real Kafka to an endpoint that fails in each way."""

import asyncio
import json
import os
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgpack
import pytest

from stream_app import UserError
from stream_app.durations import DAY, now
from stream_app.streaming.kafka.topics import ensure_topics
from stream_app.streaming.local.worker import LocalWorker
from stream_app.streaming.worker import webhook
from tests.kafka import eventually

SECRET = "T000-B000-hush"
HANG_UP = 0


class Endpoint(ThreadingHTTPServer):
    """Answers with each status of `script` in turn, and then with `status`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/{SECRET}"
        self.script, self.status = [], 200
        self.tried, self.times, self.accepted = [], [], []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = endpoint.script.pop(0) if endpoint.script else endpoint.status
        endpoint.times.append(time.monotonic())
        endpoint.tried.append(body)
        if status == 200:
            endpoint.accepted.append(body["alert_id"])
        if status != HANG_UP:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", "1" if status == 429 else "0")
            self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def endpoint(deployment, monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_PAUSE", 0.02)
    asyncio.run(ensure_topics(deployment.cluster, 1))
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def delivering(deployment, endpoint):
    loop, deliveries = asyncio.new_event_loop(), Counter()
    task = loop.create_task(webhook.deliver_alerts(deployment.cluster, endpoint.url, deliveries))

    def run():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield deliveries
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


def alert(alert_id, message="b beats a"):
    return {"alert_id": alert_id, "experiment": "checkout", "kind": "better", "message": message}


def test_a_new_webhook_gets_recent_committed_alerts_as_plain_text(deployment, endpoint):
    producer, topic = (
        deployment.producer(**{"transactional.id": deployment.topic("t")}),
        deployment.topic("alerts"),
    )
    producer.init_transactions()
    for name, time_ms, end in [
        ("old", now() - 2 * DAY, producer.commit_transaction),
        ("aborted", now(), producer.abort_transaction),
    ]:
        producer.begin_transaction()
        producer.produce(topic, json.dumps(alert(name)), timestamp=time_ms)
        producer.flush()
        end()
    deployment.send("alerts", [b"no alert", None, msgpack.packb(alert("new", "<!channel> & *b* beats a"))])
    with delivering(deployment, endpoint):
        [body] = eventually(lambda: endpoint.tried)
    assert body.items() >= alert("new", "<!channel> & *b* beats a").items()
    assert (body["text"], body["mrkdwn"]) == ("checkout: &lt;!channel&gt; &amp; *b* beats a", False)


def test_failures_are_retried_in_order_ever_later_and_a_refused_alert_is_skipped(
    deployment, endpoint, caplog
):
    endpoint.script = [429, 500, HANG_UP, 302, 404, 200, 400, 400, 400]
    deployment.send("alerts", [alert("first"), alert("refused"), alert("last")])
    with delivering(deployment, endpoint) as deliveries:
        eventually(lambda: deliveries["delivered"] == 2)
    assert deliveries == {"delivered": 2, "failed": 7, "skipped": 1}
    assert [body["alert_id"] for body in endpoint.tried] == 6 * ["first"] + 3 * ["refused"] + ["last"]
    least_pauses = [1, 0.04, 0.08, 0.16, 0.32]
    assert all(endpoint.times[n + 1] - endpoint.times[n] >= pause for n, pause in enumerate(least_pauses))
    assert "HTTP 404" in caplog.text
    assert SECRET not in caplog.text


def test_each_alert_is_delivered_once_as_workers_come_and_go(deployment, endpoint):
    def members():
        [group] = deployment.admin.describe_consumer_groups([f"{deployment.cluster.prefix}-webhook"]).values()
        return sum(member.assignment is not None for member in group.result().members) * (
            group.result().state.name == "STABLE"
        )

    sent = []

    def raise_alert():
        sent.append(str(len(sent)))
        deployment.send("alerts", [alert(sent[-1])])

    with delivering(deployment, endpoint):
        raise_alert()
        eventually(lambda: endpoint.accepted)
        with delivering(deployment, endpoint):
            eventually(lambda: raise_alert() or members() == 2)
            raise_alert()
            eventually(lambda: sent[-1] in endpoint.accepted)
            endpoint.status, tries = 503, len(endpoint.tried)
            raise_alert()
            eventually(lambda: len(endpoint.tried) > tries)
    endpoint.status = 200
    with delivering(deployment, endpoint):
        eventually(lambda: sent[-1] in endpoint.accepted)
    assert endpoint.accepted == sent


def test_a_dead_endpoint_never_holds_up_the_stream(deployment, endpoint, tmp_path):
    endpoint.status = HANG_UP
    deployment.apply("alive")
    deployment.send("alerts", [alert("waiting")])
    environment = {**os.environ, "STREAM_APP_WEBHOOK_URL": endpoint.url, "STREAM_APP_LOG": "debug"}
    worker = LocalWorker(deployment.cluster, tmp_path / "worker.log", environment=environment)
    deployment.workers.append(worker)
    eventually(lambda: worker.check_alive() or endpoint.tried)
    deployment.visit("alive", range(100))
    deployment.status_when("alive", lambda status: status.closed == 100)
    assert re.search(r'webhook_deliveries_total{result="failed"} [1-9]', worker.get("/metrics")[1])
    endpoint.status = 200
    eventually(lambda: "waiting" in endpoint.accepted, patience=300)
    assert "The webhook failed" in worker.log.read_text()
    assert SECRET not in worker.log.read_text()


@pytest.mark.parametrize("url", [f"127.0.0.1/{SECRET}", f"https:///{SECRET}", f"https://127.0.0.1:{SECRET}"])
def test_a_mistyped_url_is_refused_without_being_shown(monkeypatch, url):
    monkeypatch.setenv("STREAM_APP_WEBHOOK_URL", url)
    with pytest.raises(UserError, match="whole URL") as refusal:
        webhook.webhook_url()
    assert SECRET not in str(refusal.value)
