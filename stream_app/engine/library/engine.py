"""The library's front door: the code that a worker runs, for one experiment, without Kafka."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_app.config.experiment import Experiment
from stream_app.durations import SECOND
from stream_app.engine.assigner.enrolling import NEW
from stream_app.engine.learner.learner import REFRESH
from stream_app.engine.library import arguments
from stream_app.engine.library.arguments import Values
from stream_app.engine.library.assignments import Assignments
from stream_app.engine.library.frames import FrameReader
from stream_app.engine.library.row_engine import RowEngine
from stream_app.engine.rows import REWARD, VISIT
from stream_app.events import REASONS, Assignment, Timestamp
from stream_app.model import Model


class Engine(RowEngine):
    """Assigns visitors, joins rewards and learns. Its clock moves only when you call `advance`.

    Like a worker, it makes a new plan after `growth` more events, as a share of those so far.
    With `monitored`, it raises health alerts too.

    >>> engine = Engine(Experiment(name="checkout", arms=("control", "express")))
    >>> engine.assign("visitor-1").reason
    'new'
    >>> engine.reward("visitor-1")
    >>> engine.close_all()
    >>> engine.status().closed
    1
    """

    def __init__(
        self,
        experiment: Experiment,
        model: Model | None = None,
        *,
        seed: int = 0,
        time: int | None = None,
        growth: float = REFRESH,
        monitored: bool = False,
    ) -> None:
        super().__init__(experiment, model, seed=seed, time=time, growth=growth, monitored=monitored)
        self._features = FrameReader(self.grouping.features)
        self._visit = np.zeros(1, VISIT)
        self._timestamp = self._visit["timestamp"]
        self._groups = (*self.definition.groups, None)
        # A reward needs no answer, so single ones are joined together when something depends on them.
        self._rewards = bytearray()
        self._events_left, self._learnt_at = 0.0, self.time

    def assign(
        self, visitor_id: str | int, features: Mapping[str, Any] | None = None, *, timestamp: Timestamp = None
    ) -> Assignment:
        visitor_id, key, time = arguments.one_visit(self._visit, visitor_id, timestamp, self.time)
        profiles = self.grouping.profiles(self._features.one(features), self._timestamp)
        self._keep_up()
        _, arm, group, plan, probability, reason = self.assign_rows(self._visit, profiles).item()
        self._events_left -= reason == NEW
        experiment = self.definition.experiment
        return Assignment(
            experiment.name,
            visitor_id,
            key.hex(),
            experiment.arms[arm],
            self._groups[group],
            probability,
            plan,
            time,
            REASONS[reason],
        )

    def assign_many(
        self, visitor_ids: Values, features: Any = None, *, timestamps: Values | None = None
    ) -> Assignments:
        """Assign these visitors under one plan. `features` is a data frame, or a mapping of columns."""
        with arguments.batch(visitor_ids, "visits") as batch:
            visits = batch.rows(VISIT, timestamps, self.time)
            columns = self._features.many(features, batch)
        profiles = self.grouping.profiles(columns, visits["timestamp"])
        self._keep_up()
        choices = self.assign_rows(visits, profiles)
        self._events_left -= int(np.count_nonzero(choices["reason"] == NEW))
        return Assignments(self.definition, batch.visitor_ids, visits, choices)

    def reward(
        self,
        visitor_id: str | int,
        value: float = 1,
        *,
        event: str | None = None,
        timestamp: Timestamp = None,
        reward_id: str | int | None = None,
    ) -> None:
        self._rewards += arguments.one_reward(visitor_id, value, event, timestamp, reward_id, self.time)
        self._events_left -= 1

    def reward_many(
        self,
        visitor_ids: Values,
        values: Values | float = 1,
        *,
        event: str | None = None,
        timestamps: Values | None = None,
        reward_ids: Values | None = None,
    ) -> None:
        """Reward these visitors, all for the same `event`. Those who earned nothing need no reward."""
        with arguments.batch(visitor_ids, "rewards") as batch:
            rewards = batch.rewards(values, event, timestamps, reward_ids, self.time)
        self._join()
        self.reward_rows(rewards)
        self._events_left -= len(rewards)

    def advance(self, time: int) -> None:
        self._join()
        super().advance(time)

    def learn(self) -> None:
        self._join()
        super().learn()
        self._events_left, self._learnt_at = self.learner.events_to_plan, self.time

    def _keep_up(self) -> None:
        """Learn if a plan is due, or if time has passed, which may have brought a verdict."""
        if self._events_left < 0 or self.time >= self._learnt_at + SECOND:
            self.learn()

    def _join(self) -> None:
        if self._rewards:
            rewards, self._rewards = np.frombuffer(self._rewards, REWARD), bytearray()
            self.reward_rows(rewards)
