"""Starts a worker process's parts in order, and stops them on a signal."""

import asyncio
import gc
import logging
import os
import signal
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from stream_app.config.experiment import Experiment
from stream_app.engine.warm_up import warm_up
from stream_app.streaming import control, mapped
from stream_app.streaming.board import Board
from stream_app.streaming.follower import Follower
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.reader import reading
from stream_app.streaming.kafka.topics import ensure_topics
from stream_app.streaming.worker import memory
from stream_app.streaming.worker.adapter import tune_aiokafka
from stream_app.streaming.worker.desk import Desk
from stream_app.streaming.worker.watchdog import Watchdog, fail
from stream_app.streaming.worker.webhook import deliver_alerts, webhook_url
from stream_app.streaming.worker.worker import Worker, vital
from stream_app.web.metrics import Metrics
from stream_app.web.server import listening
from stream_app.web.service import Service

log = logging.getLogger("stream_app.worker")

STOP_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    host: str
    port: int
    token: str | None
    format: Literal["json", "msgpack"]
    sources: Path | None
    session_timeout: float
    stall_timeout: float
    partitions: int | None


async def serve(cluster: Cluster, options: WorkerOptions) -> None:
    tune_aiokafka()
    webhook = webhook_url()
    mapping = await mapped.load(cluster, options.sources)
    watchdog, metrics = Watchdog(options.stall_timeout), Metrics()
    service = Service(problem=watchdog.problem)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(
            listening(options.host, options.port, options.token, service, metrics)
        )
        partitions = await ensure_topics(cluster, options.partitions)
        log.info("Serving http://%s:%d; loading kernels", options.host, options.port)
        await asyncio.to_thread(warm_up, Experiment(name="warm-up", arms=("control", "variant")))
        if mapping.source:
            await asyncio.to_thread(mapped.warm_up)
        await control.announce(cluster, mapping.history)

        admin = await stack.enter_async_context(cluster.administering())
        offsets = await stack.enter_async_context(cluster.consuming("read_uncommitted"))
        follower = Follower(cluster, await stack.enter_async_context(cluster.consuming()), offsets)
        producer = await stack.enter_async_context(cluster.producing())
        worker = Worker(
            cluster,
            follower=follower,
            producer=producer,
            admin=admin,
            partitions=partitions,
            mapping=mapping,
            encode=(msgspec.json.Encoder() if options.format == "json" else msgspec.msgpack.Encoder()).encode,
            metrics=metrics,
            watchdog=watchdog,
            session_timeout=options.session_timeout,
        )
        tasks = [asyncio.create_task(vital("following experiments", follower.run()))]
        await follower.catch_up()
        desk = Desk(cluster, producer, follower, partitions)
        replies = await stack.enter_async_context(reading(cluster, "replies"))
        await replies.skip_to_end()
        board = Board(follower, await stack.enter_async_context(reading(cluster, "status")))
        await board.load()
        service.is_ready, service.connection = lambda: worker.serving, (desk, board)
        metrics.owned = worker.owned
        _tune_interpreter()

        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        watchdog.beat("reading its partitions")
        watchdog.beat("reaching Kafka")
        watchdog.start()
        duties = {
            "Faust": worker.run(),
            "sending marks": worker.tick(offsets),
            "sending requests": desk.send_requests(),
            "receiving replies": desk.receive_replies(replies),
            "following status": board.run(),
        }
        if webhook:
            duties["the webhook"] = deliver_alerts(cluster, webhook, metrics.deliveries)
        tasks += [asyncio.create_task(vital(what, duty)) for what, duty in duties.items()]
        await stopping.wait()

        log.info("Stopping")
        try:
            await asyncio.wait_for(worker.stop(), STOP_SECONDS)
        except TimeoutError:
            fail("Kafka did not answer while stopping")
        # Everything is committed, and Faust's own shutdown would only wait on its threads.
        logging.shutdown()
        os._exit(0)


def _tune_interpreter() -> None:
    gc.freeze()  # numba leaves a million objects that every full collection would walk
    sys.setswitchinterval(0.001)  # the consumer thread would otherwise wait 5 ms for each turn
    memory.reuse_buffers()
