"""The whole engine in memory, for one experiment: the code that a worker runs, without Kafka."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from stream_app.arrays import Rows
from stream_app.config.experiment import Experiment
from stream_app.definition import Definition
from stream_app.durations import now
from stream_app.engine.grouping import Grouping, Profiles
from stream_app.engine.inbox import Inbox
from stream_app.engine.intake import Fetched, Intake
from stream_app.engine.learner import Learner
from stream_app.engine.packet import Reading
from stream_app.engine.trial import Current
from stream_app.errors import UserError
from stream_app.events import Alert, Assignment, Timestamp
from stream_app.model import Model
from stream_app.status import Status


class _Record(NamedTuple):
    offset: int
    timestamp: int
    value: bytes | None


class Engine:
    """Assigns visitors, joins rewards and learns. Its clock moves only when you call `advance`.

    With `monitored`, it raises health alerts too, as a worker does.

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
        monitored: bool = False,
    ) -> None:
        if model is None and experiment.model:
            model = Model.load(experiment.model)
        self.time = now() if time is None else time
        self.grouping = Grouping(experiment, model)
        self.definition = Definition(experiment=experiment, groups=self.grouping.groups, started_at=self.time)
        self.learner = Learner(self.definition, self.grouping, refresh=0, monitored=monitored)
        self._alerts: list[Alert] = []
        self._intake, self._inbox, self._offset = Intake(1), Inbox(seed=seed), 0
        self._assigner = self._inbox.assigner
        self._inbox.follow([Current(self.definition, self.grouping, self.learner.plan)])
        self._trial = self._assigner.trials[self.definition.id]

    def assign(
        self, visitor_id: str | int, features: Mapping[str, Any] | None = None, *, timestamp: Timestamp = None
    ) -> Assignment:
        return self.assign_many([{"visitor_id": visitor_id, "features": features, "timestamp": timestamp}])[0]

    def assign_many(self, visits: Iterable[Mapping[str, Any]]) -> list[Assignment]:
        """Assign visits, shaped as on the visits topic, under one plan."""
        self.learn()
        return self._send(
            ({"experiment": self.definition.name, **visit} for visit in visits), has_rewards=False
        )

    def reward(self, visitor_id: str | int, value: float = 1, **fields: Any) -> None:
        """`fields` are a reward's others: `event`, `timestamp` and `reward_id`."""
        self.reward_many([{"visitor_id": visitor_id, "value": value, **fields}])

    def reward_many(self, rewards: Iterable[Mapping[str, Any]]) -> None:
        self._send(rewards, has_rewards=True)

    def advance(self, time: int) -> None:
        """Move the clock to these epoch milliseconds, and close the windows that have ended by then."""
        self.time = max(self.time, time)
        self._assigner.advance(self.time)
        for _ in self._assigner.close():
            pass

    def close_all(self) -> None:
        self.advance(self.time + max(ledger.lifetime for ledger in self._trial.ledgers))

    @property
    def alerts(self) -> list[Alert]:
        self.learn()
        return self._alerts

    def status(self) -> Status:
        self.learn()
        return self.learner.status()

    # Replay and simulation work in columns, and say when to learn.

    def preview_rows(self, visits: Rows, profiles: Profiles) -> Rows:
        return self._trial.preview(visits, profiles)

    def assign_rows(self, visits: Rows, profiles: Profiles) -> Rows:
        return self._assigner.assign(self.definition.id, visits, profiles)

    def reward_rows(self, rewards: Rows) -> None:
        self._assigner.reward(rewards)

    def learn(self) -> None:
        """Pass on what the assigner has seen, and take up the learner's new plan."""
        if tallies := self._assigner.tallies(self.time):
            self._alerts += self.learner.learn(tallies)
            self._trial.plan = self.learner.plan

    def _send(self, events: Iterable[Mapping[str, Any]], *, has_rewards: bool) -> list[Assignment]:
        start = self._offset
        payloads = (msgspec.json.encode(event, enc_hook=_plain) for event in events)
        records = [_Record(offset, self.time, payload) for offset, payload in enumerate(payloads, start)]
        self._offset += len(records)
        reading = Reading("memory", 0, has_rewards, 0, start, self._offset)
        output = self._inbox.receive(
            [packet for _, packet in self._intake.route([Fetched(reading, records)], self.time)]
        )
        if output.rejected:
            first = min(output.rejected, key=lambda rejected: rejected.offset)
            raise UserError(
                f"{len(output.rejected)} of {len(records)} events were rejected, and the rest counted. "
                f"Number {first.offset - start + 1}: {first.detail}"
            )
        return output.assignments


def _plain(value: Any) -> Any:
    """numpy's arrays and numbers, and pandas' series."""
    if not hasattr(value, "tolist"):
        raise UserError(
            f"an event cannot hold a {type(value).__name__}; use numbers, text and lists of numbers"
        )
    return value.tolist()
