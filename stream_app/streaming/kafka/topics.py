"""Every topic under a prefix, and how each is created."""

import asyncio
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import InvalidConfigurationError, PolicyViolationError, TopicAlreadyExistsError, for_code

from stream_app.durations import DAY, MINUTE
from stream_app.errors import UserError, require
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.metadata import describe

log = logging.getLogger("stream_app.worker")

DEFAULT_PARTITIONS = 4
SOURCES = ("visits", "rewards")


class Topic(NamedTuple):
    name: str
    shared: bool  # has the prefix's partition count; otherwise one partition
    retention_days: int | None  # None: compacted, which keeps each key's latest value for ever
    internal: bool = True

    def config(self) -> dict[str, str]:
        if self.retention_days:
            return {"cleanup.policy": "delete", "retention.ms": str(self.retention_days * DAY)}
        return {"cleanup.policy": "compact"}

    def tuning(self) -> dict[str, str]:
        """What we can do without, since managed clusters allow only some settings and values."""
        if self.retention_days:
            return {"segment.ms": str(DAY)}  # Kafka deletes whole segments, by default a week's records
        return {
            # Kafka never compacts the active segment, and recovery reads all that is not compacted.
            "segment.ms": str(10 * MINUTE),
            "min.cleanable.dirty.ratio": "0.2",
            # Or a deleted experiment's visitors could stay on disk for as long as the log is mostly clean.
            "max.compaction.lag.ms": str(7 * DAY),
        }


INBOX = Topic("inbox", shared=True, retention_days=7)
TOPICS = (
    Topic("visits", shared=True, retention_days=7, internal=False),
    Topic("rewards", shared=True, retention_days=7, internal=False),
    Topic("assignments", shared=True, retention_days=30, internal=False),
    Topic("outcomes", shared=True, retention_days=30, internal=False),
    Topic("rejected", shared=False, retention_days=7, internal=False),
    Topic("alerts", shared=False, retention_days=365, internal=False),
    INBOX,
    Topic("assigner-changelog", shared=True, retention_days=None),
    Topic("replies", shared=True, retention_days=1),
    Topic("tallies", shared=False, retention_days=30),
    Topic("learner-changelog", shared=False, retention_days=None),
    Topic("experiments", shared=False, retention_days=None),
    Topic("plans", shared=False, retention_days=None),
    Topic("status", shared=False, retention_days=None),
)


async def partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    return {name: topic.partitions for name, topic in (await describe(admin)).items()}


async def require_topic(cluster: Cluster, name: str) -> int:
    """The partition count of a topic that must exist already."""
    async with cluster.administering() as admin:
        counts = await partition_counts(admin)
    require(
        cluster.topic(name) in counts,
        f"{cluster.broker} has no topic {cluster.topic(name)}. Run `stream-app apply`, or check --prefix.",
    )
    return counts[cluster.topic(name)]


async def ensure_topics(cluster: Cluster, partitions: int | None = None) -> int:
    """Create what is missing, check what exists, and return the prefix's partition count."""
    async with cluster.administering() as admin:
        counts = await partition_counts(admin)
        # The inbox goes first and alone, so that two commands that race agree on its count.
        counts = await _create(admin, cluster, (INBOX,), partitions or DEFAULT_PARTITIONS, counts)
        fixed = counts[cluster.topic(INBOX.name)]
        require(
            partitions in (None, fixed),
            f"the prefix {cluster.prefix!r} was first used with {fixed} partitions, and visitors are "
            "stored by partition. Leave out --partitions, or use a new --prefix.",
        )
        counts = await _create(admin, cluster, TOPICS, fixed, counts)
        for topic in TOPICS:
            name, needed = cluster.topic(topic.name), fixed if topic.shared else 1
            require(
                counts[name] == needed or not topic.internal,
                f"{name} has {counts[name]} partitions and must have {needed}, to match the stored state. "
                "Partition counts of internal topics cannot change: use a new --prefix.",
            )
        await _check_compaction(admin, [cluster.topic(t.name) for t in TOPICS if t.retention_days is None])
        await _check_retention(admin, [cluster.topic(t.name) for t in TOPICS if t.retention_days])
    return fixed


async def _create(
    admin: AIOKafkaAdminClient,
    cluster: Cluster,
    topics: tuple[Topic, ...],
    partitions: int,
    counts: dict[str, int],
) -> dict[str, int]:
    missing = {
        cluster.topic(topic.name): topic for topic in topics if cluster.topic(topic.name) not in counts
    }
    if not missing:
        return counts
    replicas = await _replicas(admin)

    async def refusals(names: Iterable[str], *, tuned: bool) -> dict[str, tuple[type, str | None]]:
        requests = []
        for name in names:
            topic = missing[name]
            config = topic.config() | (topic.tuning() if tuned else {})
            requests.append(NewTopic(name, partitions if topic.shared else 1, replicas, topic_configs=config))
        answers = (await admin.create_topics(requests)).topic_errors
        errors = {name: (for_code(code), message) for name, code, message in answers if code}
        return {name: error for name, error in errors.items() if error[0] is not TopicAlreadyExistsError}

    refused = await refusals(missing, tuned=True)
    if any(error in (PolicyViolationError, InvalidConfigurationError) for error, _ in refused.values()):
        refused = await refusals(refused, tuned=False)
        if not refused:
            log.warning("Kafka refused our segment and compaction settings, so new topics have its own.")
    for name, (error, message) in refused.items():
        why = message or error.__name__
        raise UserError(f"Kafka would not create {name}: {why}\n{needs(cluster, partitions)}")
    async with asyncio.timeout(30):  # until the brokers have heard from the controller
        while not missing.keys() <= (counts := await partition_counts(admin)).keys():
            await asyncio.sleep(0.05)
    return counts


async def _replicas(admin: AIOKafkaAdminClient) -> int:
    """The cluster's default, raised to 3 where there are brokers for it: Kafka's own default is 1."""
    brokers = (await admin.describe_cluster())["brokers"]
    key = "default.replication.factor"
    defaults = await _configs(admin, ConfigResourceType.BROKER, [brokers[0]["node_id"]], key)
    return max([min(3, len(brokers)), *map(int, defaults.values())])


async def _check_compaction(admin: AIOKafkaAdminClient, names: list[str]) -> None:
    for name, policy in (await _configs(admin, ConfigResourceType.TOPIC, names, "cleanup.policy")).items():
        require(
            policy == "compact",
            f"{name} has cleanup.policy={policy}, which would expire live state. Set cleanup.policy=compact.",
        )


async def _check_retention(admin: AIOKafkaAdminClient, names: list[str]) -> None:
    for name, retention in (await _configs(admin, ConfigResourceType.TOPIC, names, "retention.ms")).items():
        if int(retention) < 0:
            log.warning("%s keeps its records for ever. Set its retention.ms, unless you mean it to.", name)


async def _configs(
    admin: AIOKafkaAdminClient, kind: ConfigResourceType, names: list[Any], key: str
) -> dict[str, str]:
    """One setting of each resource that we are allowed to describe."""
    responses = await admin.describe_configs([ConfigResource(kind, name, {key: None}) for name in names])
    resources = (resource for response in responses for resource in response.resources)
    return {name: entries[0][1] for error, _, _, name, entries in resources if not error and entries}


def needs(cluster: Cluster, partitions: int) -> str:
    """What to ask of a cluster's administrator."""
    lines = ["Have these topics created, with the cluster's usual replication:"]
    for topic in TOPICS:
        config = " ".join(f"{key}={value}" for key, value in (topic.config() | topic.tuning()).items())
        lines.append(
            f"  {cluster.topic(topic.name)}  partitions={partitions if topic.shared else 1} {config}"
        )
    return "\n".join(
        [
            *lines,
            "and these permissions granted:",
            f"  Read, Write, Describe and DescribeConfigs on topics prefixed {cluster.topic('')}",
            f"  Read and Describe on the groups {cluster.prefix} and {cluster.prefix}-webhook",
            f"  Write and Describe on transactional ids prefixed {cluster.prefix}-",
        ]
    )
