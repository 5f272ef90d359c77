"""The demo's shop as a client of Kafka."""

import asyncio
import heapq
import time
from collections.abc import Callable

from stream_app.definition import Definition
from stream_app.events import Alert, Assignment
from stream_app.offline.shop import Shop
from stream_app.status import Status
from stream_app.streaming import control
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.reader import reading
from stream_app.streaming.public import decode, publish

VISITS_A_STEP, STEP_SECONDS = 150, 0.1
MEAN_DELAY, LONGEST_DELAY = 0.4, 1.5  # seconds from a visit to its order


async def trade(
    cluster: Cluster, definition: Definition, shop: Shop, show: Callable[[Status, list[Alert]], bool]
) -> None:
    """Send visits, serve the arms that come back, and send orders after a delay, while `show` says to."""
    kinds: dict[str, int] = {}
    orders: list[tuple[float, str, int]] = []  # when to send, by whom, and when placed
    status, visitors, going_on = control.status_of(definition, None), 0, True
    async with (
        cluster.producing() as producer,
        reading(cluster, "assignments") as assignments,
        reading(cluster, "status") as statuses,
        reading(cluster, "alerts") as alerts,
    ):
        while going_on:
            step = asyncio.create_task(asyncio.sleep(STEP_SECONDS))
            visits = []
            # New visitors wait while the worker is far behind, as it is when it first compiles kernels.
            for kind, features in zip(
                *shop.visitors(VISITS_A_STEP * (len(kinds) < 5 * VISITS_A_STEP)), strict=True
            ):
                visitors += 1
                kinds[f"visitor-{visitors}"] = int(kind)
                visits.append(
                    {"experiment": definition.name, "visitor_id": f"visitor-{visitors}", "features": features}
                )
            await publish(producer, cluster.topic("visits"), visits)

            for record in await assignments.poll(0):
                served = decode(record.value, Assignment)
                if served.visitor_id in kinds and shop.converts(kinds.pop(served.visitor_id), served.arm):
                    delay = min(shop.random.exponential(MEAN_DELAY), LONGEST_DELAY)
                    heapq.heappush(
                        orders,
                        (time.monotonic() + delay, served.visitor_id, served.timestamp + int(1000 * delay)),
                    )
            due = []
            while orders and orders[0][0] <= time.monotonic():
                _, visitor, placed = heapq.heappop(orders)
                due.append({"visitor_id": visitor, "timestamp": placed})
            await publish(producer, cluster.topic("rewards"), due)

            raised = [decode(record.value, Alert) for record in await alerts.poll(0)]
            for record in await statuses.poll(200 if raised else 0):
                if record.key.decode() == definition.id:
                    status = control.status_of(definition, record.value)
            going_on = show(status, raised)
            await step
