"""Holds closed windows back until they can be scored in an order that no outcome has influenced.

Plan v depends on the rewards of earlier plans' visitors, so it is scored only after every partition
has closed those plans' windows.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from stream_app import wire
from stream_app.arrays import Floats, Rows
from stream_app.engine.state.store import Records, Store, take
from stream_app.tallies import Plan, Slice, Tally, add

SMALLEST_HELD = 64


class Unscored(Struct):
    probabilities: Floats
    slices: list[Rows]


class ScoringQueue:
    def __init__(self, name: str) -> None:
        self._name = name
        self._plans: dict[int, Unscored] = {}  # in rising order
        self._changed: set[int] = set()
        self._stored: set[int] = set()

    def publish(self, plan: Plan) -> None:
        self._plans[plan.version] = Unscored(plan.linear.effective if plan.linear else plan.probabilities, [])
        self._changed.add(plan.version)

    def admit(self, tallies: Sequence[Tally], oldest_plans: dict[int, int]) -> Iterator[tuple[Rows, Floats]]:
        """Take in the tallies' slices, note each partition's oldest plan, and give what may now be scored."""
        if not tallies:
            return
        oldest_plans.update((tally.partition, tally.oldest_plan) for tally in tallies)
        frontier = min(oldest_plans.values()) if len(oldest_plans) == tallies[0].partitions else 0
        for tally in tallies:
            for part in tally.closed:
                self._add(part, frontier)
        yield from self._release(frontier)

    def _add(self, part: Slice, frontier: int) -> None:
        held = self._plans[part.plan].slices
        # Slices that must wait are merged into ever larger ones, which bounds the stored record.
        if part.plan > frontier and held and held[-1]["n"].sum() < SMALLEST_HELD << len(held):
            add(held[-1], part.sums)
        else:
            held.append(part.sums)
        self._changed.add(part.plan)

    def _release(self, frontier: int) -> Iterator[tuple[Rows, Floats]]:
        """The slices of plans up to the oldest still open anywhere, each with its plan's probabilities."""
        for version in range(next(iter(self._plans)), frontier + 1):
            plan = self._plans[version] if version == frontier else self._plans.pop(version)
            yield from ((sums, plan.probabilities) for sums in plan.slices)
            if plan.slices or version < frontier:
                plan.slices = []
                self._changed.add(version)

    def save(self, store: Store) -> tuple[int, int]:
        """Returns the range of the versions stored."""
        for version in self._changed:
            if version in self._plans:
                store[f"{self._name}/{version}"] = wire.pack(self._plans[version])
                self._stored.add(version)
            elif version in self._stored:
                del store[f"{self._name}/{version}"]
                self._stored.remove(version)
        self._changed.clear()
        return next(iter(self._plans)), next(reversed(self._plans)) + 1

    def restore(self, records: Records, versions: tuple[int, int]) -> None:
        self._plans = {v: take(records, f"{self._name}/{v}", Unscored) for v in range(*versions)}
        self._stored, self._changed = set(self._plans), set()

    def erase(self, store: Store) -> None:
        for version in self._stored:
            del store[f"{self._name}/{version}"]
