import numpy as np
import pandas as pd
import pytest

from stream_app import Experiment, UserError, fit, replay
from stream_app.durations import DAY
from stream_app.engine.library.row_engine import RowEngine
from stream_app.model.features import Feature
from stream_app.offline.replay.imputation import impute
from stream_app.offline.replay.reading import read_log

COLUMNS = {"arm": "arm", "reward": "reward"}
BY_DEVICE = {"group_by": "device", "groups": ["phone", "desk"]}
EVEN = {"floor": 1}
GREEDY = {"floor": 0, "stopping": {"rule": "none"}, "ucb": {"alpha": 0.4}}
MONDAY = 1_704_067_200_000


def experiment(**settings):
    return Experiment.from_dict({"name": "test", "arms": ["a", "b"]} | settings)


def log(rows, chance_of_b=lambda phone, place: 0.5):
    """Arm a earns 0.1. Arm b earns 0.9 on phones and 0.1 elsewhere, so an even split earns 0.3."""
    rng = np.random.default_rng(rows)
    phone = rng.random(rows) < 0.5
    chance = np.broadcast_to(chance_of_b(phone, np.linspace(0, 1, rows)), rows)
    b = rng.random(rows) < chance
    frame = {"device": np.where(phone, "phone", "desk"), "age": rng.normal(40, 9, rows)}
    frame |= {"arm": np.where(b, "b", "a"), "reward": (rng.random(rows) < np.where(b & phone, 0.9, 0.1)) * 1}
    return pd.DataFrame(frame), np.where(b, chance, 1 - chance)


def confounded(phone, place):
    return np.where(phone, 0.8, 0.3)


def test_a_row_is_used_when_the_policy_picks_its_arm():
    even, learning = (
        replay(experiment(**more), log(3000)[0], **COLUMNS) for more in (EVEN, BY_DEVICE | GREEDY)
    )
    assert even.rows == 3000
    assert even.used == pytest.approx(1500, abs=90)
    assert even.mean_reward == pytest.approx(0.3, abs=0.035)
    assert learning.mean_reward == pytest.approx(0.49, abs=0.04)
    assert ("better", "b") in [(alert.kind, alert.arm) for alert in even.alerts]


def test_labels_use_every_row_and_give_regret():
    labels = pd.DataFrame({"best": ["b", "b", "a", "b", "neither"] * 100})
    result = replay(experiment(**GREEDY), labels, label="best")
    assert result.used == 500
    assert 0.5 < result.mean_reward <= 0.62
    assert result.per_run["regret"].to_pylist() == [pytest.approx(400 - 500 * result.mean_reward)]
    assert "100 rows name none" in repr(result)


def test_unequal_fixed_shares_do_not_tilt_the_result():
    result = replay(experiment(**EVEN), log(8000, lambda *_: 0.85)[0], **COLUMNS)
    assert result.mean_reward == pytest.approx(0.3, abs=0.04)  # the rows as they are would give 0.44
    assert result.used == pytest.approx(0.15 * 8000, rel=0.1)


@pytest.mark.parametrize("impute", [None, "nearest"])
def test_probabilities_undo_the_confounding(impute):
    frame, probabilities = log(5000, confounded)
    result = replay(
        experiment(**EVEN), frame.assign(p=probabilities), **COLUMNS, probability="p", impute=impute
    )
    assert result.mean_reward == pytest.approx(0.3, abs=0.035)
    assert result.status.arms[0].rate == pytest.approx(0.5, abs=0.06)  # b's own rows average 0.68


@pytest.mark.parametrize(
    ("chance", "settings", "change", "message"),
    [
        (confounded, BY_DEVICE, None, r"depends on 'device'.*--probability COL\.$"),
        (confounded, {}, None, "depends on 'device'.*--ignore 'device'"),
        (confounded, {}, lambda f: f.assign(device=(f.device == "phone") * 1), "depends on 'device'"),
        (
            confounded,
            {},
            lambda f: f.assign(device=[[1.0] * len(d) for d in f.device]),
            "depends on 'device'",
        ),
        (lambda _, place: 0.3 + 0.4 * place, {}, None, "place in the file"),
        (
            lambda _, place: place,
            {},
            lambda f: f.assign(timestamp=MONDAY + f.index).sample(frac=1),
            "the time",
        ),
    ],
)
def test_a_log_that_is_not_randomised_is_refused(chance, settings, change, message):
    frame = log(3000, chance)[0]
    with pytest.raises(UserError, match=message):
        replay(experiment(**settings), change(frame) if change else frame, **COLUMNS)


def test_sound_logs_pass_whatever_else_they_hold():
    for rows in range(20, 2000, 90):
        frame = log(rows, lambda *_: 0.3)[0]
        frame = frame.assign(
            id=frame.index, name=frame.index.astype(str) + "x", spend=frame.reward * frame.age
        )
        frame = frame.assign(timestamp=MONDAY + 60_000 * frame.index, page=frame.arm, empty=None)
        read = read_log(experiment(), frame.sort_values("arm"), None, **COLUMNS, ignore=["page"])
        assert read.table.numbers("id").tolist() == list(range(rows))


@pytest.mark.parametrize(
    ("change", "message"), [(lambda p: 100 * p, "Write 25% as 0.25"), (lambda p: 1 - p, "stand for")]
)
def test_probabilities_must_be_those_of_the_arm_shown(change, message):
    frame, probabilities = log(3000, confounded)
    with pytest.raises(UserError, match=message):
        replay(experiment(), frame.assign(p=change(probabilities)), **COLUMNS, probability="p")


def test_imputing_uses_every_row():
    result = replay(experiment(**BY_DEVICE, **GREEDY), log(1500)[0], **COLUMNS, impute="nearest")
    assert result.used == 1500
    assert result.mean_reward == pytest.approx(0.49, abs=0.05)


@pytest.mark.parametrize("kind", ["number", "series", "category"])
def test_an_imputed_reward_is_a_like_visitors_on_that_arm(kind):
    rng = np.random.default_rng(0)
    level, b = rng.integers(5, size=1000), rng.integers(2, size=1000)
    feature = {"number": level, "category": [f"v{x}" for x in level], "series": [[x, 9.0] for x in level]}
    frame = pd.DataFrame({"x": feature[kind], "arm": np.where(b, "b", "a"), "reward": level + 10 * b})
    read = read_log(experiment(), frame, None, **COLUMNS)
    rewards = impute(read, [Feature("x", kind)], np.zeros(1000, np.int64), rng)
    assert rewards.tolist() == [[x, x + 10] for x in level]


def test_imputing_draws_widely_among_equals_and_from_anyone_when_none_is_near():
    frame = pd.DataFrame({"arm": ["a", "b"] * 500, "reward": np.arange(1000)})
    read, groups = read_log(experiment(), frame, None, **COLUMNS), np.zeros(1000, np.int64)
    groups[0] = 1
    rewards = impute(read, [], groups, np.random.default_rng(0))
    assert (rewards % 2 == [0, 1]).all()
    assert len(set(rewards[::2, 1])) > 250


def test_each_run_refits_on_its_own_share_and_plays_the_rest():
    rng = np.random.default_rng(0)
    x = rng.random(600)
    frame = pd.DataFrame({"x": x, "best": np.where(x < 0.5, "a", "b")})
    useless = fit(frame.assign(x=rng.random(600)), reward="best=a")
    test = experiment(**GREEDY)
    options = {"label": "best", "model": useless, "runs": 3, "workers": 1}
    refitted, kept = (
        replay(test, frame, fit_share=0.3, **options),
        replay(test, frame, **options),
    )
    assert (refitted.rows, refitted.used, refitted.runs) == (600, 420, 3)
    assert kept.mean_reward < 0.6 < 0.9 < refitted.mean_reward
    assert refitted.sd_reward == pytest.approx(refitted.per_run.to_pandas()["mean_reward"].std())
    assert refitted.sd_reward > 0
    assert replay(test, frame, fit_share=0.3, **options).as_dict() == refitted.as_dict()


@pytest.mark.parametrize("where", [None, "arm=a", "device=phone"])
def test_a_model_is_not_judged_on_the_rows_that_it_was_fitted_on(where):
    def visitors(seed):
        frame, rng = log(2000)[0], np.random.default_rng(seed)
        x = rng.random(len(frame))
        return frame.assign(x=np.where(rng.random(len(x)) < 0.1, np.nan, x), reward=rng.random(len(x)) < x)

    model = fit(visitors(1), reward="reward", features="x", where=where)
    options = {"model": model, **COLUMNS}
    seen, fresh = (replay(experiment(), visitors(seed), **options) for seed in (1, 2))
    assert seen.status == replay(experiment(), visitors(1), fit_share=0.3, **options).status
    assert ["fits it again" in repr(result) for result in (seen, fresh)] == [True, False]


def test_seasons_come_from_the_time_column():
    seasons = {"groups": {"weekend": {"days": ["sat", "sun"]}, "other": {}}}
    frame = pd.DataFrame({"best": ["a", "b"] * 350, "at": MONDAY + np.arange(700) * DAY // 100})
    with pytest.raises(UserError, match="--timestamp"):
        replay(experiment(seasons=seasons), frame, label="best")
    status = replay(experiment(seasons=seasons), frame[::-1], label="best", timestamp="at").status
    assert sum(cell.visitors for cell in status.cells if cell.group == "weekend") == 200
    assert status.as_of == pytest.approx(frame["at"].max(), abs=1000)


def test_rows_outside_the_groups_are_reported():
    frame = log(100)[0]
    assert "rows have a 'device' that" in repr(
        replay(experiment(**BY_DEVICE), frame.replace("desk", "tv"), **COLUMNS)
    )
    with pytest.raises(UserError, match="all 100 rows have a 'device' that is not among"):
        replay(experiment(**BY_DEVICE), frame.assign(device=None), **COLUMNS)


def test_data_made_with_the_replays_own_seed_is_not_tied_to_its_choices():
    b = np.random.default_rng(0).random(2000) < 0.7
    frame = pd.DataFrame({"arm": np.where(b, "b", "a"), "reward": b})
    assert replay(experiment(**EVEN), frame, **COLUMNS, seed=0).mean_reward == pytest.approx(0.5, abs=0.06)


def test_rewards_count_as_the_experiment_says():
    frame = pd.DataFrame({"arm": ["a", "b"] * 50, "reward": 30})
    rules = [{"event": "order"}, {"kind": "amount"}, {"kind": "amount", "cap": 20}]
    results = [replay(experiment(reward=rule), frame, **COLUMNS) for rule in rules]
    assert [result.mean_reward for result in results] == [1, 30, 20]
    assert [result.trace["mean_reward"][-1].as_py() for result in results] == [1, 30, 20]


@pytest.mark.parametrize("settings", [{"policy": "split"}, {"traffic": 0.001}])
def test_rows_that_cannot_be_used_cost_no_steps(settings, monkeypatch):
    steps, preview = [], RowEngine.preview_rows
    monkeypatch.setattr(RowEngine, "preview_rows", lambda *given: steps.append(1) or preview(*given))
    result = replay(experiment(**settings), log(100_000)[0], **COLUMNS)
    assert result.used > 0
    assert len(steps) < 700


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": "arm"}, "--arm and --reward"),
        ({"arm": "device", "reward": "reward"}, "no row of 'device' has the arm 'a'"),
        (COLUMNS | {"impute": "mean"}, "Use --impute nearest"),
        (COLUMNS | {"fit_share": 30}, "30% is 0.3"),
        (COLUMNS | {"ignore": ["devise"]}, "Did you mean 'device'"),
        ({"label": "arm", "probability": "age"}, "takes no --probability"),
        (COLUMNS | {"model": "arm"}, "depend on 'arm', which is not known when a visitor arrives"),
    ],
)
def test_mistakes_name_their_fix(options, message):
    frame = log(200)[0]
    if "model" in options:
        options = options | {"model": fit(frame, reward="reward", features=[options["model"]])}
    with pytest.raises(UserError, match=message):
        replay(experiment(), frame, **options)
