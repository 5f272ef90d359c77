"""Feeds a log to the engine row by row, each reward known before the next."""

import numpy as np
from msgspec import structs

from stream_app.arrays import Floats, Ints, Rows
from stream_app.config.experiment import Experiment
from stream_app.engine.engine import Engine
from stream_app.engine.enrolling import NEW
from stream_app.engine.grouping import Profiles
from stream_app.engine.rows import REWARD, VISIT
from stream_app.offline.runs import Progress

LOOK_AHEAD = 16  # rows tried at once for the next that can be used; it doubles while none can
REPORT_EVERY = 1000


def immediate(experiment: Experiment) -> Experiment:
    """The experiment with windows that close at once, so that its clock can follow the log's."""
    reward = structs.replace(experiment.reward, window="1ms", grace=None, event=None)
    return structs.replace(experiment, reward=reward)


def play(
    engine: Engine,
    profiles: Profiles,
    rewards: Floats,
    times: Ints | None,
    rng: np.random.Generator,
    progress: Progress | None = None,
) -> tuple[Ints, Ints]:
    """Rejection replay (Li et al., 2011): a row counts if the log has a reward for the arm chosen.

    Returns the rows that were enrolled, and their arms.
    """
    rows = np.flatnonzero(~np.isnan(rewards).all(axis=1))
    profiles, rewards = profiles.take(rows), rewards[rows]
    known = ~np.isnan(rewards)
    visits = np.zeros(len(rows), VISIT)
    visits["key"], visits["check"] = rng.integers(1, 2**63, (2, len(rows)))
    used: list[int] = []
    arms: list[int] = []
    row, reach = 0, LOOK_AHEAD
    while row < len(rows) and engine.learner.plan.enrol.any():
        ahead = slice(row, row + reach)
        choices = engine.preview_rows(visits[ahead], profiles.take(ahead))
        matched = known[ahead][np.arange(len(choices)), choices["arm"]]
        usable = matched & (choices["reason"] == NEW)
        first = int(usable.argmax())
        found = bool(usable[first])
        passed = first + 1 if found else len(choices)
        # Visitors whom the plan turns away are offered too, since active mode counts them.
        offered = row + matched[:passed].nonzero()[0]
        row, reach = row + passed, LOOK_AHEAD if found else 2 * reach
        if times is not None:
            engine.advance(int(times[rows[row - 1]]))
        batch = visits[offered]
        batch["timestamp"] = batch["read_at"] = engine.time
        engine.assign_rows(batch, profiles.take(offered))
        if found:
            used.append(row - 1)
            arms.append(int(choices["arm"][first]))
            _settle(engine, batch[-1:], rewards[row - 1, arms[-1]])
            if progress and len(used) % REPORT_EVERY == 0:
                progress(row / len(rows))
    return rows[used], np.array(arms, np.int64)


def _settle(engine: Engine, visit: Rows, value: float) -> None:
    if value:
        key, check, _, time, _ = visit.item()
        engine.reward_rows(np.array([(key, check, 0, time, time, 0, 0, value)], REWARD))
    engine.close_all()
    engine.learn()
