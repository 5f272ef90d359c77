"""How long topics keep what they hold."""

import asyncio

from confluent_kafka.admin import ConfigResource, NewTopic

from stream_app.durations import DAY
from stream_app.streaming.kafka.topics import TOPICS, Topic, ensure_topics


def config(deployment, topic):
    [described] = deployment.admin.describe_configs(
        [ConfigResource("TOPIC", deployment.topic(topic))]
    ).values()
    return {key: entry.value for key, entry in described.result().items()}


def test_visitors_data_expires_and_state_does_not(deployment):
    asyncio.run(ensure_topics(deployment.cluster))
    for topic in ("visits", "rewards", "assignments", "outcomes", "rejected", "inbox", "replies"):
        found = config(deployment, topic)
        assert found["cleanup.policy"] == "delete"
        assert DAY < int(found["retention.ms"]) + int(found["segment.ms"]) <= 31 * DAY
    for topic in ("assigner-changelog", "learner-changelog", "experiments", "plans", "status"):
        found = config(deployment, topic)
        assert (found["cleanup.policy"], int(found["max.compaction.lag.ms"])) == ("compact", 7 * DAY)


def test_a_cluster_that_refuses_our_tuning_still_gets_its_topics(deployment, monkeypatch):
    monkeypatch.setattr(Topic, "tuning", lambda _: {"segment.ms": "0"})
    asyncio.run(ensure_topics(deployment.cluster))
    assert all(topic.config().items() <= config(deployment, topic.name).items() for topic in TOPICS)


def test_a_topic_made_to_keep_visits_for_ever_is_pointed_out(deployment, caplog):
    name = deployment.topic("visits")
    deployment.admin.create_topics([NewTopic(name, 1, config={"retention.ms": "-1"})])[name].result()
    asyncio.run(ensure_topics(deployment.cluster))
    assert [message.split()[0] for message in caplog.messages if "for ever" in message] == [name]
