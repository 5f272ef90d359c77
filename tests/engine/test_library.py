"""The library takes what the topics take, refuses what they refuse in the same words, and answers alike."""

import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stream_app import Engine, UserError, fit
from stream_app.durations import HOUR, MINUTE
from tests.engine.pipeline import START, Pipeline, experiment

SHAPES = [[0.0, 0.0, 5.0], [5.0, 0.0, 0.0, 0.0]]
AMOUNTS = {"reward": {"kind": "amount"}}


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    shape, phone, age = rng.integers(2, size=900), rng.integers(2, size=900), rng.normal(40, 10, 900)
    history = {"days": [SHAPES[n] for n in shape], "device": np.where(phone, "phone", "desk"), "age": age}
    fitted = fit(pa.table(history | {"y": 4 * shape + 2 * phone + (age > 40)}), reward="y", clusters=2)
    assert len(fitted.tree.inputs) == 3
    return fitted


def engine(model=None, **settings):
    return Engine(experiment(**settings), model, time=START)


VISITS = {
    "days": [SHAPES[0], SHAPES[1], None, [], [5.0, None, 0.0], SHAPES[1]] * 5,
    "device": ["phone", "desk", None, "tv", ""] * 6,
    "age": [20.0, 60.0, None, 55.5] * 7 + [1.0, 2.0],
}
FORMS = {
    "lists": lambda: VISITS,
    "pandas": lambda: pd.DataFrame(VISITS, index=range(30, 0, -1)),
    "pandas, nullable": lambda: pd.DataFrame(VISITS).astype({"device": "category", "age": "Float64"}),
    "arrow, in chunks": lambda: pa.concat_tables([pa.table(VISITS)] * 3).slice(0, 60).slice(30),
    "arrow, sliced": lambda: pa.concat_tables([pa.table(VISITS)] * 2).combine_chunks().slice(30),
    "numbers as text": lambda: VISITS | {"age": [age and str(age) for age in VISITS["age"]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_batch_and_single_calls_are_answered_as_a_worker_answers(model, form):
    ids, records = [*range(29), 3], pa.table(VISITS).to_pylist()
    p = Pipeline(experiment(policy="split"), model=model, partitions=1)
    for visitor, features in zip(ids, records, strict=True):
        p.visit(visitor, features=features)
    expected = p.run()
    assert len({each.group for each in expected}) > 3

    batch, singly = (
        engine(model, policy="split").assign_many(ids, FORMS[form]()),
        engine(model, policy="split"),
    )
    assert list(batch) == expected
    assert batch.table().to_pylist() == msgspec.to_builtins(expected)
    for column in ("arm", "group", "probability", "reason"):
        assert getattr(batch, column).tolist() == [getattr(each, column) for each in expected]
    answers = map(singly.assign, ids, records)
    assert [msgspec.structs.replace(each, plan=0) for each in answers] == expected


def test_a_matrix_is_a_series_a_row(model):
    rows = [SHAPES[0], SHAPES[1][:3]] * 4
    others = {"age": np.full(8, 30), "device": np.array(["desk"] * 8)}
    groups = [
        engine(model).assign_many(range(8), {"days": days} | others).group for days in (rows, np.array(rows))
    ]
    assert groups[0].tolist() == groups[1].tolist()
    assert len(set(groups[0])) == 2


@pytest.mark.parametrize(
    "ids",
    [
        np.array([7, -8]),
        np.array(["7", "-8"]),
        [np.int32(7), np.str_("-8")],
        pd.Series([7, -8], dtype="Int64"),
        pd.Index(["7", "-8"]),
        pa.chunked_array([[7], [-8]]),
    ],
)
def test_an_id_is_the_same_visitor_in_every_form(ids):
    shop = engine()
    first = [shop.assign(7), shop.assign("-8")]
    again = list(shop.assign_many(ids))
    assert [(a.visitor_id, a.visitor_key, "returning") for a in first] == [
        (a.visitor_id, a.visitor_key, a.reason) for a in again
    ]


@pytest.mark.parametrize(
    "fault",
    [
        {"visitor_id": "undefined"},
        {"visitor_id": "x" * 5000},
        {"visitor_id": None},
        {"visitor_id": 1.5},
        {"visitor_id": True},
        {"timestamp": START // 1000},
        {"timestamp": "yesterday"},
        {"timestamp": "2027-01-15T08:00:00"},
        {"value": "much"},
        {"value": 1e16},
        {"value": [1]},
        {"reward_id": 0.5},
        {"features": {"age": "old"}},
        {"features": {"days": 3}},
        {"features": {"days": ["a"]}},
        {"features": {"device": [1]}},
    ],
    ids=lambda fault: str(fault)[:40],
)
def test_a_fault_is_refused_in_a_workers_words_and_nothing_is_counted(model, fault):
    p, shop, event = Pipeline(experiment(), model=model), engine(model), {"visitor_id": "v"} | fault
    shop.assign("fine")
    ids = ["also fine" if "features" in fault else "fine", event["visitor_id"]]
    if "features" in fault:
        p.visit(**event)
        columns = {name: [None, fault["features"].get(name)] for name in VISITS}
        calls = [lambda: shop.assign(**event), lambda: shop.assign_many(ids, columns)]
    else:
        p.reward(**event)
        columns = {
            f"{name}s": [1 if name == "value" else None, fault[name]]
            for name in fault.keys() - {"visitor_id"}
        }
        calls = [lambda: shop.reward(**event), lambda: shop.reward_many(ids, **columns)]
    p.run()
    [rejected] = p.rejected
    for call, start in zip(calls, ["^", "^1 of 2 .* At position 1: "], strict=True):
        with pytest.raises(UserError, match=start + re.escape(rejected.detail)):
            call()
    assert (shop.status().visitors, shop.status().rewards.joined) == (1, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda shop: shop.assign_many("abc"), "visitor_ids must be a list or a column, not a str"),
        (lambda shop: shop.assign_many(pd.DataFrame({"id": [1]})), "not a DataFrame"),
        (lambda shop: shop.assign_many([1]), "reads the feature 'device'"),
        (lambda shop: shop.assign_many([1], {"devise": ["a"]}), "Did you mean 'devise'"),
        (lambda shop: shop.assign_many([1], [{"device": "a"}]), "a data frame or a dict of columns"),
        (lambda shop: shop.assign_many([1], {"device": "a"}), "'device' must be a list"),
        (lambda shop: shop.assign_many([1], {"device": ["a", "b"]}), "has 2 values for 1 visitors"),
        (lambda shop: shop.assign(1, {"device": object()}), "not a object"),
        (lambda shop: shop.assign(1, ["a"]), "must be a mapping"),
        (lambda shop: shop.reward(1, float("nan")), "nan is not a finite number"),
        (lambda shop: shop.reward_many([1, 2], pa.array([1.0, None])), "position 1: value nan"),
        (lambda shop: shop.reward_many([1, 2], np.ones(3)), "has 3 values for 2 visitors"),
        (lambda shop: shop.reward_many(pd.Series([1, None], dtype="Int64")), "position 1: Expected"),
        (lambda shop: shop.reward_many([1], event=["order"]), r"at `\$.event`"),
        (lambda shop: shop.reward_many([1], timestamps=np.array(["2027-01-01"], "M8[ns]")), "no zone"),
    ],
)
def test_a_mistaken_call_names_its_cause(call, message):
    with pytest.raises(UserError, match=message):
        call(engine(group_by="device", groups=["a", "b"]))


def test_rewards_count_once_in_any_order_and_form():
    shop = engine(**AMOUNTS)
    shop.reward("early", 1)
    shop.assign_many(
        ["early", 1, 2, 3], timestamps=pd.Series([datetime.fromtimestamp(START / 1000, UTC)] * 4)
    )
    shop.reward(1, np.float32(10), reward_id=np.int64(7))
    shop.reward_many([1, 2], np.array([20, 100]), reward_ids=["7", "7"])
    shop.reward_many([3], "1000", timestamps=[START - HOUR])
    shop.reward_many([], timestamps=[])
    shop.reward(3, 10_000)
    shop.close_all()
    status = shop.status()
    assert sum(cell.reward_sum for cell in status.cells) == 10_111
    assert (status.rewards.joined, status.rewards.duplicate) == (4, 1)
    assert shop.assign_many([]).table().num_rows == 0


def test_plans_follow_growth_and_reading_the_status_changes_none():
    def play(watching):
        shop, answers = engine(), []
        for visitor in range(3000):
            answers.append(shop.assign(visitor))
            if visitor % 7 == 0:
                shop.reward(visitor)
            if watching:
                shop.status()
        return answers

    answers = play(watching=False)
    assert answers == play(watching=True)
    assert answers[2999].plan - answers[1499].plan == pytest.approx(np.log(2) / 0.01, abs=6)


def test_a_deadline_ends_enrolment_without_waiting_for_more_events():
    shop = engine(policy="split", stopping={"deadline": "10m"})
    shop.assign_many(range(5000))
    assert shop.assign("in time").reason == "new"
    shop.advance(START + 11 * MINUTE)
    assert shop.assign("too late").reason == "not_enrolled"


def test_the_manuals_examples_run():
    blocks = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.S
    )
    names = {}
    for block in blocks:
        exec(block, names)
    assert [alert.kind for alert in names["engine"].alerts][:1] == ["better"]
