"""The assigner: one partition's visitors in every experiment. Columns in, tallies out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from stream_app import wire
from stream_app.arrays import Bools, Rows
from stream_app.durations import MINUTE, SECOND
from stream_app.engine.assigner.grouping import Profiles
from stream_app.engine.assigner.ledger import Ledger, LedgerExtent
from stream_app.engine.assigner.trial import Current, Trial
from stream_app.engine.assigner.waiting import WaitingRewards
from stream_app.engine.state.log import Extent
from stream_app.engine.state.store import Records, Store, take
from stream_app.tallies import Tally

NEVER = -(2**62)
SLICES_PER_TALLY = 16  # keeps a tally of the largest experiment within one Kafka record


class Head(Struct):
    watermark: int
    void_before: int
    rewards: Extent
    ledgers: dict[str, LedgerExtent]


class Report(NamedTuple):
    """What the learner last heard from this partition about a ledger."""

    oldest_plan: int
    revision: int
    watermark: int
    accepted: int
    rejected: int


class Assigner:
    def __init__(self, partition: int = 0, partitions: int = 1, *, seed: int = 0) -> None:
        self._partition, self._partitions, self._seed = partition, partitions, seed
        self.trials: dict[str, Trial] = {}  # by the definition's id
        self.watermark = self._void_before = NEVER
        self._waiting = WaitingRewards()
        self._losses: list[str] = []
        self._accepted = self._rejected = 0  # since this process took the partition
        self._reports: dict[str, Report] = {}  # by the ledger's name
        self._extents: dict[str, LedgerExtent] = {}  # of the ledgers that are unchanged since they were saved
        self._deleted: list[Ledger] = []
        self._obsolete: list[str] = []

    def follow(self, experiments: Iterable[Current]) -> None:
        """Take up new experiments, revisions and plans, and let go of any experiment that is missing."""
        known, self.trials = self.trials, {}
        for current in experiments:
            if (trial := known.pop(current.definition.id, None)) is None:
                trial = Trial(current, self._waiting, self._seed)
                for ledger in trial.ledgers:
                    self._reports[ledger.name] = Report(0, 0, NEVER, self._accepted, self._rejected)
            trial.follow(current)
            self.trials[current.definition.id] = trial
        for ledger in _ledgers(known):
            self._deleted.append(ledger)
            del self._reports[ledger.name]
        self._waiting.harms = [event for trial in self.trials.values() for event in trial.ledger.harms]

    def assign(self, experiment: str, visits: Rows, profiles: Profiles) -> Rows:
        self._accepted += len(visits)
        return self.trials[experiment].assign(visits, profiles, self.watermark)

    def reward(self, rewards: Rows) -> Bools:
        """Returns which of them have met their visitor already."""
        first = self._waiting.add(rewards)
        self._accepted += len(rewards)
        for ledger in _ledgers(self.trials):
            ledger.join(first, self.watermark)
        return self._waiting.log.rows()["matched"][first:]

    def count_input(self, *, raw: int, rejected: int) -> None:
        """Note events that came as neither visit nor reward. Each experiment hears of them all."""
        self._accepted += raw
        self._rejected += rejected

    def advance(self, watermark: int) -> None:
        """Every input from before this time has been seen, so windows that ended by then are due."""
        self.watermark = max(self.watermark, watermark)
        longest = max((ledger.lifetime for ledger in _ledgers(self.trials)), default=0)
        if len(orphans := self._waiting.expire(self.watermark - longest)):
            for trial in self.trials.values():
                trial.ledger.count_orphans(orphans)

    def lose(self, description: str, *, rewards_until: int | None) -> None:
        """Input was deleted unread. Windows that could have had a lost reward are void, never zero."""
        self._losses.append(description)
        if rewards_until is not None:
            self._void_before = max(self._void_before, rewards_until)

    @property
    def is_behind(self) -> bool:
        return any(ledger.is_due(self.watermark) for ledger in _ledgers(self.trials))

    def close(self) -> Iterator[tuple[Trial, Rows]]:
        """Close due windows a slice at a time, for as long as the caller takes their outcomes."""
        for trial in self.trials.values():
            for ledger in trial.ledgers:
                while ledger.is_due(self.watermark):
                    outcomes = ledger.close_slice(self.watermark, self._void_before)
                    if ledger is trial.ledger:
                        yield trial, outcomes

    def tallies(self, time: int) -> list[Tally]:
        """The news for the learner. Even an idle partition has some, as scoring waits for its oldest plan."""
        tallies = []
        for trial in self.trials.values():
            for ledger in trial.ledgers:
                if tally := self._tally(trial, ledger, time):
                    tallies += _split(tally)
                    ledger.start_tally()
        self._losses = []
        return tallies

    def _tally(self, trial: Trial, ledger: Ledger, time: int) -> Tally | None:
        last, oldest_plan = self._reports[ledger.name], ledger.oldest_plan(trial.plan.version)
        report = Report(
            oldest_plan, trial.definition.revision, self.watermark, self._accepted, self._rejected
        )
        overdue = report.watermark - last.watermark >= min(max(ledger.lifetime // 10, SECOND), MINUTE)
        if ledger.changed:
            self._extents.pop(ledger.name, None)
        elif report[:2] == last[:2] and not overdue and not self._losses:
            return None
        self._reports[ledger.name] = report
        return Tally(
            experiment=trial.definition.id,
            revision=report.revision,
            partition=self._partition,
            partitions=self._partitions,
            time=time,
            watermark=self.watermark,
            held_back=ledger.held_back(self.watermark),
            oldest_plan=oldest_plan,
            live=ledger.live,
            traffic=ledger.traffic,
            # A guardrail's events are no rewards, and must not be counted among them.
            counts=ledger.counts if ledger is trial.ledger else np.zeros_like(ledger.counts),
            delays=ledger.delays,
            moments=ledger.moments if ledger.moments.size and ledger.changed else None,
            closed=ledger.closed,
            lost=self._losses,
            accepted=report.accepted - last.accepted,
            rejected=report.rejected - last.rejected,
            guardrail=ledger.guardrail,
            ids=ledger.ids,
        )

    def save(self, store: Store) -> None:
        """Write what has changed. Call it after `tallies`, since untallied counts are not stored."""
        while self._deleted:
            self._deleted.pop().erase(store)
        while self._obsolete:
            del store[self._obsolete.pop()]
        self._extents = {
            ledger.name: self._extents.get(ledger.name) or ledger.save(store)
            for ledger in _ledgers(self.trials)
        }
        head = Head(self.watermark, self._void_before, self._waiting.log.save(store), self._extents)
        store["assigner"] = wire.pack(head)

    def restore(self, records: Records) -> None:
        """Load a store into an assigner that follows the current experiments and has seen no input."""
        head = take(records, "assigner", Head)
        self.watermark, self._void_before = head.watermark, head.void_before
        self._waiting.log.restore(records, head.rewards)
        ledgers = {ledger.name: ledger for ledger in _ledgers(self.trials)}
        for name, extent in head.ledgers.items():
            if name in ledgers:
                ledgers[name].restore(records, extent)
            else:
                self._obsolete += [key for key in records if key.startswith(f"{name}/")]


def _ledgers(trials: dict[str, Trial]) -> list[Ledger]:
    return [ledger for trial in trials.values() for ledger in trial.ledgers]


def _split(tally: Tally) -> list[Tally]:
    """The same sums in tallies of bounded size. None claims to be done with what a later one holds."""
    parts = []
    while len(tally.closed) > SLICES_PER_TALLY:
        closed, rest = tally.closed[:SLICES_PER_TALLY], tally.closed[SLICES_PER_TALLY:]
        parts.append(
            structs.replace(tally, closed=closed, oldest_plan=rest[0].plan, held_back=tally.watermark)
        )
        tally = structs.replace(
            tally,
            closed=rest,
            live=np.zeros_like(tally.live),
            traffic={},
            counts=np.zeros_like(tally.counts),
            delays=np.zeros_like(tally.delays),
            moments=None,
            lost=[],
            accepted=0,
            rejected=0,
            ids=None,
        )
    return [*parts, tally]
