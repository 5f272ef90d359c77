"""Intake, inbox partitions and the learner wired together in memory, with lists for topics."""

import json
from collections import Counter, defaultdict, namedtuple

from stream_app import Experiment, wire
from stream_app.definition import Definition
from stream_app.engine.assigner.grouping import Grouping
from stream_app.engine.assigner.trial import Current
from stream_app.engine.inbox.inbox import Inbox
from stream_app.engine.intake.intake import Fetched, Intake
from stream_app.engine.intake.packet import Packet, Reading
from stream_app.engine.learner.learners import Learners
from stream_app.tallies import Plan, Tally
from stream_app.timeline import Timeline

START = 1_800_000_000_000
KAFKA_RECORD_LIMIT = 1_048_000

Record = namedtuple("Record", "offset timestamp value")


def experiment(name="test", arms=("a", "b"), *, window="1h", reward=None, **settings):
    reward = {"window": window, **(reward or {})}
    return Experiment.from_dict({"name": name, "arms": list(arms), "reward": reward, **settings})


def through_kafka(record, kind):
    data = wire.pack(record)
    assert len(data) < KAFKA_RECORD_LIMIT
    return wire.unpack(data, kind)


class Pipeline:
    """`visit` and `reward` write to the source topics; `run` takes all that is unread to the learner."""

    def __init__(self, *experiments, partitions=2, model=None):
        self.now, self.partitions = START, partitions
        self.topics = {"visits": [], "rewards": []}
        self.position, self.since = Counter(), Counter()
        self.current = {}
        self.intake = Intake(partitions)
        self.queues = [[] for _ in range(partitions)]
        self.inboxes = [Inbox(number, partitions) for number in range(partitions)]
        self.learners = Learners()
        self.timelines = {}
        self.stores = defaultdict(dict)
        self.assignments, self.outcomes, self.rejected, self.alerts, self.statuses = [], [], [], [], {}
        for each in experiments:
            grouping = Grouping(each, model)
            self.define(Definition(experiment=each, groups=grouping.groups, started_at=START), grouping)

    def define(self, definition, grouping=None):
        known = self.current.pop(definition.id, None)
        if definition.state != "deleted":
            grouping = grouping or Grouping(definition.experiment)
            first = Current(definition, grouping, Plan.first(definition))
            self.current[definition.id] = known._replace(definition=definition) if known else first

    def definition(self, name="test"):
        return next(each.definition for each in self.current.values() if each.definition.name == name)

    def status(self, name="test"):
        return self.statuses[self.definition(name).id]

    def send(self, topic, payload):
        self.topics[topic].append(Record(len(self.topics[topic]), self.now, payload))

    def visit(self, visitor_id, experiment="test", **fields):
        self.send(
            "visits", json.dumps({"experiment": experiment, "visitor_id": visitor_id, **fields}).encode()
        )

    def reward(self, visitor_id, **fields):
        self.send("rewards", json.dumps({"visitor_id": visitor_id, **fields}).encode())

    def read(self, topic, most=None):
        start = self.position[topic]
        records = self.topics[topic][start:][:most]
        self.position[topic] += len(records)
        reading = Reading(topic, 0, topic == "rewards", self.since[topic], start, self.position[topic])
        for partition, packet in self.intake.route([Fetched(reading, records)], self.now):
            self.queues[partition].append(through_kafka(packet, Packet))

    def mark(self, topic):
        end = self.position[topic]
        mark = self.now if end == len(self.topics[topic]) else 0
        reading = Reading(topic, 0, topic == "rewards", self.since[topic], end, end, mark)
        for queue in self.queues:
            queue.append(Packet(read_at=self.now, readings=[reading], sources=dict.fromkeys(self.topics, 1)))

    def assign(self, partition, most=None):
        inbox, queue = self.inboxes[partition], self.queues[partition]
        packets, queue[:] = queue[:most], queue[len(queue[:most]) :]
        inbox.follow(self.current.values())
        while True:
            output = inbox.handle(packets)
            inbox.save(self.stores[partition])
            self.assignments += output.assignments
            self.outcomes += output.outcomes
            self.rejected += output.rejected
            self.learn([through_kafka(tally, Tally) for tally in output.tallies])
            if not inbox.assigner.is_behind:
                return
            packets = []

    def learn(self, tallies):
        self.learners.follow(self.current.values())
        lessons = self.learners.handle(tallies, self.now)
        self.learners.save(self.stores["learner"])
        self.alerts += lessons.alerts
        self.statuses.update(lessons.statuses)
        self.timelines.update(
            (key, each and through_kafka(each, Timeline)) for key, each in lessons.timelines.items()
        )
        for key, plan in lessons.plans.items():
            if plan:
                self.current[key] = self.current[key]._replace(plan=through_kafka(plan, Plan))

    def run(self, *, after=0, topics=("visits", "rewards"), partitions=None):
        """Read, let `after` milliseconds pass, and mark. Returns the new assignments."""
        before = len(self.assignments)
        for topic in topics:
            self.read(topic)
        self.now += after
        for topic in self.topics:
            self.mark(topic)
        for partition in range(self.partitions) if partitions is None else partitions:
            self.assign(partition)
        return self.assignments[before:]

    def restart(self):
        """Lose all memory, and recover from the stores."""
        self.inboxes = [Inbox(number, self.partitions) for number in range(self.partitions)]
        self.learners = Learners()
        for key, stage in [*enumerate(self.inboxes), ("learner", self.learners)]:
            stage.follow(self.current.values())
            if self.stores[key]:
                stage.restore(dict(self.stores[key]))

    def earned(self, name="test"):
        return sorted(outcome.reward for outcome in self.outcomes if outcome.experiment == name)
