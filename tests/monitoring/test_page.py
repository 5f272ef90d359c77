"""The timeline, the page's words and the exported files."""

import csv
import json
from html.parser import HTMLParser

import numpy as np
import pyarrow.parquet
import pytest
from msgspec import structs
from rich.console import Console

from stream_app import wire
from stream_app.durations import DAY, HOUR, MINUTE
from stream_app.errors import UserError
from stream_app.events import Assignment
from stream_app.offline.shop import Shop
from stream_app.reports import page, wording
from stream_app.reports.export import exporting
from stream_app.reports.status import render
from stream_app.status import ArmStatus, Status
from stream_app.timeline import POINTS, Timeline
from tests.engine.pipeline import KAFKA_RECORD_LIMIT, START
from tests.monitoring.site import Site

HOSTILE = ["<script>", "=1+1", '"><img src=x onerror=alert(1)>', "[/red]{{ 7 * 7 }}"]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def text(self):
        return " ".join("".join(self.texts).split())


def on_screen(status):
    console = Console(width=200)
    with console.capture() as capture:
        console.print(render(status))
    return capture.get()


def test_the_largest_timeline_stays_small_and_spans_a_year_evenly():
    definition = Site(
        [f"arm {n}" for n in range(32)], group_by="g", groups=list("abcdefghijklmnop")
    ).definition()
    status, timeline = Status.before_traffic(definition), Timeline.empty(*definition.shape)
    for time in np.geomspace(1, 365 * DAY, 3000).astype(int).tolist():
        status = structs.replace(status, as_of=START + time, visitors=1)
        timeline = timeline.extended(status) if timeline.is_due(status) else timeline
        assert len(timeline.points) <= POINTS
    assert len(wire.pack(timeline)) < KAFKA_RECORD_LIMIT / 4
    assert timeline.points["time"][0] == START + 1
    assert np.diff([*timeline.points["time"], status.as_of]).max() < 10 * DAY


def test_the_timeline_survives_a_restart():
    site = Site().trade(5)
    before = site.timeline.points
    site.restart()
    after = site.trade(2).timeline.points
    assert len(after) > len(before) > 3
    assert after[: len(before)].tobytes() == before.tobytes()


def test_the_expected_time_to_a_verdict_is_of_the_right_size():
    ratios = []
    for seed in range(5):
        site = Site(policy="split", seed=seed).trade(6, {"a": 0.3, "b": 0.34})
        asked, expected = site.now, site.status().arms[0].verdict_in
        while expected and not site.raised("finished"):
            site.trade(1, {"a": 0.3, "b": 0.34})
        ratios += [(site.now - asked) / expected] if expected else []
    assert 0.4 < np.median(ratios) < 2.5


def test_the_expected_time_respects_the_least_duration_and_the_deadline():
    patient = Site(stopping={"min_duration": "10h"}).trade(6, {"a": 0.1, "b": 0.5})
    hurried = Site(stopping={"deadline": "7m", "margin": 0}).trade(6)
    assert patient.status().arms[0].verdict_in == 10 * HOUR - 6 * MINUTE
    assert hurried.status().arms[0].verdict_in == MINUTE


def test_the_headline_accounts_for_every_variant():
    status = Status.before_traffic(Site().definition())
    assert wording.headline(status) == "No visitor has been enrolled yet."
    arms = [
        ArmStatus("b", lift=0.1, verdict="better"),
        ArmStatus("c", lift=0.2, verdict="better"),
        ArmStatus("d", lift=0.3, verdict="better", closed_by="Refund"),
        ArmStatus("e", verdict="worse"),
        ArmStatus("f"),
    ]
    assert wording.headline(structs.replace(status, visitors=1, arms=arms)) == (
        "c (+20.0%) and b (+10.0%) beat a. A guardrail closed d. e is worse than a. No verdict on f yet."
    )


def test_names_stay_text_and_the_report_needs_nothing_else():
    site = Site(HOSTILE, group_by="<b>", groups=HOSTILE, guardrails=[{"event": "<iframe>"}])
    site.trade(6, features=lambda count: [{"<b>": HOSTILE[n % 4]} for n in range(count)])
    report = Parsed(page.report(site.dossier()))
    assert not {"script", "img", "b", "iframe", "a"} & set(report.tags)
    assert not {"src", "onerror", "style"} & report.attributes
    assert all(f"<b> is {name}" in report.text and name in on_screen(site.status()) for name in HOSTILE)
    assert report.tags.count("polyline") == 3


def test_rates_are_drift_safe_not_pooled():
    """Identical arms. b has most of its visitors on the good days, and is starved on the bad ones."""
    site = Site(policy="split", floor=0.1, stopping={"margin": 0}).trade(10, 0.5, visitors=1000)
    current = site.current["test@1"]
    plan = structs.replace(current.plan, probabilities=np.array([[0.9, 0.1]]))
    site.learners.learners["test@1"]._policy.plan = lambda _, outlook: structs.replace(
        plan, version=outlook.version
    )
    status = site.trade(20, 0.05, visitors=1000).status()
    pooled = [cell.reward_sum / cell.closed for cell in status.cells]
    assert pooled[1] > 1.5 * pooled[0]
    assert status.arms[0].rate == pytest.approx(status.control_rate, rel=0.15)
    text = Parsed(page.report(site.dossier())).text
    assert f"{status.control_rate:.2%}" in text
    assert not any(f"{rate:.2%}" in text for rate in pooled)


def test_a_models_groups_are_shown_with_their_rules_and_centroids(shop_model):
    shop = Shop()
    site = Site(model=shop_model).trade(3, features=lambda count: shop.visitors(count)[1])
    report = Parsed(page.report(site.dossier()))
    assert all(rule in report.text for rule in shop_model.rules().values())
    assert report.text.count("In bold: cluster") >= len(shop_model.groups)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"stopping": {"rule": "none"}}, "no stopping rule"),
        ({"stopping": {"rule": "glr"}, "policy": "track_and_stop"}, "assume that rates do not drift"),
        ({"reward": {"kind": "amount"}}, "Reward gained"),
        ({"seasons": {"groups": {"night": {"hours": [22, 6]}, "day": {}}}}, "from 22:00 to 6:00 (UTC)"),
    ],
)
def test_every_kind_of_experiment_has_a_page_from_the_start(settings, words):
    site = Site(**settings)
    for visitors in (0, 1, 500, 500, 500):
        text = Parsed(page.report(site.trade(1, visitors=visitors).dossier())).text
        assert words in text
        assert not {"nan", "None", "inf"} & set(text.replace("%", " ").replace("+", " ").split())


def test_health_and_old_figures_are_shown():
    site = Site().trade(6, 0)
    [alert] = site.status().health
    text = Parsed(page.live(listed=[], shown=[site.dossier()], now=site.now + 2 * HOUR, root="./")).text
    assert alert.message in text
    assert "2 hours old" in text
    assert "no rewards: " in on_screen(site.status())


def test_formulas_stay_text_in_csv_and_parquet_keeps_them_exactly(tmp_path):
    names = ["=1+1", "+1", "@SUM(A1)", "-2+3", " =1", "\t1", "-42", "<script>", 'a,"b"\nc']
    events = [Assignment("test", name, "0f", name, None, 0.5, 1, START, "new") for name in names]
    for path in (tmp_path / "a.csv", tmp_path / "a.parquet", tmp_path / "a.json"):
        with exporting(path, Assignment) as add:
            add(events[:4])
            add(events[4:])
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    expected = [f"'{name}" for name in names[:6]] + names[6:]
    assert [row["arm"] for row in rows] == [row["visitor_id"] for row in rows] == expected
    assert [row["arm"] for row in json.loads((tmp_path / "a.json").read_text())] == names
    table = pyarrow.parquet.read_table(tmp_path / "a.parquet")
    assert table["arm"].to_pylist() == names
    assert table["timestamp"][0].as_py().timestamp() == START / 1000


def test_a_failed_export_leaves_the_earlier_file_alone(tmp_path):
    (path := tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(UserError, match="Kafka"), exporting(path, Assignment):
        raise UserError("Kafka went away")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
    for name, problem in (("a.xlsx", "end its name in"), ("missing/a.csv", "no folder")):
        with pytest.raises(UserError, match=problem), exporting(tmp_path / name, Assignment):
            pass
