"""UCB and LinUCB against the paper's rules written plainly, and what our departures from them achieve."""

import math

import numpy as np
import pyarrow as pa
import pytest

from stream_app import Engine, UserError, fit, limits, simulate
from stream_app.durations import DAY, HOUR
from stream_app.engine.assigner.grouping import Grouping
from stream_app.model.features import Series
from tests.engine.pipeline import Pipeline, experiment
from tests.model.contexts import matrix
from tests.policies.crowd import TWO_GROUPS, Crowd

EXACT = {"floor": 0, "stopping": {"rule": "none"}}
SHAPES = [[0.0, 0.0, 5.0], [5.0, 0.0, 0.0], [0.0, 5.0, 0.0]]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    history = {
        "days": [SHAPES[n] for n in rng.integers(3, size=300)],
        "age": rng.normal(40, 10, 300),
        "reward": rng.random(300),
    }
    return fit(pa.table(history), reward="reward", features="days,age", clusters=3)


def best_of(indices):
    return [arm for arm, index in enumerate(indices) if index >= max(indices) - 1e-9]


@pytest.mark.parametrize("alpha", [0, 0.25, 1])
def test_ucb_chooses_as_the_paper_does(alpha):
    engine = Engine(experiment(arms="abc", ucb={"alpha": alpha}, **EXACT, **TWO_GROUPS), growth=0)
    rng, played, earned = np.random.default_rng(0), np.zeros((2, 3)), np.zeros((2, 3))
    for visitor in range(400):
        group = rng.integers(2)
        indices = [
            total / n + alpha * math.sqrt(2 * math.log(played[group].sum()) / n) if n else math.inf
            for n, total in zip(played[group], earned[group], strict=True)
        ]
        assignment = engine.assign(visitor, {"device": ("phone", "desk")[group]})
        arm = "abc".index(assignment.arm)
        assert arm in best_of(indices)
        assert assignment.probability == pytest.approx(1 / len(best_of(indices)))
        played[group, arm] += 1
        if rng.random() < [[0.3, 0.5, 0.4], [0.6, 0.2, 0.4]][group][arm]:
            earned[group, arm] += 1
            engine.reward(visitor)


@pytest.mark.parametrize("with_model", [True, False])
def test_linucb_chooses_as_the_paper_does(model, with_model):
    settings = {"policy": "linucb", "linucb": {"alpha": 0.7}, "reward": {"kind": "amount"}, **EXACT}
    engine = Engine(
        experiment(arms="abc", **settings, **({} if with_model else TWO_GROUPS)),
        model if with_model else None,
        growth=0,
    )
    width = model.design.width if with_model else 2
    rng, a, b = np.random.default_rng(0), [np.eye(width) for _ in "abc"], np.zeros((3, width))
    for visitor in range(400):
        kind, age = rng.integers(3), rng.normal(40, 10)
        columns = {"days": Series.from_lists([SHAPES[kind]]), "age": np.array([age])}
        x = matrix(model, columns)[0] if with_model else np.eye(2)[kind % 2]
        indices = [
            x @ np.linalg.solve(a[arm], b[arm]) + 0.7 * math.sqrt(x @ np.linalg.solve(a[arm], x))
            for arm in range(3)
        ]
        features = {"days": SHAPES[kind], "age": age, "device": ("phone", "desk")[kind % 2]}
        arm = "abc".index(engine.assign(visitor, features).arm)
        assert arm in best_of(indices)
        reward = rng.normal(0.5 * (arm == kind), 0.5)
        engine.reward(visitor, reward)
        a[arm] += np.outer(x, x)
        b[arm] += reward * x


def shop(p, rounds, *, restarting=False):
    """Each shape of series has its own best arm. Rewards come a round after their visits."""
    rng = np.random.default_rng(0)
    for turn in range(rounds):
        for number in range(90):
            p.visit(
                90 * turn + number, features={"days": SHAPES[number % 3], "age": None if number < 9 else 30}
            )
        assignments = p.run(after=HOUR // 2)
        if restarting:
            p.restart()
        right = [a for a in assignments if "abc"[int(a.visitor_id) % 3] == a.arm]
        for assignment in right:
            if rng.random() < 0.5:
                p.reward(assignment.visitor_id)
    return len(right) / 90


def test_linucb_learns_each_contexts_arm_through_restarts_and_then_forgets_the_contexts(model):
    steady, restarted = (
        Pipeline(experiment(arms="abc", policy="linucb"), model=model, partitions=1) for _ in range(2)
    )
    assert shop(steady, 12) == shop(restarted, 12, restarting=True) > 0.9
    assert steady.assignments == restarted.assignments
    assert any("/contexts/" in key for key in restarted.stores[0])
    restarted.run(after=DAY)
    assert not any("/contexts/" in key for key in restarted.stores[0])


def test_linucb_with_contexts_estimates_lifts_without_bias(model):
    """The variant wins in one context and loses in the other, so its own visitors flatter it."""
    crowd = Crowd(policy="linucb", model=model, stopping={"rule": "none"}, floor=0.2)
    for _ in range(60):
        kinds = crowd.rng.random(2000) < 0.25
        labels_and_ages = np.stack([kinds, np.full(2000, np.nan)])
        visits, choices = crowd.visit(2000, context=model.design.rows(labels_and_ages))
        rates = np.array([[0.2, 0.1], [0.5, 0.8]])[kinds.astype(int), choices["arm"]]
        crowd.reward(visits, crowd.rng.random(2000) < rates)
        crowd.engine.close_all()
        crowd.engine.learn()
    low, high = crowd.engine.status().arms[0].interval
    assert -0.15 < low < 0 < high < 0.15


def wide_model(levels):
    values = [f"v{n % levels}" for n in range(20 * levels)]
    return fit(pa.table({"kind": values, "other": values, "reward": [0, 1] * 10 * levels}), reward="reward")


def test_linucb_refuses_a_context_too_wide_for_a_kafka_record():
    arms = [f"arm{n}" for n in range(limits.ARMS)]
    with pytest.raises(UserError, match="gives linucb 36 columns, and the limit with 32 arms is 35"):
        Grouping(experiment(arms=arms, policy="linucb"), wide_model(18))


def test_records_fit_in_kafka_at_the_limits():
    """The pipeline checks each tally and plan. One backlog makes a tally with the most slices."""
    model, arms = wide_model(17), [f"arm{n}" for n in range(limits.ARMS)]
    model.groups = tuple(f"g{n}" for n in range(limits.CELLS // limits.ARMS))
    model.shares = (1 / len(model.groups),) * len(model.groups)
    p = Pipeline(experiment(arms=arms, policy="linucb"), model=model, partitions=1)
    for turn in range(40):
        for number in range(30 + turn):
            p.visit(f"{turn}/{number}", features={"kind": "v1"})
        p.run()
    p.visit("last", features={"kind": "v1"})
    p.run(after=DAY)
    assert p.status().plan > 30
    assert max(len(record) for store in p.stores.values() for record in store.values()) < 1_000_000


def test_a_regression_on_plain_numbers_gets_a_constant():
    model = fit(pa.table({"age": [20.5, 40.5] * 20, "reward": [0, 1] * 20}), reward="reward", features="age")
    grouping = Grouping(experiment(policy="linucb"), model)
    context = grouping.profiles({"age": np.array([30.5])}, np.zeros(1, int)).context
    assert context.tolist() == [[(0, 0), (1, 1)]]


def test_pending_visitors_count_by_the_share_of_their_reward_that_would_show():
    crowd, waiting = Crowd(policy="split", window="24h", stopping={"rule": "none"}), []
    for _ in range(72):
        visits, choices = crowd.visit(2000)
        crowd.reward(visits, (choices["arm"] == 0) & (crowd.rng.random(2000) < 0.1))
        waiting.append(visits[(choices["arm"] == 1) & (crowd.rng.random(2000) < 0.1)])
        if len(waiting) > 15:
            crowd.reward(waiting.pop(0), 1)
        crowd.wait(HOUR)
    evidence = crowd.engine.learner.evidence
    assert (evidence.live["reward"] / evidence.live["visitors"])[0, 1] < 0.085
    assert (evidence.live["reward"] / evidence.exposure())[0] == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize("policy", ["ucb", "thompson"])
def test_a_group_that_is_an_exception_finds_its_own_arm(policy):
    rates = [[0.1, 0.7]] * 7 + [[0.8, 0.1]]
    crowd = Crowd(policy=policy, group_by="g", groups=list("stuvwxyz"), **EXACT).play(
        rates, steps=150, size=8
    )
    assert crowd.plan.probabilities.argmax(axis=1).tolist() == [1] * 7 + [0]


def test_pooling_loses_less_where_arms_rank_alike():
    world = {"means": [[0.1] * 24, [0.13] * 24]}
    pooled, apart = (
        simulate(experiment(policy="thompson", thompson={"pooled": on}, world=world), runs=4, visits=10_000)
        for on in (True, False)
    )
    assert pooled.mean_regret < 0.75 * apart.mean_regret


@pytest.mark.parametrize("policy", ["ucb", "thompson", "linucb"])
def test_a_bandit_still_reaches_its_verdict(policy):
    """The rates of Hillstrom's e-mail test, where a bandit left alone starves the control."""
    for seed in range(5):
        crowd = Crowd("abc", policy=policy, seed=seed).play([0.106, 0.183, 0.151], steps=70)
        assert crowd.verdicts["b"] == "better"
