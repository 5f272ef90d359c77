"""Every policy, and every mode of Track-and-Stop, side by side on one worker."""

import json
import random
from itertools import count
from typing import get_args

from confluent_kafka import OFFSET_BEGINNING

from stream_app.config.experiment import Mode, PolicyName
from tests.kafka import eventually

RATES = {"a": 0.3, "b": 0.8}
POLICIES = {
    **{policy: {"policy": policy} for policy in get_args(PolicyName) if policy != "track_and_stop"},
    **{
        mode: {"policy": "track_and_stop", "track_and_stop": {"mode": mode}, "stopping": {"rule": "glr"}}
        for mode in get_args(Mode)
    },
}


def test_each_policy_finds_the_better_arm_through_kafka(deployment):
    for name, settings in POLICIES.items():
        groups = {"group_by": "device", "groups": ["phone", "desk"]}
        deployment.apply(name, reward={"window": "1s", "grace": "5s"}, **groups, **settings)
    deployment.worker("--stall-timeout=5m", session_timeout="30s").wait_until_ready()
    assignments, producer = deployment.consumer("assignments", OFFSET_BEGINNING), deployment.producer()
    announced, alerts = deployment.consumer("alerts", OFFSET_BEGINNING), []
    chance, visitors, waiting = random.Random(0), count(), set()

    def send(topic, **event):
        producer.produce(deployment.topic(topic), json.dumps(event))

    def trade():
        for name in POLICIES if len(waiting) < 500 else ():
            for device in ("phone", "desk") * 10:
                waiting.add(visitor := str(next(visitors)))
                send("visits", experiment=name, visitor_id=visitor, features={"device": device})
        for served in (json.loads(record.value()) for record in assignments.consume(10_000, 0.05)):
            waiting.remove(served["visitor_id"])
            if served["reason"] == "new" and chance.random() < RATES[served["arm"]]:
                send("rewards", visitor_id=served["visitor_id"], timestamp=served["timestamp"])
        producer.flush()
        alerts.extend(json.loads(record.value()) for record in announced.consume(100, 0))
        return sum(alert["kind"] == "finished" for alert in alerts) == len(POLICIES)

    eventually(trade, 400)
    assignments.close()
    announced.close()
    verdicts = {
        (a["experiment"], a["kind"], a["arm"])
        for a in alerts
        if a["kind"] in ("better", "worse", "not_better")
    }
    assert verdicts == {(name, "better", "b") for name in POLICIES}
    for bandit in ("ucb", "linucb", "thompson"):
        assert all(cell.probability > 0.5 for cell in deployment.status(bandit).cells if cell.arm == "b")
