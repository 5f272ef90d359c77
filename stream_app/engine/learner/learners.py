"""The learners of all experiments, as the one reader of the tallies topic."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from stream_app.engine.assigner.trial import Current
from stream_app.engine.learner.learner import Learner
from stream_app.engine.state.store import Records, Store
from stream_app.events import Alert
from stream_app.status import Status
from stream_app.tallies import Plan, Tally
from stream_app.timeline import Timeline, timeline_key


@dataclass
class Lessons:
    """Everything that must be committed together with the state it came from. None marks a deletion."""

    plans: dict[str, Plan | None] = field(default_factory=dict)
    statuses: dict[str, Status | None] = field(default_factory=dict)
    timelines: dict[str, Timeline | None] = field(default_factory=dict)  # by `timeline_key`
    alerts: list[Alert] = field(default_factory=list)


class Learners:
    def __init__(self) -> None:
        self.learners: dict[str, Learner] = {}  # by the definition's id
        self._unsaved: set[str] = set()
        self._deleted: list[Learner] = []
        self._obsolete: list[str] = []

    def follow(self, experiments: Iterable[Current]) -> None:
        known, self.learners = self.learners, {}
        for definition, grouping, _ in experiments:
            learner = known.pop(definition.id, None) or Learner(definition, grouping)
            learner.follow(definition)
            self.learners[definition.id] = learner
        self._deleted += known.values()

    def knows(self, tallies: Sequence[Tally]) -> bool:
        return all(
            tally.experiment in self.learners
            and tally.revision <= self.learners[tally.experiment].definition.revision
            for tally in tallies
        )

    def handle(self, tallies: Sequence[Tally], now: int = 0) -> Lessons:
        lessons = Lessons()
        deleted = {learner.definition.id for learner in self._deleted}
        for experiment in deleted.union(map(_owner, self._obsolete)):
            lessons.plans[experiment] = lessons.statuses[experiment] = None
            lessons.timelines[timeline_key(experiment)] = None
        by_experiment = defaultdict(list)
        for tally in tallies:
            if tally.experiment in self.learners:  # otherwise it has been deleted
                by_experiment[tally.experiment].append(tally)
        for experiment, its_tallies in by_experiment.items():
            learner = self.learners[experiment]
            plan = learner.plan
            lessons.alerts += learner.learn(its_tallies, now)
            lessons.statuses[experiment] = status = learner.status()
            learner.chronicle.forecast(learner.definition, status)
            if timeline := learner.chronicle.record(status):
                lessons.timelines[timeline_key(experiment)] = timeline
            if learner.plan is not plan:
                lessons.plans[experiment] = learner.plan
        self._unsaved.update(by_experiment)
        return lessons

    def save(self, store: Store) -> None:
        while self._deleted:
            self._deleted.pop().erase(store)
        while self._obsolete:
            del store[self._obsolete.pop()]
        while self._unsaved:
            self.learners[self._unsaved.pop()].save(store)

    def restore(self, records: Records) -> None:
        stored = set(map(_owner, records))
        for experiment in stored & self.learners.keys():
            self.learners[experiment].restore(records)
        self._obsolete = [key for key in records if _owner(key) not in self.learners]


def _owner(key: str) -> str:
    return key.partition("/")[0]
