"""The ledger: one partition's visitors in one experiment, their open windows, and what is untallied."""

import math

import numpy as np
from msgspec import Struct

from stream_app import limits
from stream_app.arrays import Floats, Rows
from stream_app.cycles import Traffic
from stream_app.definition import Definition
from stream_app.engine.assigner import contexts, enrolling, joining
from stream_app.engine.assigner.grouping import Grouping
from stream_app.engine.assigner.waiting import WaitingRewards
from stream_app.engine.rows import name_hash
from stream_app.engine.state.index import Index
from stream_app.engine.state.log import Extent, Log, MutableLog
from stream_app.engine.state.store import Records, Store
from stream_app.model.context import TERM
from stream_app.tallies import CLOSED, COUNTS, DELAY_BUCKETS, LIVE, ORPHAN, Slice, no_moments

# Slices grow with the ledger between these sizes, so that the learner's early cohorts stay small
# even when a backlog closes all at once.
SMALLEST_SLICE, LARGEST_SLICE = 32, 2048


class LedgerExtent(Struct, array_like=True):
    visitors: Extent
    windows: Extent
    contexts: Extent


class Ledger:
    """A guardrail has a ledger of its own, which forgets each visitor when their window closes."""

    def __init__(
        self,
        definition: Definition,
        grouping: Grouping,
        waiting: WaitingRewards,
        guardrail: int | None = None,
    ) -> None:
        self.name, self.guardrail, self._width = definition.id, guardrail, grouping.context_width
        if guardrail is not None:
            self.name, self._width = f"{definition.id}#guardrail-{guardrail}", 0
            definition = definition.guarding(guardrail)
        self.harms = [name_hash(each.event) for each in definition.experiment.guardrails]
        rule = definition.experiment.reward
        self.lifetime = rule.lifetime_ms
        self._terms = joining.Terms(
            experiment=name_hash(definition.name),
            event=name_hash(rule.event),
            window=rule.window_ms,
            lifetime=self.lifetime,
            binary=rule.kind == "binary",
            cap=float(rule.cap or math.inf),
            harms=(*self.harms, *[-1] * (limits.GUARDRAILS - len(self.harms))),
            guards=guardrail is not None,
        )
        self._shape = definition.shape
        self._waiting = waiting
        self._visitors = Log(f"{self.name}/visitors", enrolling.VISITOR)
        self._windows = MutableLog(f"{self.name}/windows", enrolling.WINDOW)
        terms = np.dtype([("terms", TERM, (grouping.context_terms or 1,))])
        self._contexts = Log(f"{self.name}/contexts", terms)  # row for row with the windows, or empty
        self._no_contexts = self._contexts.rows()["terms"]
        self._by_key = Index(self._visitors, "key")
        self.start_tally()

    def start_tally(self) -> None:
        self.live: Rows = np.zeros(self._shape, LIVE)
        self.traffic: Traffic = {}
        self.counts = np.zeros(len(COUNTS))
        self.delays = np.zeros((self._shape[1], DELAY_BUCKETS))
        self.moments = no_moments(self._shape[1], self._width)
        self.closed: list[Slice] = []
        self.ids: Floats | None = None
        self.changed = False

    @property
    def open_windows(self) -> int:
        return len(self._windows)

    def oldest_plan(self, current: int) -> int:
        """The plan of the oldest open window, or the current one if none is open."""
        return int(self._visitors.rows()[-self.open_windows]["plan"]) if self.open_windows else current

    def held_back(self, watermark: int) -> int:
        """How long ago the oldest open window would have closed, had its visit been read at once."""
        if not self.open_windows:
            return 0
        return max(watermark - int(self._windows.rows()[0]["start"]) - self.lifetime, 0)

    def enrol(
        self, visits: Rows, choices: Rows, context: Rows | None, enrolled: Floats, watermark: int
    ) -> None:
        """Add the visitors chosen as new, and correct the choices of those already here."""
        spare = len(visits)
        visitors, windows = self._visitors.rows(spare), self._windows.rows(spare)
        by_key, by_visitor = self._by_key.chains(spare), self._waiting.by_visitor.chains()
        waiting = self._waiting.log.rows()
        added, unjoined = enrolling.enrol(
            visits, choices, visitors, by_key, windows, self.live, enrolled, watermark, waiting, by_visitor
        )
        self._visitors.end += added
        self._windows.end += added
        if self._width and context is not None and added:
            kept = self._contexts.rows(added)[-added:]["terms"]
            contexts.keep(context, choices, kept, self.moments)
            self._contexts.end += added
        self.changed |= added > 0
        if unjoined:
            books = self._books(watermark)
            moved, settled = joining.join_visits(books, by_visitor, visits, choices, self._terms)
            self._windows.changed(moved)
            self._waiting.log.changed(settled)
            self.changed |= len(moved) > 0

    def join(self, first: int, watermark: int) -> None:
        """Credit the waiting rewards from position `first` on."""
        before = self.counts.tobytes()
        books, credited = self._books(watermark), np.empty(len(self._waiting.log) - first, np.int64)
        count = joining.join_rewards(books, self._by_key.chains(), first, self._terms, credited)
        self._windows.changed(credited[:count])
        self.changed |= self.counts.tobytes() != before

    def count_orphans(self, orphans: Rows) -> None:
        """Count the expired rewards that this experiment would have taken, had it known their visitors."""
        self.count(ORPHAN, joining.count_wanted(orphans, self._terms))

    def count(self, what: int, count: int) -> None:
        self.counts[what] += count
        self.changed |= count > 0

    def count_ids(self, ids: Floats) -> None:
        self.ids, self.changed = ids if self.ids is None else self.ids + ids, True

    def is_due(self, watermark: int) -> bool:
        return bool(self.open_windows and self._windows.rows()[0]["read_at"] + self.lifetime <= watermark)

    def close_slice(self, watermark: int, void_before: int) -> Rows:
        """Close the next run of windows that are due, and return their outcomes."""
        first = self._windows.first
        size = min(max(1 << first.bit_length() >> 1, SMALLEST_SLICE), LARGEST_SLICE)
        sums = np.zeros(self._shape, CLOSED)
        count, plan, outcomes = joining.close(
            self._books(watermark), sums, size - first % size, void_before, self._terms
        )
        self._windows.expire(count)
        if self.guardrail is not None:
            self._visitors.expire(count)
        if self._width and len(self._contexts):
            self._contexts.expire(count)
        self.closed.append(Slice(plan, sums))
        self.changed = True
        return outcomes

    def _books(self, watermark: int) -> joining.Books:
        return joining.Books(
            self._visitors.rows(),
            self._windows.rows(),
            self._contexts.rows()["terms"] if self._width else self._no_contexts,
            self._waiting.log.rows(),
            self.live,
            self.counts,
            self.delays,
            self.moments,
            watermark - self.lifetime,
        )

    def save(self, store: Store) -> LedgerExtent:
        return LedgerExtent(self._visitors.save(store), self._windows.save(store), self._contexts.save(store))

    def erase(self, store: Store) -> None:
        for log in (self._visitors, self._windows, self._contexts):
            log.expire(len(log))
            log.save(store)

    def restore(self, records: Records, extent: LedgerExtent) -> None:
        self._visitors.restore(records, extent.visitors)
        self._windows.restore(records, extent.windows)
        self._contexts.restore(records, extent.contexts)
