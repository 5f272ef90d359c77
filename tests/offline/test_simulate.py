import math
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from stream_app import Engine, Experiment, UserError, fit, simulate
from stream_app.durations import DAY, HOUR
from stream_app.engine.assigner.enrolling import CHOICE
from stream_app.events import Alert
from stream_app.offline.simulation.scenario import Scenario
from stream_app.offline.simulation.simulate import _steps
from stream_app.offline.simulation.traffic import Traffic
from stream_app.offline.simulation.truth import Truth

EVEN = {"floor": 1}
GREEDY = {"floor": 0, "stopping": {"rule": "none"}, "ucb": {"alpha": 0.4}}
AMOUNTS = {"reward": {"kind": "amount"}}
WEEKENDS = {
    "seasons": {"timezone": "Asia/Tokyo", "groups": {"weekend": {"days": ["sat", "sun"]}, "other": {}}}
}


def experiment(world, **settings):
    arms = list("abcd")[: len(world["means"])]
    return Experiment.from_dict({"name": "test", "arms": arms, "world": world} | settings)


def test_a_clear_test_finds_the_truth_and_ends_early():
    result = simulate(experiment({"means": [0.2, 0.4, 0.05]}, policy="split"), runs=10, visits=50_000)
    assert (result.runs, result.finished_share, result.wrong_share) == (10, 1, 0)
    assert result.mean_visits < 3000
    for run in result.results:
        assert run.verdicts["b"] == "better"
        assert run.verdicts["c"] in ("worse", "not_better")
        assert run.stop_visits == run.visits


def test_a_bandit_runs_to_the_last_visit_and_loses_less_than_an_even_split():
    world = {"shares": [0.75, 0.25], "means": [[0.1, 0.5], [0.3, 0.1]]}
    even, bandit = (simulate(experiment(world, **more), runs=4, visits=10_001) for more in (EVEN, GREEDY))
    assert even.mean_visits == bandit.mean_visits == 10_001
    assert even.mean_regret == pytest.approx(10_001 * (0.75 * 0.2 + 0.25 * 0.4) / 2, rel=0.02)
    assert bandit.mean_regret < even.mean_regret / 5


def test_results_follow_the_seed_and_not_the_workers(tmp_path):
    """From a script with no main guard, which a process that imports it again would run again."""
    script = tmp_path / "script.py"
    script.write_text(
        "from stream_app import Engine, Experiment, simulate\n"
        "test = Experiment.from_dict({'name': 'test', 'arms': ['a', 'b'], 'world': {'means': [0.1, 0.2]}})\n"
        "print([run.regret for run in simulate(test, runs=4, visits=500, seed=7, workers=2).results])"
    )
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    test = experiment({"means": [0.1, 0.2]})
    regrets = [run.regret for run in simulate(test, runs=4, visits=500, seed=7, workers=1).results]
    assert printed == f"{regrets}\n"
    assert len(set(regrets)) == 4
    assert simulate(test, runs=1, visits=500, seed=8).mean_regret not in regrets


@pytest.mark.parametrize(
    ("means", "weights", "kind", "group", "wrong"),
    [
        ([[0.1, 0.2], [0.1, 0.2]], None, "better", None, True),
        ([[0.1, 0.2], [0.1, 0.2]], None, "worse", None, True),
        ([[0.1, 0.2], [0.1, 0.2]], None, "not_better", None, False),
        ([0.1, 0.104], None, "better", None, False),
        ([0.1, 0.104], None, "not_better", None, False),
        ([0.1, 0.105], None, "not_better", None, True),
        ([0.1, 0.09], None, "worse", None, False),
        ([[0.1, 0.2], [0.12, 0.18]], None, "better", None, False),
        ([[0.1, 0.2], [0.12, 0.18]], {"x": 1, "y": 1}, "better", None, True),
        ([[0.1, 0.2], [0.12, 0.18]], {"x": 1, "y": 1}, "worse", None, True),
        ([[0.1, 0.2], [0.12, 0.18]], {"y": 1}, "worse", None, False),
        ([[0.1, 0.2], [0.12, 0.18]], None, "best_in_group", "x", False),
        ([[0.1, 0.2], [0.12, 0.18]], None, "best_in_group", "y", True),
        ([[0.1, 0.2], [0.12, 0.195]], None, "best_in_group", "y", False),
    ],
)
def test_which_claims_are_wrong(means, weights, kind, group, wrong):
    settings = {"group_by": "g", "groups": ["x", "y"], "stopping": {"weights": weights}}
    truth = Truth(Scenario.of(experiment({"shares": [0.8, 0.2], "means": means}, **settings)))
    details = {"alert_id": "", "experiment": "", "risk": 0, "rule": "", "visitors": 0, "timestamp": 0}
    assert truth.contradicts(Alert(kind=kind, arm="b", group=group, message="", **details)) == wrong


def test_false_verdicts_are_counted():
    tie = experiment({"means": [0.5, 0.5]}, policy="split", stopping={"risk": 0.5, "margin": 0})
    result = simulate(tie, runs=30, visits=2000, workers=1)
    assert 0 < result.wrong_share == result.finished_share <= 0.5


def test_the_forecast_counts_days_beside_the_textbook_size():
    world = {"means": [0.1, 0.15], "visits_per_day": 1000}
    result = simulate(experiment(world, policy="split", traffic=0.5), runs=10, workers=1)
    visits, days = result.visits_to_finish, result.days_to_finish
    assert visits.fixed_size == 2 * 683  # (1.96 + 0.8416)² (0.09 + 0.1275) / 0.05²
    assert days.fixed_size == pytest.approx(1366 / 500 + 1, abs=0.01)
    assert days.median == pytest.approx(visits.median / 500, abs=0.01)
    assert 1 < days.median <= days.percentile_90 < 30


def test_unfinished_runs_count_against_the_forecast():
    result = simulate(experiment({"means": [0.1, 0.101]}), runs=3, visits=200)
    assert result.visits_to_finish.median == math.inf
    assert result.as_dict()["visits_to_finish"]["median"] is None
    assert "raise --visits" in repr(result)


def test_the_last_windows_close_after_the_last_visit():
    world = {"means": [0.1, 0.5], "visits_per_day": 1e6, "delays": "3h"}
    [run] = simulate(experiment(world, **EVEN), runs=1, visits=2000).results
    assert run.verdicts == {"b": "better"}
    assert 1 < run.stop_days < 1.1
    assert run.rates[0] == pytest.approx([0.1, 0.5], abs=0.05)


def test_the_clock_picks_the_season_in_local_time():
    world = {"means": [[0, 0.5], [1, 0.5]], "visits_per_day": 240}
    test = experiment(world, **WEEKENDS, **EVEN)
    assert Scenario.of(test).shares == pytest.approx([2 / 7, 5 / 7])
    assert np.isnan(simulate(test, runs=1, visits=5 * 240).results[0].rates[0]).all()
    assert simulate(test, runs=1, visits=5 * 240 + 20).results[0].rates[0].tolist() == [0, 1]


def test_steps_end_with_each_cycle_so_the_learner_finds_the_seasons_true_shares():
    scenario = Scenario.of(experiment({"means": [0.1, 0.1], "visits_per_day": 700}, **WEEKENDS))
    truth, rng = Truth(scenario), np.random.default_rng(0)
    engine = Engine(scenario.experiment, time=scenario.definition.started_at)
    steps = list(_steps(scenario, engine, Traffic(scenario, truth, rng), 100 * 700, growth=0.01))
    assert engine.learner.evidence.weights() == pytest.approx([2 / 7, 5 / 7], abs=1e-4)
    assert len(steps) < 800


SLIDES = {"shares": [0.4, 0.5, 0.1], "means": [[0.1, 0.4, 0.3], [0.2, 0.5, 0.2], [0.5, 0.1, 0.1]]}


@pytest.mark.parametrize(
    ("mode", "time", "first"),
    [("active", 1750.04, [0.1029, 0.1654, 0.1552]), ("oblivious", 15646.8, 0.4969)],
)
def test_track_and_stop_reports_its_optimum_and_counts_only_the_enrolled(mode, time, first):
    stopping = {"rule": "glr", "weights": dict.fromkeys("xyz", 1) if mode == "active" else None}
    settings = {"policy": "track_and_stop", "track_and_stop": {"mode": mode}, "stopping": stopping}
    result = simulate(experiment(SLIDES | {"visits_per_day": 1000}, **settings), runs=1, visits=1000)
    assert result.as_dict()["characteristic_time"] == pytest.approx(time, rel=1e-5)
    assert result.as_dict()["optimal_weights"][0] == pytest.approx(first, abs=1e-4)
    trace = result.results[0].trace
    assert result.mean_visits == 1000
    assert (trace["day"][trace["visits"] < 1000].max() > 1.5) == (mode == "active")


def test_the_glr_takes_the_worlds_sd_as_known():
    test = experiment(
        {"means": [10, 12], "sd": 4}, **AMOUNTS, policy="track_and_stop", stopping={"rule": "glr"}
    )
    result = simulate(test, runs=2)
    assert result.characteristic_time == pytest.approx(8 * 4**2 / 2**2)
    assert [run.verdicts for run in result.results] == [{"b": "better"}] * 2


def test_a_deadline_ends_a_run_unfinished():
    world = {"means": [0.1, 0.1], "visits_per_day": 100}
    result = simulate(experiment(world, policy="split", stopping={"deadline": "3d"}), runs=1)
    assert (result.mean_visits, result.finished_share, result.wrong_share) == (300, 0, 0)


def rewards_of(world, arm, count=200_000, **settings):
    """Shows one arm to everyone. Returns the rewards, and the visit's time for each."""
    scenario, rng = Scenario.of(experiment(world, **settings)), np.random.default_rng(1)
    traffic, start = Traffic(scenario, Truth(scenario), rng), scenario.definition.started_at
    visits, profiles = traffic.arrive(count, start, scenario.gap or 0.0)
    choices = np.zeros(count, CHOICE)
    choices["arm"], choices["group"] = arm, profiles.groups
    traffic.respond(visits, choices)
    early, late = traffic.rewards(start + DAY), traffic.rewards(start + 1000 * DAY)
    assert (early["timestamp"] <= start + DAY).all()
    assert (late["timestamp"] > start + DAY).all()
    rewards, times = np.concatenate([early, late]), dict(visits[["key", "timestamp"]].tolist())
    rewards["timestamp"] -= start
    return rewards, np.array([times[key] for key in rewards["key"].tolist()]) - start


def test_delays_differ_by_arm_and_end_within_the_window():
    world = {"means": [0.2, 0.2, 0.2], "visits_per_day": 1e5, "delays": ["0s", "1h", "30d"]}
    for arm, hours in enumerate([0, 1, 11.93]):
        rewards, visited = rewards_of(world, arm)
        delays = rewards["timestamp"] - visited
        assert len(rewards) == pytest.approx(40_000, rel=0.02)
        assert delays.mean() / HOUR == pytest.approx(hours, rel=0.02)
        assert delays.max() <= DAY


def test_base_rates_step_and_drift():
    drift = [{"day": 1, "factor": 1.5}, {"day": 2, "until": 3, "factor": 0.25}]
    _, visited = rewards_of({"means": [0.4, 0.4], "visits_per_day": 50_000, "drift": drift}, 0)
    ramp = 0.6 * 0.75 / math.log(4)
    assert np.bincount(visited // DAY) / 50_000 == pytest.approx([0.4, 0.6, ramp, 0.15], abs=0.01)


@pytest.mark.parametrize("shape", [{}, {"distribution": "lognormal", "buyers": 0.2}])
def test_amounts_have_the_mean_and_sd_asked_for_and_a_cap_moves_the_truth(shape):
    world = {"means": [3, 4], "sd": 10, **shape}
    amounts = np.zeros(200_000)
    values = rewards_of(world, 1, **AMOUNTS)[0]["value"]
    amounts[: len(values)] = values
    assert (amounts.mean(), amounts.std()) == pytest.approx((4, 10), rel=0.02)
    assert np.mean(amounts != 0) == pytest.approx(shape.get("buyers", 1), rel=0.02)
    capped = Truth(Scenario.of(experiment(world, reward={"kind": "amount", "cap": 20})))
    assert capped.means[0, 1] == pytest.approx(np.minimum(amounts, 20).mean(), rel=0.02)


def test_only_the_named_event_is_what_visitors_send():
    test = experiment({"means": [1, 1]}, reward={"event": "order"}, **EVEN)
    assert simulate(test, runs=1, visits=50).results[0].rates.tolist() == [[1, 1]]


def test_spread_gives_each_run_its_own_lifts():
    scenario = Scenario.of(experiment({"means": [0.1, 0.1], "arm_spread": 0.12, "cell_spread": 0.09}))
    means = [Truth(scenario, np.random.default_rng(run)).means for run in range(500)]
    assert np.log(means).std() == pytest.approx(0.15, rel=0.1)


def test_the_worlds_groups_stand_in_for_a_models(tmp_path):
    world, path = {"means": [[0.1, 0.2], [0.2, 0.1]]}, tmp_path / "groups.model"
    assert Scenario.of(experiment(world, model=str(path))).definition.groups == ("group 1", "group 2")
    fit(pa.table(dict.fromkeys("xy", [0] * 300 + [1] * 100)), reward="y").save(path)
    scenario = Scenario.of(experiment(world, model=str(path)))
    assert (scenario.definition.groups, scenario.shares.tolist()) == (("g1", "g2"), [0.75, 0.25])


def test_rules_that_count_days_are_left_out_of_a_world_with_no_clock():
    test = experiment({"means": [0.1, 0.5]}, policy="split", stopping={"deadline": "2d"})
    result = simulate(test, runs=1)
    assert result.finished_share == 1
    assert "without deadline" in repr(result)


@pytest.mark.parametrize(
    ("world", "settings", "message"),
    [
        ({"means": [5, 6]}, {}, "5% is 0.05"),
        ({"means": [0.1, 0.1]}, {"arms": ["a", "b", "c"]}, "2 rows for 3 arms"),
        ({"means": [0.1, 0.1]}, {"world": None}, r"needs a \[world\]"),
        ({"means": [[0.1, 0.2], [0.1]]}, {}, "row 2 of means has 1 numbers for 2 groups"),
        ({"means": [0.1, 0.1], "shares": [0.5, 0.2]}, {}, "add up to 1"),
        ({"means": [0.1, math.nan]}, {}, "finite"),
        (
            {"means": [0.1, 0.1], "shares": [0.5, 0.5]},
            {"group_by": "g", "groups": list("xyz")},
            "has 2 groups",
        ),
        ({"means": [0.1, 0.1]}, WEEKENDS, "add visits_per_day"),
        ({"means": [0.1, 0.1], "delays": "1h"}, {}, "add visits_per_day"),
        ({"means": [0.8, 0.1], "visits_per_day": 9, "drift": [{"day": 1, "factor": 2}]}, {}, "above 1"),
        ({"means": [1, 2]}, AMOUNTS, "add sd"),
        ({"means": [0.1, 0.2], "sd": 1}, {}, "describe amounts"),
        ({"means": [5, 5], "sd": 1, "buyers": 0.1}, AMOUNTS, "zeros alone make an sd of 15"),
        ({"means": [0.1, 0.1]}, {"traffic": 0}, "nobody would be enrolled"),
        ({"means": [0.1, 0.1], "mean": 1}, {}, "Did you mean 'means'"),
    ],
)
def test_a_world_that_cannot_be_is_refused(world, settings, message):
    with pytest.raises(UserError, match=message):
        simulate(Experiment.from_dict({"name": "test", "arms": ["a", "b"], "world": world} | settings))


@pytest.mark.parametrize("option", [{"runs": 0}, {"visits": 1.5}, {"seed": -1}, {"workers": 0}])
def test_counts_must_be_whole(option):
    with pytest.raises(UserError, match=f"{next(iter(option))} must be a whole number"):
        simulate(experiment({"means": [0.1, 0.1]}), **option)


def test_results_come_as_data_frames():
    result = simulate(experiment({"means": [0.1, 0.5]}, **EVEN), runs=3, visits=400)
    runs, trace = result.per_run.to_pandas(), result.trace.to_pandas()
    assert runs["verdict_b"].tolist() == ["better"] * 3
    assert trace.groupby("run")["regret"].last().tolist() == runs["regret"].tolist()
    assert trace.groupby("run")["visits"].is_monotonic_increasing.all()
    assert trace["day"].isna().all()
