"""The visitors, events and model that the Kafka and HTTP benchmarks share."""

import numpy as np
import pyarrow as pa

from stream_app import fit
from stream_app.durations import DAY, MINUTE, now
from tests.sources.shop import ORDER, VISIT, event

CLUSTERS = {"presence": 5, "hour": 5, "duration": 10}
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0"
# With these, which no experiment reads, a visit averages about 390 bytes as JSON.
PAGE = {"url": "/checkout/pay", "user_agent": AGENT}


def histories(count, seed=0, lengths=(2, 15)):
    """Three series for each visitor."""
    random = np.random.default_rng(seed)
    return [
        {
            "presence": random.integers(0, 2, length).tolist(),
            "hour": random.uniform(0, 24, length).round(2).tolist(),
            "duration": random.lognormal(4, 1, length).round(1).tolist(),
        }
        for length in random.integers(*lengths, count)
    ]


def fitted(count=5000, lengths=(2, 15)):
    rows = [{**row, "reward": float(np.mean(row["duration"]) > 80)} for row in histories(count, 1, lengths)]
    return fit(pa.Table.from_pylist(rows), reward="reward", clusters=CLUSTERS)


def journey(number):
    """Ten raw events: two earlier sessions, a visit, and for one visitor in five an order."""
    visitor, today = f"visitor-{number:028d}", now()
    times = [today - (1 + number % 6) * day * DAY + step * MINUTE for day in (2, 1) for step in range(4)]
    for time in times:
        yield event(visitor, time, agent=AGENT, path=f"/products/{number % 5000}")
    yield event(visitor, today, VISIT, agent=AGENT)
    if number % 5:
        yield event(visitor, today, "Cart Viewed", agent=AGENT)
    else:
        yield event(visitor, today, ORDER, agent=AGENT, revenue=59.9, order_id=number)
