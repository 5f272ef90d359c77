"""`dataset` and `check`, on files as pipelines and people save them."""

import gzip
import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from stream_app import UserError, fit
from stream_app.cli import application
from stream_app.config.history import SERIES, HistorySettings
from stream_app.config.sources import Source, SourcesFile
from stream_app.engine.intake.mapping import Mapped, Mapper
from stream_app.engine.intake.raw import RAW
from stream_app.offline.raw.census import Events
from stream_app.offline.raw.dataset import dataset
from stream_app.offline.raw.journeys import Journeys
from stream_app.tables import delimited, files
from stream_app.tables.table import read_table
from stream_app.tables.writing import write_table
from tests.sources.shop import (
    DAY,
    HOUR,
    ORDER,
    VISIT,
    at,
    browsing,
    disordered,
    event,
    expected_series,
    sources_file,
    write,
)

FIRST, TIME, LAST = at("2024-10-10T00:00Z"), at("2024-10-30T09:00Z"), at("2024-11-05T00:00Z")
PASTS = {f"{n:03d}": list(browsing(f"{n:03d}", TIME, 16, lingers=n % 2)) for n in range(120)}
EVENTS = disordered(
    [
        *(event("edge", time) for time in (FIRST, LAST)),
        *(each for past in PASTS.values() for each in past),
        *(event(visitor, TIME, VISIT) for visitor in PASTS),
        *(
            event(visitor, TIME + HOUR, ORDER, revenue=12.5, order_id=visitor)
            for visitor in list(PASTS)[1::2]
        ),
        event("crawler", TIME, VISIT, agent="Googlebot"),
    ]
)


@pytest.fixture
def build(tmp_path):
    def build(*files, sources=None, **options):
        mapping = SourcesFile.load(sources or sources_file(tmp_path))
        return dataset(
            files, mapping, **{"visit": VISIT, "reward": ORDER, "window": "24h", "kind": "amount", **options}
        )

    return build


def flat(events, separator="."):
    return pd.json_normalize(events, sep=separator)


def as_spreadsheet(path):
    table = flat(EVENTS, "_").rename(columns=str.upper)
    table["TIMESTAMP"] = pd.to_datetime(table["TIMESTAMP"]).dt.strftime("%d/%m/%Y %H:%M:%S.%f")
    path.write_text("Events\n\n" + table.to_csv(sep=";", decimal=",", index=False), "utf-8-sig")


def with_json_cells(path):
    table = pd.DataFrame(EVENTS)
    for name in ("context", "properties"):
        table[name] = [json.dumps(cell, indent=1) for cell in table[name]]
    table.to_csv(path, index=False)


SAVERS = {
    "events.jsonl": lambda path: write(path, EVENTS),
    "archive.gz": lambda path: path.write_bytes(gzip.compress(write(path, EVENTS).read_bytes())),
    "array.json": lambda path: path.write_text(json.dumps(EVENTS, indent=2)),
    "flat.csv": lambda path: flat(EVENTS).to_csv(path, index=False),
    "spreadsheet.csv": as_spreadsheet,
    "cells.csv": with_json_cells,
    "nested.parquet": lambda path: pa.parquet.write_table(pa.Table.from_struct_array(pa.array(EVENTS)), path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_way_of_saving_events_gives_the_same_rows(tmp_path, build, monkeypatch, name):
    monkeypatch.setattr(files, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(delimited, "PART_BYTES", 65_536)
    monkeypatch.setattr(files, "PARQUET_ROWS", 500)
    SAVERS[name](tmp_path / name)
    table, summary = build(tmp_path / name)
    assert {row.pop("visitor_id"): row for row in table.drop_columns("history_settings").to_pylist()} == {
        visitor: {"timestamp": TIME, "reward": n % 2 * 12.5, "locale": "fr-FR", **expected_series(past, TIME)}
        for n, (visitor, past) in enumerate(PASTS.items())
    }
    assert (summary.events, summary.rejected) == (len(EVENTS), 0)


def test_visitors_whom_the_files_do_not_cover_are_left_out(tmp_path, build):
    events = [
        *EVENTS,
        event("early", FIRST + 13 * DAY, VISIT),
        event("late", LAST - 23 * HOUR, VISIT),
        *(event("regular", time, VISIT) for time in (FIRST + DAY, TIME, TIME + DAY)),
        *(event("regular", TIME + hours * HOUR, ORDER, revenue=hours) for hours in (-1, 2, 24, 25)),
        *(event("wrong clock", at(time)) for time in ("2001-01-01T00:00Z", "2031-01-01T00:00Z")),
    ]
    table, summary = build(path := write(tmp_path / "events.jsonl", events))
    rows = {row["visitor_id"]: (row["timestamp"], row["reward"]) for row in table.to_pylist()}
    assert rows.keys() == {*PASTS, "regular"}
    assert rows["regular"] == (TIME, 26)
    assert (summary.first, summary.last, summary.without_lookback, summary.without_window) == (
        FIRST,
        LAST,
        1,
        1,
    )
    assert set(build(path, kind="binary").table["reward"].to_pylist()) == {0, 1}
    with pytest.raises(UserError, match="no visit has the lookback of 14d before it and the window of 30d"):
        build(path, window="30d")


def test_what_cannot_be_read_is_named_by_its_row(tmp_path, build, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "PART_BYTES", 16_384)
    path = write(tmp_path / "events.jsonl", [*EVENTS, {**EVENTS[0], "timestamp": "soon"}])
    assert any(f"row {len(EVENTS) + 1}: timestamp 'soon'" in note for note in build(path).summary.notes)
    with pytest.raises(UserError, match=f"--visit: .* Did you mean '{VISIT}'"):
        build(path, visit="checkout started")
    with pytest.raises(UserError, match=r"only 0 of .* has no zone"):
        build(write(path, [{**each, "timestamp": each["timestamp"][:-1]} for each in EVENTS]))
    flat([*EVENTS, event("v", TIME, ORDER, revenue="free")]).to_csv(
        path := tmp_path / "events.csv", index=False
    )
    with pytest.raises(UserError, match=f"row {len(EVENTS) + 2}, column 'properties.revenue': 'free'"):
        build(path)


def test_each_file_in_a_folder_is_read_by_the_source_that_it_fits(tmp_path, build):
    sources = sources_file(tmp_path)
    sources.write_text(
        '[[source]]\ntopic = "orders"\npreset = "cloudevents"\nvalue = "data.sum"\n' + sources.read_text()
    )
    (folder := tmp_path / "export").mkdir()
    (folder / "_SUCCESS").touch()
    write(folder / "1.jsonl", EVENTS)
    write(folder / "2.jsonl", [{"subject": "000", "type": ORDER, "time": TIME + HOUR, "data": {"sum": 3}}])
    table, summary = build(folder, sources=sources)
    assert (summary.rejected, sum(table["reward"].to_pylist())) == (0, 60 * 12.5 + 3)


@pytest.mark.parametrize("name", ["visitors.csv", "visitors.jsonl", "visitors.json", "visitors.parquet"])
def test_series_and_their_settings_travel_through_the_file_into_the_model(tmp_path, build, name):
    table, _ = build(write(tmp_path / "events.jsonl", EVENTS))
    write_table(table, tmp_path / name)
    saved = read_table(tmp_path / name)
    assert saved.categories("visitor_id") == table["visitor_id"].to_pylist()
    for series in SERIES:
        assert [row.tolist() for row in map(saved.series(series).__getitem__, range(120))] == table[
            series
        ].to_pylist()
    settings = fit(saved, reward="reward", encoder="mean").settings
    assert (settings.features, settings.history) == (SERIES, HistorySettings(timezone="Europe/Paris"))


def test_events_that_are_only_history_are_not_held_in_memory():
    source = Source(topic="raw", preset="segment")
    rows = np.zeros(20_000, RAW)
    rows["key"] = np.random.default_rng(0).integers(-(2**63), 2**63, len(rows))
    rows["timestamp"] = rows["written"] = TIME
    batch = Events(Mapper(source), Mapped(rows, [], [], [], {}), np.ones(len(rows), bool))
    tracemalloc.start()
    journeys = Journeys([batch] * 100, HistorySettings(), VISIT, ORDER)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert journeys.period[:2] == (TIME, TIME)
    assert peak < 4 * 100 * len(rows)


def test_rows_made_under_different_settings_are_not_fitted_together(tmp_path, build):
    path = write(tmp_path / "events.jsonl", EVENTS)
    tables = [build(path, sources=sources_file(tmp_path, lookback=days)).table for days in ("14d", "7d")]
    with pytest.raises(UserError, match=r"mix lookback=14d .* and lookback=7d"):
        fit(pa.concat_tables(tables), reward="reward")


@pytest.fixture
def check(tmp_path, build):
    events, sources, experiment = (
        write(tmp_path / "events.jsonl", EVENTS),
        sources_file(tmp_path),
        tmp_path / "e.toml",
    )
    fit(build(events).table, reward="reward", encoder="mean").save(tmp_path / "model")
    settings = (
        f'name = "e"\narms = ["a", "b"]\nmodel = "model"\nvisits.event = "{VISIT}"\nreward.event = "{ORDER}"'
    )

    def check(right="", wrong=""):
        experiment.write_text(settings.replace(right, wrong))
        sources.write_text(sources.read_text().replace(right, wrong))
        arguments = ["check", str(experiment), str(events), "--sources", str(sources), "--json"]
        result = CliRunner().invoke(application(), arguments)
        return json.loads(result.stdout), result.exception

    return check


def test_check_counts_a_sample_and_compares_its_groups_with_the_models(check):
    found, error = check()
    bots = sum(each["anonymousId"] == "crawler" for each in EVENTS)
    assert (error, found["problems"]) == (None, [])
    assert [found[key] for key in ("matched", "excluded", "rejected", "visitors", "joined")] == [
        len(EVENTS) - bots,
        bots,
        0,
        120,
        60,
    ]
    assert len(found["groups"]) > 1
    assert all(group["share"] == group["model_share"] for group in found["groups"])


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (VISIT, "Checkout Startd", f"Did you mean '{VISIT}'"),
        (ORDER, "order completed", f"Did you mean '{ORDER}'"),
        ("context.locale", "context.local", "Did you mean 'context.locale'"),
        ("preset", 'visitor_id = "anonymous"\npreset', "Did you mean 'anonymousId'"),
        ("preset", 'visitor_id = "messageId"\npreset', "no reward falls in the window"),
        ("14d", "7d", "the model's history has lookback=14d"),
        ('model = "model"', 'group_by = "local"\ngroups = ["fr-FR"]', "Did you mean 'locale'"),
        ('model = "model"', 'group_by = "locale"\ngroups = ["fr"]', "no visit falls in any group"),
    ],
)
def test_check_catches_a_mistake(check, right, wrong, message):
    _, error = check(right, wrong)
    assert isinstance(error, UserError)
    assert message in str(error)


def test_check_and_dataset_notice_orders_that_have_only_a_user_id(tmp_path, check, build):
    orders = [event(None, TIME + HOUR, ORDER, order_id=n) | {"userId": f"user {n}"} for n in range(60)]
    path = write(tmp_path / "events.jsonl", [*EVENTS, *orders])
    [problem] = check()[0]["problems"]
    assert "of rewards find no visitor" in problem
    assert problem in build(path).summary.notes


@pytest.mark.parametrize(
    ("kind", "properties", "message"),
    [("amount", {"price": 30}, "have no value"), ("binary", {"revenue": 0}, "no value above 0")],
)
def test_check_notices_rewards_whose_values_would_not_count(tmp_path, check, kind, properties, message):
    settings = "reward.event", f'reward.kind = "{kind}"\nreward.event'
    assert check(*settings)[1] is None
    write(tmp_path / "events.jsonl", [each | {"properties": properties} for each in EVENTS])
    assert message in str(check(*settings)[1])


def test_check_takes_a_file_of_plain_visits(tmp_path):
    (tmp_path / "e.toml").write_text(
        'name = "e"\narms = ["a", "b"]\ngroup_by = "device"\ngroups = ["phone", "desk"]'
    )
    (tmp_path / "visits.csv").write_text(
        "visitor_id,device\n1,phone\n2,desk\n3,phone\n4,phone\nundefined,desk\n"
    )
    result = CliRunner().invoke(
        application(), ["check", str(tmp_path / "e.toml"), str(tmp_path / "visits.csv"), "--json"]
    )
    found = json.loads(result.stdout)
    assert (found["matched"], found["rejected"], [group["share"] for group in found["groups"]]) == (
        4,
        1,
        [0.75, 0.25],
    )
