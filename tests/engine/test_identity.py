"""One arm per visitor, and the acts of a person that overrule it."""

from collections import Counter

import pytest
from msgspec import structs
from scipy.stats import chi2_contingency, chisquare

from stream_app import UserError
from stream_app.durations import DAY
from tests.engine.pipeline import Pipeline, experiment

DEVICES = {"group_by": "device", "groups": ["phone", "desk"]}


def serve(p, count, name="test", **fields):
    for number in range(count):
        p.visit(number, name, **fields)
    return {a.visitor_id: a for a in p.run()}


def test_a_visitor_in_two_experiments_keeps_both_arms_and_groups_and_they_are_independent():
    p = Pipeline(experiment("one", **DEVICES), experiment("two", **DEVICES))
    first = {name: serve(p, 2000, name, features={"device": "phone"}) for name in ("one", "two")}
    p.run(after=DAY)
    p.restart()
    for name, before in first.items():
        after = serve(p, 2000, name, features={"device": "desk"})
        assert {
            key: structs.replace(a, reason="returning", timestamp=p.now) for key, a in before.items()
        } == after
        assert p.status(name).visitors == 2000
    pairs = Counter((first["one"][key].arm, first["two"][key].arm) for key in first["one"])
    assert chi2_contingency([[pairs[a, b] for a in "ab"] for b in "ab"]).pvalue > 0.01


def test_before_any_window_closes_traffic_is_spread_over_all_arms():
    p = Pipeline(experiment(arms="abcd"))
    for batch in range(100):
        for number in range(10):
            p.visit(f"{batch}-{number}")
        p.run(after=10)
    assert chisquare(list(Counter(a.arm for a in p.assignments).values())).pvalue > 0.01
    assert {a.arm for a in p.assignments} == set("abcd")


@pytest.mark.parametrize(("groups", "expected"), [(["phone"], None), (["phone", "Other"], "Other")])
def test_a_value_that_no_group_names_goes_to_other_or_is_not_enrolled_and_is_counted(groups, expected):
    p = Pipeline(experiment(group_by="device", groups=groups), partitions=1)
    for number, features in enumerate([{"device": "Phone "}, {"device": "tv"}, {"device": None}, {}, None]):
        p.visit(number, features=features)
    assert [a.group for a in p.run()] == ["phone", *[expected] * 4]
    assert (p.status().visitors, p.status().fallbacks) == (5 if expected else 1, 4)


def test_raising_traffic_moves_nobody():
    p = Pipeline(experiment(traffic=0.3))
    before = serve(p, 2000)
    enrolled = {key: a.arm for key, a in before.items() if a.reason == "new"}
    assert len(enrolled) == pytest.approx(600, abs=70)
    assert {a.arm for a in before.values() if a.reason == "not_enrolled"} == {"a"}
    p.define(p.definition().updated(experiment(traffic=1)))
    after = serve(p, 2000)
    assert {key: a.arm for key, a in after.items() if a.reason == "returning"} == enrolled
    assert p.status().visitors == 2000


def test_an_override_is_served_and_never_counted():
    p = Pipeline(experiment(overrides={"3": "b"}))
    served = serve(p, 10)
    assert (served["3"].arm, served["3"].reason, p.status().visitors) == ("b", "forced", 9)


def test_state_follows_arm_names_and_a_dropped_arms_visitors_get_the_control():
    p = Pipeline(experiment(arms="abcd"))
    before = serve(p, 400)
    p.define(p.definition().updated(experiment(arms="adb")))
    p.run()
    after = serve(p, 800)
    for key, a in before.items():
        assert (after[key].arm, after[key].reason) == (
            ("a", "arm_closed") if a.arm == "c" else (a.arm, "returning")
        )
    assert {a.arm for a in after.values() if a.reason == "new"} == set("abd")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"arms": "abc"}, "new arm"),
        ({"arms": "ba"}, "control"),
        ({"model": "another"}, "old model's groups"),
        ({"window": "2h"}, "old reward"),
        ({"stopping": {"risk": 0.2}}, "after seeing the data"),
    ],
)
def test_a_change_that_would_void_the_verdict_is_refused_with_the_reason(change, reason):
    with pytest.raises(UserError, match=reason):
        Pipeline(experiment()).definition().updated(experiment(**change))


def test_pause_serves_the_control_and_resume_gives_visitors_their_arms_back():
    p = Pipeline(experiment())
    before = serve(p, 50)
    p.define(p.definition().after("pause"))
    assert {(a.arm, a.reason) for a in serve(p, 100).values()} == {("a", "paused")}
    assert (p.status().state, p.status().visitors) == ("paused", 50)
    p.define(p.definition().after("resume"))
    assert {key: a.arm for key, a in serve(p, 50).items()} == {key: a.arm for key, a in before.items()}


def test_stop_serves_an_arm_per_group_and_can_be_rolled_back():
    p = Pipeline(experiment(**DEVICES))
    p.define(p.definition().stopped({"phone": "b"}))
    for device, arm in [("phone", "b"), ("desk", "a"), ("tv", "a")]:
        assert {(a.arm, a.reason) for a in serve(p, 9, features={"device": device}).values()} == {
            (arm, "stopped")
        }
    p.define(p.definition().stopped({}))
    assert {a.arm for a in serve(p, 9, features={"device": "phone"}).values()} == {"a"}


@pytest.mark.parametrize("while_down", [False, True])
def test_delete_frees_all_storage_and_a_reused_name_inherits_nothing(while_down):
    p = Pipeline(experiment(), experiment("other"))
    p.run()
    baseline = {name: set(store) for name, store in p.stores.items()}
    serve(p, 40_000)
    with pytest.raises(UserError, match="is running"):
        p.definition().after("delete")
    first = p.definition()
    p.define(first.stopped({}).after("delete"))
    if while_down:
        p.restart()
    p.run()
    kept = {name: {key for key in keys if not key.startswith("test@")} for name, keys in baseline.items()}
    assert {name: set(store) for name, store in p.stores.items()} == kept
    assert p.statuses[first.id] is None
    p.define(structs.replace(first, created=4, revision=4))
    assert {a.reason for a in serve(p, 10).values()} == {"new"}
