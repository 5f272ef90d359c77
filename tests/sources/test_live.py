"""From old events to a verdict, on Apache Kafka, through the commands alone."""

import asyncio
import json
import random
from collections import defaultdict

import numpy as np
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic
from typer.testing import CliRunner

from stream_app import UserError
from stream_app.cli import application
from stream_app.config.history import SERIES
from stream_app.config.sources import SourcesFile
from stream_app.durations import now
from stream_app.engine.inbox.history import History
from stream_app.engine.rows import VISIT as VISIT_ROW
from stream_app.engine.rows import visitor_keys
from stream_app.streaming import mapped
from tests.kafka import PATIENCE, eventually
from tests.sources.shop import (
    DAY,
    MINUTE,
    ORDER,
    VISIT,
    browsing,
    disordered,
    event,
    expected_series,
    sources_file,
    write,
)

LOOKBACK = 250  # days, which on any date take in a change of the clocks in Paris
VISITORS = 1200

EXPERIMENT = f"""
name = "checkout"
arms = ["control", "express"]
model = "groups.model"
visits = {{ event = "{VISIT}" }}
reward = {{ event = "{ORDER}", window = "2s" }}
"""


def run(*arguments, on=None):
    """In this process, which saves loading the libraries for each command."""
    kafka = ["--broker", on.address, "--prefix", on.cluster.prefix] if on else []
    result = CliRunner().invoke(application(), [*map(str, arguments), *kafka], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def dataset(files, sources, output):
    run(
        "dataset",
        *files,
        "--sources",
        sources,
        "--visit",
        VISIT,
        "--reward",
        ORDER,
        "--window=2s",
        "-o",
        output,
    )
    return output


def earlier_customers(today):
    dice = random.Random(1)
    yield event("first", today - (LOOKBACK + 31) * DAY)
    for number in range(600):
        visitor, time = f"earlier-{number}", today - dice.randrange(DAY, 30 * DAY)
        yield from browsing(visitor, time, LOOKBACK, lingers=number % 2)
        yield event(visitor, time, VISIT)
        if dice.random() < (0.7 if number % 2 else 0.1):
            yield event(visitor, time + 1000, ORDER, revenue=10)


def stored_series(deployment, visitor_ids, time, settings):
    """What the histories that the worker committed make of these visitors."""
    stores = defaultdict(dict)
    for record in deployment.records("assigner-changelog"):
        stores[record.partition()][(record.key() or b"").decode()] = record.value()
    history = History()
    for store in stores.values():
        part = History()
        part.restore(store)
        history.add(part.log.rows())
    visits = np.zeros(len(visitor_ids), VISIT_ROW)
    (visits["key"], visits["check"]), visits["timestamp"] = visitor_keys(visitor_ids), time
    return history.series(visits, settings)


def test_raw_events_lead_to_a_verdict_with_the_series_and_groups_of_the_dataset(deployment, tmp_path):
    topic, today = deployment.topic("shop"), now()
    sources = sources_file(tmp_path, topic, f"{LOOKBACK}d")
    ids = [f"visitor-{number}" for number in range(VISITORS)]
    pasts = {v: list(browsing(v, today, LOOKBACK + 10, lingers=n % 2)) for n, v in enumerate(ids)}
    past = disordered([each for events in pasts.values() for each in events])
    archive = write(tmp_path / "archive.jsonl", [*earlier_customers(today), *past[: len(past) // 2]])
    visitors = dataset([archive], sources, tmp_path / "visitors.csv")
    run("fit", visitors, "--reward=reward", "--clusters=3", "-o", tmp_path / "groups.model")
    (experiment := tmp_path / "checkout.toml").write_text(EXPERIMENT)

    with pytest.raises(UserError, match=f"maps '{topic}'"):
        asyncio.run(mapped.load(deployment.cluster, sources))
    assert topic not in deployment.admin.list_topics(timeout=PATIENCE).topics

    # The topic has a past: some that retention has taken, and visits and orders that it has not.
    deployment.admin.create_topics([NewTopic(topic, 3)])[topic].result()
    old = [
        event(f"old-{n}", today - MINUTE + delay, name)
        for n in range(60)
        for delay, name in enumerate((VISIT, ORDER))
    ]
    producer = deployment.producer()
    for number, each in enumerate(old):
        producer.produce(topic, json.dumps(each), partition=number % 3)
    assert producer.flush(PATIENCE) == 0
    for deleted in deployment.admin.delete_records([TopicPartition(topic, n, 10) for n in range(3)]).values():
        deleted.result()
    sampled = json.loads(run("check", experiment, "--sources", sources, "--json", on=deployment))
    assert (sampled["events"], sampled["visitors"], sampled["joined"]) == (90, 45, 45)

    run("backfill", archive, "--sources", sources, on=deployment)
    run("apply", experiment, on=deployment)
    worker = deployment.worker("--sources", str(sources), session_timeout="30s").wait_until_ready()

    # An open transaction on any source holds every window open, however slowly this test runs.
    brake = deployment.producer(**{"transactional.id": topic, "transaction.timeout.ms": 900_000})
    brake.init_transactions()
    brake.begin_transaction()
    brake.produce(deployment.topic("rewards"), b"{}")
    assert brake.flush(PATIENCE) == 0

    deployment.send("shop", past[len(past) // 3 :], **{"compression.type": "zstd"})
    for partition in range(3):
        producer.produce(topic, json.dumps(event(f"last-{partition}", now(), VISIT)), partition=partition)
    assert producer.flush(PATIENCE) == 0
    deployment.events("assignments", at_least=3)  # so all that went before has been read

    time = now() - MINUTE
    visits = disordered(
        [event(v, time, VISIT) for v in ids] + [event("crawler", time, VISIT, agent="Googlebot")]
    )
    deployment.send("shop", visits)
    expected = 3 + sum(each["anonymousId"] != "crawler" for each in visits)
    assignments = deployment.events("assignments", at_least=expected)
    live = {each["visitor_id"]: each for each in assignments if each["reason"] == "new"}
    assert live.keys() == {*ids, "last-0", "last-1", "last-2"}

    dice = random.Random(2)
    buyers = [v for v in ids if dice.random() < (0.7 if live[v]["arm"] == "express" else 0.1)]
    orders = disordered([event(v, time + 1000, ORDER, revenue=25, order_id=v) for v in buyers])
    deployment.send("shop", orders)
    brake.abort_transaction()
    status = deployment.status_when("checkout", lambda status: status.closed == len(live))
    assert (status.rewards.joined, status.rewards.duplicate) == (len(buyers), len(orders) - len(buyers))
    alerts = eventually(
        lambda: [a for a in deployment.events("alerts") if a["kind"] in ("better", "data_lost")]
    )
    assert [(alert["kind"], alert["arm"]) for alert in alerts] == [("better", "express")]

    recent = write(tmp_path / "recent.jsonl", [*past, *visits, *orders, event("end", time + MINUTE)])
    offline = dataset([archive, recent], sources, tmp_path / "offline.jsonl")
    encoded = map(json.loads, run("encode", tmp_path / "groups.model", offline).splitlines())
    rows = map(json.loads, offline.read_text().splitlines())
    rows = {row["visitor_id"]: row | labels for row, labels in zip(rows, encoded, strict=True)}
    stored = stored_series(deployment, ids, time, SourcesFile.load(sources).history)
    for number, visitor in enumerate(ids):
        series = {name: rows[visitor][name] for name in SERIES}
        assert series == {name: stored[name][number].tolist() for name in SERIES}
        assert series == expected_series(pasts[visitor], time, LOOKBACK * DAY)
        assert (rows[visitor]["group"], rows[visitor]["reward"]) == (
            live[visitor]["group"],
            visitor in buyers,
        )
    assert len({each["group"] for each in live.values()}) > 1

    other = dataset([archive], sources_file(tmp_path, topic, "100d"), tmp_path / "other.parquet")
    run("fit", other, "--reward=reward", "--clusters=2", "-o", tmp_path / "groups.model")
    experiment.write_text(EXPERIMENT.replace('"checkout"', '"other"'))
    with pytest.raises(UserError, match="cannot serve this model: the model's history has lookback=100d"):
        run("apply", experiment, on=deployment)
    worker.check_alive()
