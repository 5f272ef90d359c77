"""The limit: aiokafka alone, copying one topic to another. Prints its CPU seconds."""

import asyncio
import sys
import time

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from stream_app.streaming.cluster import BATCH_BYTES


async def copy(broker, target, count, sources):
    producer = AIOKafkaProducer(bootstrap_servers=broker, enable_idempotence=True, max_batch_size=BATCH_BYTES)
    consumer = AIOKafkaConsumer(*sources, bootstrap_servers=broker, auto_offset_reset="earliest")
    async with producer, consumer:
        started = time.process_time()
        while count > 0:
            sent = []
            for partition, records in (await consumer.getmany(timeout_ms=1000)).items():
                batch = producer.create_batch()
                for record in records:
                    if batch.append(timestamp=None, key=record.key, value=record.value) is None:
                        sent.append(await producer.send_batch(batch, target, partition=partition.partition))
                        batch = producer.create_batch()
                        batch.append(timestamp=None, key=record.key, value=record.value)
                sent.append(await producer.send_batch(batch, target, partition=partition.partition))
                count -= len(records)
            await asyncio.gather(*sent)
        print(time.process_time() - started)


if __name__ == "__main__":
    uvloop.run(copy(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4:]))
