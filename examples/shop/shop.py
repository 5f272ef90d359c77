"""A made-up shop, which stands in for yours in docs/tutorial.md. It does not import stream-app.

python shop.py archive FOLDER   write its last two weeks of events, in Segment's format
python shop.py open URL         take each customer through the checkout that the worker at URL picks
"""

import asyncio
import json
import os
import random
import sys
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import aiohttp
from aiokafka import AIOKafkaProducer

DAYS, CUSTOMERS, AT_ONCE = 14, 6000, 50


class Kind(NamedTuple):
    comes: float  # the chance of a session on any day
    pages: int  # in each session
    orders: dict[str, float]  # the chance of an order, by checkout


KINDS = (
    Kind(0.9, 2, {"classic": 0.30, "one-page": 0.28, "express": 0.70}),  # regulars
    Kind(0.8, 5, {"classic": 0.15, "one-page": 0.60, "express": 0.25}),  # browsers
    Kind(0.0, 0, {"classic": 0.05, "one-page": 0.45, "express": 0.12}),  # strangers
)


def kind_of(customer: int) -> Kind:
    return KINDS[customer % len(KINDS)]


def event(visitor: str, time: datetime, name: str | None = None) -> str:
    what = {"type": "track", "event": name} if name else {"type": "page"}
    when = time.isoformat(timespec="milliseconds")
    return json.dumps({"anonymousId": visitor, "messageId": str(uuid.uuid4()), "timestamp": when, **what})


def write_archive(folder: Path) -> None:
    dice, days = random.Random(0), defaultdict(list)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for customer in range(CUSTOMERS):
        kind, visitor = kind_of(customer), f"c{customer}"
        moments = []
        for day in range(1, DAYS + 1):
            if dice.random() < kind.comes:
                start = midnight - timedelta(days=day) + timedelta(hours=dice.uniform(8, 23))
                moments += [
                    (start + timedelta(minutes=3 * page + dice.random()), None) for page in range(kind.pages)
                ]
        checkout = midnight - timedelta(days=dice.uniform(2, 6))
        buyer = visitor if kind.comes else f"gone{customer}"  # a stranger never comes twice
        moments.append((checkout, "Checkout Started"))
        if dice.random() < kind.orders["classic"]:
            moments.append((checkout + timedelta(seconds=1), "Order Completed"))
        for time, name in moments:
            days[time.date()].append(event(buyer, time, name))
    folder.mkdir(exist_ok=True)
    for day, events in days.items():
        (folder / f"{day}.jsonl").write_text("\n".join(events) + "\n")
    print(f"Wrote {sum(map(len, days.values())):,} events to {folder}.")


async def open_shop(worker: str) -> None:
    dice, customers = random.Random(1), iter(range(CUSTOMERS))
    broker = os.environ.get("STREAM_APP_BROKER", "127.0.0.1:9092")

    async def checkout_for(visitor: str) -> str:
        """The one call that a storefront adds."""
        async with http.post("/v1/assign", json={"experiment": "checkout", "visitor_id": visitor}) as answer:
            return (await answer.json())["arm"] if answer.ok else "classic"

    async def track(visitor: str, name: str) -> None:
        await kafka.send("segment.events", event(visitor, datetime.now(UTC), name).encode(), visitor.encode())

    async def till() -> None:
        for customer in customers:
            visitor = f"c{customer}"
            checkout = await checkout_for(visitor)
            await track(visitor, "Checkout Started")
            if dice.random() < kind_of(customer).orders[checkout]:
                await track(visitor, "Order Completed")

    async def windows_are_open() -> bool:
        async with http.get("/v1/experiments/checkout", raise_for_status=True) as answer:
            return (await answer.json())["closed"] < CUSTOMERS

    async with aiohttp.ClientSession(worker) as http, AIOKafkaProducer(bootstrap_servers=broker) as kafka:
        await asyncio.gather(*(till() for _ in range(AT_ONCE)))
        print(f"Served {CUSTOMERS:,} customers. Waiting for their windows to close.")
        while await windows_are_open():
            await asyncio.sleep(1)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["archive", folder]:
            write_archive(Path(folder))
        case ["open", url]:
            asyncio.run(open_shop(url))
        case _:
            sys.exit(__doc__)
