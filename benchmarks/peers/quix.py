"""Quix Streams, exactly once, with each visitor's arm in its state store."""

import sys

import msgspec
from quixstreams import Application

from benchmarks.peers import Stopwatch
from benchmarks.peers.assembled import Assigner, assignment


def main(broker, target, count, source, centroids):
    assigner, stopwatch = Assigner(centroids), Stopwatch(int(count))

    def assign(payload, state):
        visit = msgspec.json.decode(payload)
        if (choice := state.get("choice")) is None:
            state.set("choice", choice := assigner.choose(visit))
        stopwatch.tick()
        return assignment(visit, *choice)

    app = Application(
        broker,
        consumer_group=f"{source}-quix",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,  # with its default of 5 s, a short run would end before it paid for a commit
        loglevel="ERROR",
    )
    visits = app.dataframe(app.topic(source, value_deserializer="bytes"))
    visits.apply(assign, stateful=True).to_topic(app.topic(target, value_serializer="bytes"))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
