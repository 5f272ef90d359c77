"""Runs an experiment on a log of visitors who were given arms at random."""

from os import PathLike

import numpy as np
from msgspec import Struct

from stream_app.arrays import Floats, Ints, Rows
from stream_app.engine.engine import Engine
from stream_app.engine.enrolling import NEW
from stream_app.engine.grouping import Grouping, Profiles
from stream_app.engine.rows import REWARD, VISIT
from stream_app.errors import UserError, suggestion
from stream_app.events import Alert
from stream_app.experiment import Experiment
from stream_app.model import Model
from stream_app.model.features import category
from stream_app.offline.tables import Table, read_table
from stream_app.status import Status

LOOK_AHEAD = 16  # rows tried at once for the next one that can be used


class Replay(Struct, kw_only=True):
    rows: int
    used: int
    mean_reward: float | None
    alerts: list[Alert]
    status: Status


class Log:
    """Each row's reward for each arm; NaN where the log does not say."""

    def __init__(
        self, table: Table, arms: tuple[str, ...], *, arm: str | None, reward: str | None, label: str | None
    ) -> None:
        self.table = table
        if label is not None and arm is None and reward is None:
            self.rewards: Floats = (self._arms(label, arms)[:, None] == np.arange(len(arms))).astype(
                np.float64
            )
        elif label is None and arm is not None and reward is not None:
            shown = self._arms(arm, arms)[:, None] == np.arange(len(arms))
            self.rewards = np.where(shown, table.numbers(reward, required=True)[:, None], np.nan)
        else:
            raise UserError("name the log's columns with --arm and --reward, or with --label alone")

    def _arms(self, column: str, arms: tuple[str, ...]) -> Ints:
        values = [(value or "").strip() for value in self.table.categories(column)]
        numbers = {str(category(arm)).casefold(): number for number, arm in enumerate(arms)}
        found = np.array([numbers.get(value.casefold(), -1) for value in values], np.int64)
        for number, arm in enumerate(arms):
            if number not in found:
                hint = suggestion(arm, sorted(set(values)))
                raise UserError(f"{self.table.name}: no row of {column!r} has the arm {arm!r}. {hint}")
        return found

    def profiles(self, grouping: Grouping) -> Profiles:
        columns = {
            name: self.table.column(name, kind)
            for name, kind in ((f.name, f.kind) for f in grouping.features)
        }
        return grouping.profiles(columns, np.zeros(len(self.table), np.int64))


def replay(
    experiment: Experiment | str | PathLike[str],
    data: object,
    *,
    arm: str | None = None,
    reward: str | None = None,
    label: str | None = None,
    model: Model | None = None,
    seed: int = 0,
) -> Replay:
    """Rejection replay (Li et al., 2011): a row is used when the policy picks the arm that it was shown.

    Each reward is known before the next row. With `label`, the arm named in that column earns 1 and
    any other 0, so every row is used.
    """
    if not isinstance(experiment, Experiment):
        experiment = Experiment.load(experiment)
    log = Log(read_table(data), experiment.arms, arm=arm, reward=reward, label=label)
    engine = Engine(experiment, model, seed=seed)
    groups = log.profiles(engine.grouping).groups
    visits = _visits(len(groups), seed)
    row = 0
    while row < len(groups):
        ahead = slice(row, row + LOOK_AHEAD)
        choices = engine.preview_rows(visits[ahead], Profiles(groups[ahead]))
        rewards = log.rewards[ahead][np.arange(len(choices)), choices["arm"]]
        usable = np.flatnonzero((choices["reason"] == NEW) & ~np.isnan(rewards))
        if not len(usable):
            row += LOOK_AHEAD
            continue
        row += int(usable[0])
        _play(engine, visits[row : row + 1], Profiles(groups[row : row + 1]), rewards[usable[0]])
        row += 1
    status = engine.status()
    mean = sum(cell.reward_sum for cell in status.cells) / status.closed if status.closed else None
    return Replay(
        rows=len(groups), used=status.visitors, mean_reward=mean, alerts=engine.alerts, status=status
    )


def _visits(count: int, seed: int) -> Rows:
    visits = np.zeros(count, VISIT)
    visits["key"], visits["check"] = np.random.default_rng(seed).integers(1, 2**63, (2, count))
    return visits


def _play(engine: Engine, visit: Rows, profile: Profiles, value: float) -> None:
    visit["timestamp"] = visit["read_at"] = time = engine.time
    engine.assign_rows(visit, profile)
    if value:
        key, check, *_ = visit.item()
        engine.reward_rows(np.array([(key, check, 0, time, time, 0, 0, value)], REWARD))
    engine.close_all()
    engine.learn()
