"""A log of past visitors: the arm that each was shown, with what probability, and their reward."""

from copy import copy
from typing import Self

import numpy as np

from stream_app.arrays import Floats, Ints
from stream_app.engine.assigner.grouping import Grouping, Profiles
from stream_app.errors import UserError, suggestion
from stream_app.model.features import category, folded
from stream_app.tables.table import Table

NO_ARM = -1  # the row's arm is not one of the experiment's


class Log:
    """`rewards[row, arm]` is NaN where the log does not say. Times are epoch milliseconds."""

    def __init__(
        self,
        table: Table,
        arms: tuple[str, ...],
        *,
        arm: str | None = None,
        reward: str | None = None,
        label: str | None = None,
    ) -> None:
        self.table = table
        self.times: Ints | None = None
        self.probabilities: Floats | None = None  # of the arm shown; None where all arms were as likely
        self.rewards: Floats
        if label is not None and arm is None and reward is None:
            self.arms = self._arms(label, arms)
            self.rewards = (self.arms[:, None] == np.arange(len(arms))).astype(np.float64)
        elif label is None and arm is not None and reward is not None:
            self.arms = self._arms(arm, arms)
            shown = self.arms[:, None] == np.arange(len(arms))
            self.rewards = np.where(shown, table.numbers(reward, required=True)[:, None], np.nan)
        else:
            raise UserError("name the log's columns with --arm and --reward, or with --label alone")

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Ints) -> Self:
        part = copy(self)
        part.table, part.arms, part.rewards = self.table.take(rows), self.arms[rows], self.rewards[rows]
        part.times = None if self.times is None else self.times[rows]
        part.probabilities = None if self.probabilities is None else self.probabilities[rows]
        return part

    def evened(self, rng: np.random.Generator) -> Self:
        """The log as if all arms had been equally likely for everyone (Langford et al., 2008).

        Each row is weighted by 1/p. The engine takes whole visitors, so the weight is the row's chance
        of keeping its reward.
        """
        if self.probabilities is None:
            return self
        least = self.probabilities[self.arms != NO_ARM].min(initial=1.0)
        kept = rng.random(len(self)) * self.probabilities < least
        even = copy(self)
        even.rewards, even.probabilities = np.where(kept[:, None], self.rewards, np.nan), None
        return even

    def profiles(self, grouping: Grouping) -> Profiles:
        columns = {
            feature.name: self.table.column(feature.name, feature.kind) for feature in grouping.features
        }
        return grouping.profiles(columns, np.zeros(len(self), np.int64) if self.times is None else self.times)

    def _arms(self, column: str, arms: tuple[str, ...]) -> Ints:
        values = self.table.categories(column)
        numbers = {folded(category(arm)): number for number, arm in enumerate(arms)}
        by_value = {value: numbers.get(folded(value), NO_ARM) for value in set(values)}
        found = np.fromiter(map(by_value.__getitem__, values), np.int64, len(values))
        for number, arm in enumerate(arms):
            if number not in by_value.values():
                hint = suggestion(arm, sorted(filter(None, by_value)))
                raise UserError(f"{self.table.name}: no row of {column!r} has the arm {arm!r}. {hint}")
        return found
