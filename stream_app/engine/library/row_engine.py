"""One experiment's assigner and learner in memory, wired to each other as topics wire them in a worker."""

from stream_app.arrays import Rows
from stream_app.config.experiment import Experiment
from stream_app.definition import Definition
from stream_app.durations import now
from stream_app.engine.assigner.assigner import Assigner
from stream_app.engine.assigner.grouping import Grouping, Profiles
from stream_app.engine.assigner.trial import Current
from stream_app.engine.learner.learner import Learner
from stream_app.errors import require
from stream_app.events import Alert
from stream_app.model import Model
from stream_app.status import Status


def model_for(experiment: Experiment, given: Model | None) -> Model | None:
    """The model given, or else the one that the experiment names."""
    return Model.load(experiment.model) if given is None and experiment.model else given


class RowEngine:
    """Takes VISIT and REWARD rows unchecked, and learns only when told to. Replay and simulation drive it."""

    def __init__(
        self,
        experiment: Experiment,
        model: Model | None = None,
        *,
        seed: int = 0,
        time: int | None = None,
        growth: float = 0.0,
        monitored: bool = False,
        assigner: Assigner | None = None,
    ) -> None:
        require(0 <= growth <= 1, f"growth is {growth}. Give a share from 0 to 1, such as 0.01.")
        self.time = now() if time is None else time
        self.grouping = Grouping(experiment, model_for(experiment, model))
        self.definition = Definition(experiment=experiment, groups=self.grouping.groups, started_at=self.time)
        self.learner = Learner(self.definition, self.grouping, refresh=growth, monitored=monitored)
        self._alerts: list[Alert] = []
        self._id, self._assigner = self.definition.id, assigner or Assigner(seed=seed)
        self._assigner.follow([Current(self.definition, self.grouping, self.learner.plan)])
        self._trial = self._assigner.trials[self._id]

    def preview_rows(self, visits: Rows, profiles: Profiles) -> Rows:
        return self._trial.preview(visits, profiles)

    def assign_rows(self, visits: Rows, profiles: Profiles) -> Rows:
        return self._assigner.assign(self._id, visits, profiles)

    def reward_rows(self, rewards: Rows) -> None:
        self._assigner.reward(rewards)

    def advance(self, time: int) -> None:
        """Move the clock to these epoch milliseconds, and close the windows that have ended by then."""
        self.time = max(self.time, int(time))
        self._assigner.advance(self.time)
        for _ in self._assigner.close():
            pass

    def close_all(self) -> None:
        self.advance(self.time + max(ledger.lifetime for ledger in self._trial.ledgers))

    def learn(self) -> None:
        """Pass on what the assigner has seen, and take up the learner's plan."""
        if tallies := self._assigner.tallies(self.time):
            self._alerts += self.learner.learn(tallies)
            self._trial.plan = self.learner.plan

    @property
    def alerts(self) -> list[Alert]:
        self.learn()
        return self._alerts

    def status(self) -> Status:
        self.learn()
        return self.learner.status()
