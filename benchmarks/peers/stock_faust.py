"""A plain Faust agent on uvloop, with each visitor's arm in a table. At least once is its faster mode."""

import sys

import faust
import msgspec
import uvloop

from benchmarks.peers import Stopwatch
from benchmarks.peers.assembled import Assigner, assignment


async def main(broker, target, count, source, centroids):
    assigner, stopwatch = Assigner(centroids), Stopwatch(int(count))
    app = faust.App(
        f"{source}-faust",
        broker=f"kafka://{broker}",
        topic_partitions=4,
        web_enabled=False,
        producer_linger=0.05,
        producer_max_batch_size=900_000,
        stream_buffer_maxsize=65_536,
    )
    choices = app.Table("choices")
    assignments = app.topic(target, key_serializer="raw", value_serializer="raw")

    @app.agent(app.topic(source, key_serializer="raw", value_serializer="raw"))
    async def assign(payloads):
        async for payload in payloads:
            visit = msgspec.json.decode(payload)
            if (choice := choices.get(visitor := visit["visitor_id"])) is None:
                choice = choices[visitor] = assigner.choose(visit)
            await assignments.send(key=visitor.encode(), value=assignment(visit, *choice))
            stopwatch.tick()

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
