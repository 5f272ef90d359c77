"""Feeds a log to the engine in order, as many visitors at a time as a live plan serves."""

import math

import numpy as np
from msgspec import structs

from stream_app.arrays import Floats, Ints, Rows
from stream_app.config.experiment import Experiment
from stream_app.engine.assigner.enrolling import NEW
from stream_app.engine.assigner.grouping import Profiles
from stream_app.engine.library.row_engine import RowEngine
from stream_app.engine.rows import REWARD, VISIT
from stream_app.offline.runs import Progress

LOOK_AHEAD = 16  # the fewest rows tried at once; it doubles while none of them can be used
REPORTS = 200


def immediate(experiment: Experiment) -> Experiment:
    """The experiment with windows that close at once, so that its clock can follow the log's."""
    reward = structs.replace(experiment.reward, window="1ms", grace=None, event=None)
    return structs.replace(experiment, reward=reward)


def play(
    engine: RowEngine,
    profiles: Profiles,
    rewards: Floats,
    times: Ints | None,
    rng: np.random.Generator,
    growth: float,
    progress: Progress | None = None,
) -> tuple[Ints, Ints]:
    """Rejection replay (Li et al., 2011): a row counts if the log has a reward for the arm chosen.

    Each plan serves `growth` more visitors, or at least one, whose rewards are known before the next plan.
    Returns the rows that were enrolled, and their arms.
    """
    rows = np.flatnonzero(~np.isnan(rewards).all(axis=1))
    profiles, rewards = profiles.take(rows), rewards[rows]
    visits = np.zeros(len(rows), VISIT)
    visits["key"], visits["check"] = rng.integers(1, 2**63, (2, len(rows)))
    visits["timestamp"] = engine.time if times is None else times[rows]
    arms = np.full(len(rows), -1)
    row = enrolled = reported = 0
    reach = LOOK_AHEAD
    while row < len(rows) and engine.learner.plan.enrol.any():
        ahead = slice(row, row + reach)
        choices = engine.preview_rows(visits[ahead], profiles.take(ahead))
        earned = rewards[ahead][np.arange(len(choices)), choices["arm"]]
        matched, wanted = ~np.isnan(earned), max(math.ceil(growth * enrolled), 1)
        used = (matched & (choices["reason"] == NEW)).nonzero()[0][:wanted]
        passed = int(used[-1]) + 1 if len(used) == wanted else len(choices)
        if times is not None:
            engine.advance(int(times[rows[row + passed - 1]]))
        visits["read_at"][row : row + passed] = engine.time
        # Visitors whom the plan turns away are offered too, since active mode counts them.
        offered = row + matched[:passed].nonzero()[0]
        engine.assign_rows(visits.take(offered), profiles.take(offered))
        if len(used):
            arms[row + used] = choices["arm"][used]
            _settle(engine, visits, row + used, earned[used])
        row, enrolled = row + passed, enrolled + len(used)
        reach = LOOK_AHEAD + 3 * passed // 2 if len(used) == wanted else min(2 * reach, len(rows))
        if progress and row > reported + len(rows) / REPORTS:
            progress((reported := row) / len(rows))
    return rows[arms >= 0], arms[arms >= 0]


def _settle(engine: RowEngine, visits: Rows, used: Ints, values: Floats) -> None:
    if len(earners := values.nonzero()[0]):
        rewards, rows = np.zeros(len(earners), REWARD), used[earners]
        rewards["key"], rewards["check"] = visits["key"][rows], visits["check"][rows]
        rewards["timestamp"], rewards["read_at"] = visits["timestamp"][rows], engine.time
        rewards["value"] = values[earners]
        engine.reward_rows(rewards)
    engine.close_all()
    engine.learn()
