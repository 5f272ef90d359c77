"""The limit: aiokafka alone, copying records in whole batches with no transaction."""

import asyncio
import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.peers import Stopwatch
from stream_app.streaming.kafka.cluster import BATCH_BYTES


async def copy(broker, target, count, *sources):
    producer = AIOKafkaProducer(bootstrap_servers=broker, enable_idempotence=True, max_batch_size=BATCH_BYTES)
    consumer = AIOKafkaConsumer(*sources, bootstrap_servers=broker, auto_offset_reset="earliest")
    stopwatch = Stopwatch(int(count))
    async with producer, consumer:
        while True:
            sent, fetched = [], await consumer.getmany(timeout_ms=1000)
            for partition, records in fetched.items():
                batch = producer.create_batch()
                for record in records:
                    if batch.append(timestamp=None, key=record.key, value=record.value) is None:
                        sent.append(await producer.send_batch(batch, target, partition=partition.partition))
                        batch = producer.create_batch()
                        batch.append(timestamp=None, key=record.key, value=record.value)
                sent.append(await producer.send_batch(batch, target, partition=partition.partition))
            await asyncio.gather(*sent)
            stopwatch.tick(sum(map(len, fetched.values())))


if __name__ == "__main__":
    uvloop.run(copy(*sys.argv[1:]))
