"""The experiment file: its spellings, its mistakes, and the changes that a running experiment refuses."""

import subprocess
import sys
from datetime import datetime

import numpy as np
import pytest

from stream_app import Engine, Experiment, UserError, wire
from stream_app.config.experiment import RewardRule
from stream_app.definition import Definition

HEAD = 'name = "checkout"\narms = ["control", "express"]\n'
DEVICES = 'group_by = "device"\ngroups = ["phone", "desk"]\n'
OBLIVIOUS = f'policy = "track_and_stop"\n{DEVICES}track_and_stop.mode = "oblivious"\n'
AMOUNT_GLR = 'reward.kind = "amount"\nstopping.rule = "glr"\n'
SEASONS = """[seasons]
timezone = "Europe/Paris"
groups = { weekend = { days = ["sat", "sun"] }, night = { hours = [22, 6] }, other = {} }
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "checkout.toml").write_text(HEAD + text, encoding="utf-8")
        return Experiment.load(tmp_path / "checkout.toml")

    return load


def test_keys_and_choices_take_any_case_and_dashes(load):
    given = load(
        'Policy = "Track-And-Stop"\n[Stopping]\nrule = "GLR"\nthreshold = "per_arm"\nMin-Duration = "2 Weeks"'
    )
    assert (given.policy, given.stopping.rule, given.stopping.threshold) == (
        "track_and_stop",
        "glr",
        "per-arm",
    )
    assert given.stopping.min_duration_ms == 14 * 86_400_000


def test_the_model_is_found_beside_the_file(load, tmp_path):
    assert load('model = "shop.model"').model == str(tmp_path / "shop.model")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('polcy = "ucb"', "unknown key 'polcy'. Did you mean 'policy'"),
        ('policy = "thomson"', "Did you mean 'thompson'"),
        ('[stopping]\ndeadlne = "3d"', "Did you mean 'deadline'"),
        ('window = "1h"', r"'window'. It belongs under \[reward\] or under \[\[guardrails\]\]"),
        ('[reward]\npolicy = "split"', "'policy'. It belongs at the top"),
        ("reward.window = 24", 'reward.window: must be text in "quotes"'),
        ("policy = ucb", "not valid TOML"),
        ("floor = 0", "sequence rule needs every arm to keep some traffic"),
        ("floor = nan", "floor must be from 0 to 1"),
        ("stopping.risk = 5", "5% is 0.05"),
        ("ucb.alpha = -1", "alpha must be 0 or more"),
        ("linucb.alpha = inf", "alpha must be 0 or more"),
        ('stopping.deadline = "soon"', "not a duration"),
        ('stopping = { min_duration = "9d", deadline = "1w" }', "deadline must not come before"),
        ('stopping = { rule = "none", deadline = "1w" }', "deadline needs a rule"),
        ('stopping.threshold = "proven"', 'threshold needs rule = "glr"'),
        ("stopping.sd = 3", 'sd needs kind = "amount"'),
        (AMOUNT_GLR, "glr rule needs the known variance"),
        (AMOUNT_GLR + "stopping.sd = 0", "sd must be above 0"),
        (DEVICES + "stopping.weights = { phone = 0 }", "at least one above 0"),
        (DEVICES + "stopping.weights = { phone = nan, desk = 1 }", "weights must be 0 or more"),
        ('group_by = "device"', "group_by needs its values"),
        (DEVICES + SEASONS, "both group_by and seasons"),
        (SEASONS.replace("Paris", "Pari"), "Did you mean 'Europe/Paris'"),
        (SEASONS.replace("Europe/Paris", "../x"), "unknown timezone"),
        (SEASONS.replace(", other = {}", ""), "no season covers mon at 6:00"),
        (SEASONS.replace("{ weekend", "{ all = {}, weekend"), "'weekend' never comes"),
        (SEASONS.replace("22, 6", "22, 25"), "hours takes two different whole hours"),
        (SEASONS.replace('"sat"', '"satur"'), "Did you mean 'sat'"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(load, text, message):
    with pytest.raises(UserError, match=rf"checkout\.toml: .*{message}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DEVICES + "stopping.weights = { fone = 1 }", "Did you mean 'phone'"),
        (OBLIVIOUS + "stopping.weights = { phone = 1, desk = 1 }", "oblivious mode never sees groups"),
        (AMOUNT_GLR + "world = { means = [1, 2], sd = 3 }", "glr rule needs the known variance"),
        (AMOUNT_GLR + DEVICES + "stopping.sd = [[1, 2]]", "a row for each of 2 arms"),
    ],
)
def test_a_mistake_that_needs_the_groups_is_refused_at_the_start(load, text, message):
    with pytest.raises(UserError, match=message):
        Engine(load(text))


def test_oblivious_mode_takes_weights_that_are_the_worlds_traffic(load):
    text = "stopping.weights = { phone = 3, desk = 1 }\nworld = { shares = [0.75, 0.25], means = [0.1, 0.2] }"
    assert Engine(load(OBLIVIOUS + text)).definition.weights.tolist() == [0.75, 0.25]


def test_seasons_follow_the_local_clock_through_its_changes(load):
    moments = {
        "2025-03-28T20:59Z": "other",  # 21:59 on a Friday in winter
        "2025-03-28T21:00Z": "night",
        "2025-03-28T23:00Z": "weekend",
        "2025-03-30T21:59Z": "weekend",  # the clocks have gone forward
        "2025-03-30T22:00Z": "night",
        "2025-03-31T04:00Z": "other",
    }
    engine = Engine(load(SEASONS))
    times = np.array([int(datetime.fromisoformat(moment).timestamp() * 1000) for moment in moments])
    together = engine.grouping.profiles({}, times).groups
    assert [engine.definition.groups[group] for group in together] == list(moments.values())
    assert [engine.assign(time, timestamp=time).group for time in times.tolist()] == list(moments.values())


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("", "stopping.risk = 0.1", "stopping differs"),
        ("", 'policy = "linucb"', "only linucb keeps"),
        ('policy = "split"', 'policy = "track_and_stop"\ntrack_and_stop.mode = "active"', "their own way"),
        (SEASONS, SEASONS.replace("Paris", "London"), "seasons differs"),
        (
            "seasons.groups = { a = { hours = [0, 9] }, b = { hours = [6, 24] } }",
            "seasons.groups = { b = { hours = [6, 24] }, a = { hours = [0, 9] } }",
            "another order",
        ),
    ],
)
def test_a_change_that_would_void_the_verdict_is_refused(load, before, after, reason):
    with pytest.raises(UserError, match=f"would void its verdict: .*{reason}"):
        Engine(load(before)).definition.updated(load(after))


def test_a_stored_experiment_may_change_its_policy_and_floor(load):
    stored = wire.unpack(wire.pack(Engine(load(SEASONS)).definition), Definition)
    updated = stored.updated(load(f'policy = "thompson"\nfloor = 0.1\n{SEASONS}'))
    assert updated.changes_from(stored) == ["policy: ucb → thompson", "floor: 0.04 → 0.1"]


def test_the_vocabulary_loads_without_the_compiler():
    code = "import sys, stream_app.status, stream_app.tallies; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_misspelt_choice_is_refused_in_python_too():
    with pytest.raises(UserError, match=r"policy: unknown value 'tompson'.*thompson"):
        Experiment(name="a", arms=("a", "b"), policy="tompson")
    with pytest.raises(UserError, match="kind: unknown value 'Binary'"):
        RewardRule(kind="Binary")
