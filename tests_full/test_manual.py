"""The manual's commands and code, on real Kafka."""

import numpy as np
import pandas as pd
import pytest

from stream_app.durations import now
from tests.kafka import PATIENCE
from tests.manual import PAGES, ROOT, TUTORIAL, Reader, blocks
from tests.sources import shop

README, SOURCES = PAGES[0], ROOT / "docs/sources.md"
REFERENCES = [
    page
    for page in PAGES
    if page not in (README, TUTORIAL, SOURCES) and {"sh", "python"} & {each.language for each in blocks(page)}
]


def test_the_readmes_own_test(tmp_path):
    with Reader(tmp_path) as reader:
        reader.run("stream-app broker")
        reader.run("stream-app worker")
        reader.follow(blocks(README, "Your own test"))
    assert '"reason":"new"' in reader.output
    assert "checkout is running" in reader.output


def test_the_tutorial_goes_from_raw_events_to_a_roll_out(tmp_path):
    with Reader(tmp_path) as reader:
        reader.follow(blocks(TUTORIAL, "From raw events to a roll-out"))
    assert "g1 gets express, g2 gets one-page, g3 gets one-page" in reader.output
    assert '"arm":"express"' in reader.output
    assert "one-page" in (reader.folder / "checkout.html").read_text()


def test_the_page_on_raw_events(deployment, tmp_path):
    events = [shop.event("staff", now() - 20 * shop.DAY), shop.event("staff", now() - shop.DAY)]
    events[0]["context"]["traits"] = {"email": "staff@shop.example"}
    for number in range(300):
        visitor, visit = f"v{number}", now() - 3 * shop.DAY + number
        events += [
            *shop.browsing(visitor, visit, 17, lingers=number % 2),
            shop.event(visitor, visit, shop.VISIT),
        ]
        events += [shop.event(visitor, visit + shop.MINUTE, shop.ORDER, revenue=9)] * (number % 2)
    (tmp_path / "archive").mkdir()
    archive = shop.write(tmp_path / "archive/events.jsonl", events)
    producer = deployment.producer()
    for line in archive.read_bytes().splitlines():
        producer.produce("segment.events", line)
    assert producer.flush(PATIENCE) == 0
    with Reader(tmp_path, deployment.cluster) as reader:
        reader.follow(blocks(SOURCES))


@pytest.fixture(scope="module")
def running(served):
    served.apply("checkout", arms=["control", "express"])
    served.visit("checkout", ["v-1"])
    served.status_when("checkout", lambda status: status.closed)
    return served


@pytest.mark.parametrize("page", REFERENCES, ids=lambda page: page.name)
def test_a_reference_page(page, running, tmp_path):
    save_samples(tmp_path)
    with Reader(tmp_path, running.cluster, running.workers[0].port) as reader:
        reader.follow(blocks(page))


def save_samples(folder):
    """The files that pages name without showing them."""
    rng, rows = np.random.default_rng(0), 2000
    arms, keen = rng.choice(["control", "coupon"], rows), rng.random(rows) < 0.5
    visits = pd.DataFrame({"visitor_id": range(rows), "activity": [str([1, 2, 9 * int(k)]) for k in keen]})
    bought = rng.random(rows) < 0.1 + 0.3 * keen
    tables = {
        "visits": visits,
        "visitors": visits,
        "orders": visits[bought][["visitor_id"]],
        "history": visits.assign(arm=arms, bought=bought),
        "log": visits.assign(segment=arms, visit=bought),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "mail.toml").write_text('name = "mail"\narms = ["control", "coupon"]\n')
