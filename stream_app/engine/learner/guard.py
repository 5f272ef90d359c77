"""One guardrail in the learner: the verdicts' confidence sequence, on the rate of a harmful event."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from stream_app import wire
from stream_app.definition import Definition
from stream_app.engine.learner.scoring import ScoringQueue
from stream_app.engine.state.store import Records, Store, take
from stream_app.evidence import Evidence
from stream_app.stopping.sequence import ConfidenceSequence
from stream_app.stopping.verdicts import Estimate
from stream_app.tallies import Tally


class _Stored(Struct):
    oldest_plans: dict[int, int]
    unscored: tuple[int, int]
    arrays: dict[str, np.ndarray]


class Guard:
    def __init__(self, definition: Definition, number: int) -> None:
        self.event = definition.experiment.guardrails[number].event
        self._number, self._key = number, f"{definition.id}/guardrail/{number}"
        self._rule = ConfidenceSequence(definition.guarding(number), within_groups=False)
        self.queue = ScoringQueue(f"{self._key}/unscored")
        self._oldest_plans: dict[int, int] = {}  # by partition

    def harmful(self, tallies: Sequence[Tally], evidence: Evidence) -> Iterator[tuple[int, Estimate]]:
        """Take in this guardrail's tallies, and give the arms now shown to raise its event's rate."""
        if not (ours := [tally for tally in tallies if tally.guardrail == self._number]):
            return
        for sums, probabilities in self.queue.admit(ours, self._oldest_plans):
            self._rule.score(sums, probabilities)
        self._rule.update(evidence, 0)
        for arm, estimate in enumerate(map(Estimate._make, self._rule.estimates.tolist())):
            if estimate.effect > estimate.radius:
                yield arm, estimate

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._rule.by_group() | self._rule.shared()

    def save(self, store: Store) -> None:
        store[self._key] = wire.pack(_Stored(self._oldest_plans, self.queue.save(store), self._arrays()))

    def restore(self, records: Records) -> None:
        stored = take(records, self._key, _Stored)
        self._oldest_plans = stored.oldest_plans
        self.queue.restore(records, stored.unscored)
        for name, array in self._arrays().items():
            array[...] = stored.arrays[name]

    def erase(self, store: Store) -> None:
        self.queue.erase(store)
        del store[self._key]
