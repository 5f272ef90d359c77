"""Posts alerts to a Slack-compatible webhook, in order and at least once.

It reads the alerts topic in a consumer group of its own. So one worker delivers however many run, the
group's offset says where to resume, and a dead endpoint holds up nothing but later deliveries.
"""

import asyncio
import html
import logging
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from stream_app.durations import DAY, now
from stream_app.engine.intake.decoding import UNDECODABLE
from stream_app.errors import UserError
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.secrets import secret
from stream_app.streaming.public import decode
from stream_app.web.metrics import Delivery

log = logging.getLogger("stream_app.worker")

URL = "STREAM_APP_WEBHOOK_URL"
BACKLOG_MS = DAY  # what a new webhook is told of the past
REQUEST_SECONDS = 10
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 120.0  # under the five minutes after which Kafka drops an idle consumer
# These refuse one message, which must not block the rest for ever. Any other answer is about the endpoint.
REFUSALS, TRIES_IF_REFUSED = (400, 413, 422), 3


def webhook_url() -> str | None:
    if (url := secret(URL)) is None:
        return None
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise UserError(f"{URL} must be a whole URL, starting with https://")


def payload(alert: dict[str, Any]) -> dict[str, Any]:
    """The alert's own fields, and Slack's. Escaped, an arm named `<!channel>` wakes nobody."""
    text = html.escape(f"{alert['experiment']}: {alert['message']}", quote=False)
    return {**alert, "text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


async def deliver_alerts(cluster: Cluster, url: str, deliveries: Counter[Delivery]) -> None:
    """Runs for ever, through any failure of the endpoint or of Kafka, and counts each try."""
    group, timeout = f"{cluster.prefix}-webhook", aiohttp.ClientTimeout(REQUEST_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
        while True:
            try:
                async with cluster.consuming(group_id=group, enable_auto_commit=False) as consumer:
                    await _Courier(consumer, session, url, deliveries).run(cluster.topic("alerts"))
            except (KafkaError, UserError, OSError) as error:
                deliveries["failed"] += 1
                log.warning("The webhook cannot read alerts, and will try again: %s", error)
                await asyncio.sleep(REQUEST_SECONDS)


class _Courier(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        session: aiohttp.ClientSession,
        url: str,
        deliveries: Counter[Delivery],
    ) -> None:
        self._consumer, self._session, self._url, self._deliveries = consumer, session, url, deliveries
        self._busy = asyncio.Lock()
        self._failures = self._refusals = 0

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        """Finish the delivery in flight, or the next owner would repeat it."""
        async with self._busy:
            pass

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        """A new group starts from recent alerts, not from all that the topic has kept."""
        consumer = self._consumer
        consumer.pause(*assigned)
        try:
            for partition in assigned:
                if await consumer.committed(partition) is None:
                    end = (await consumer.end_offsets([partition]))[partition]
                    recent = (await consumer.offsets_for_times({partition: now() - BACKLOG_MS}))[partition]
                    start = recent.offset if recent else end
                    consumer.seek(partition, start)
                    await consumer.commit({partition: start})
        finally:
            consumer.resume(*assigned)

    async def run(self, topic: str) -> None:
        self._consumer.subscribe([topic], listener=self)
        while True:
            for partition, [record] in (await self._consumer.getmany(timeout_ms=1000, max_records=1)).items():
                await asyncio.sleep(await self._try(partition, record))

    async def _try(self, partition: TopicPartition, record: Any) -> float:
        """Post an alert and move past it, or step back to it and return how long to pause."""
        async with self._busy:
            pause = await self._post(record)
            if pause:
                self._consumer.seek(partition, record.offset)
            else:
                self._failures = self._refusals = 0
                await self._consumer.commit({partition: record.offset + 1})
        return pause

    async def _post(self, record: Any) -> float:
        """The seconds until this alert's next try, or 0 if it needs none."""
        try:
            body = payload(decode(record.value, dict))
        except (*UNDECODABLE, KeyError, TypeError):
            log.warning("The webhook skips offset %d of the alerts topic, which is no alert", record.offset)
            return 0
        asked = 0.0
        try:
            # A redirect is no delivery: following one would turn the POST into a GET.
            async with self._session.post(self._url, json=body, allow_redirects=False) as response:
                if 200 <= response.status < 300:
                    self._deliveries["delivered"] += 1
                    return 0
                problem = f"HTTP {response.status}"
                self._refusals += response.status in REFUSALS
                with suppress(ValueError):
                    asked = int(response.headers.get("Retry-After", 0))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            problem = type(error).__name__  # its text may hold the URL
        if self._refusals == TRIES_IF_REFUSED:
            self._deliveries["skipped"] += 1
            log.error("The webhook refused alert %s (%s); it is skipped", body.get("alert_id"), problem)
            return 0
        pause = min(max(FIRST_PAUSE * 2.0 ** min(self._failures, 10), asked), LONGEST_PAUSE)
        self._failures += 1
        self._deliveries["failed"] += 1
        log.warning("The webhook failed (%s); alert %s waits %.0f s", problem, body.get("alert_id"), pause)
        return pause
