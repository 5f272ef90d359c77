"""Each season's traffic over whole cycles. Visits count by their own times, whenever they are read."""

from typing import Self

import numpy as np
from msgspec import Struct

from stream_app.arrays import Floats, Ints
from stream_app.config.seasons import Seasons
from stream_app.durations import MINUTE

QUARTER = 15 * MINUTE  # every timezone's hours begin on one, so each lies within one season
TRICKLE = 0.01  # of the traffic so far: a few trial visits before a launch must not start a cycle
SHORT_PAUSE = 0.02  # of a cycle

Traffic = dict[int, float]  # new visitors, by the start of the quarter of an hour in which they came


def count(traffic: Traffic, timestamps: Ints, visitors: Floats) -> None:
    """Add first visits, each of which stands for so many visitors."""
    quarters, places = np.unique(timestamps - timestamps % QUARTER, return_inverse=True)
    for quarter, total in zip(quarters.tolist(), np.bincount(places, visitors).tolist(), strict=True):
        traffic[quarter] = traffic.get(quarter, 0.0) + total


class Cycles(Struct):
    """The latest unbroken run of whole cycles is from `since` to `until`. `whole` has earlier runs too."""

    since: int = 0
    until: int = 0
    whole: dict[int, float] = {}  # by season
    pending: Traffic = {}

    @classmethod
    def starting(cls, time: int) -> Self:
        """Visits stamped before the experiment's start say nothing of how its traffic is spread."""
        return cls(time - time % QUARTER, time - time % QUARTER)

    def add(self, traffic: Traffic) -> None:
        for quarter, visitors in traffic.items():
            if quarter >= self.since:
                self.pending[quarter] = self.pending.get(quarter, 0.0) + visitors

    def advance(self, seasons: Seasons, watermark: int, *, paused: bool) -> None:
        """A cycle is whole once all input up to its end has been read, and a visitor has come after it.

        Until one has, its last days may be missing: held up on their way to Kafka, or never enrolled.
        """
        if not self.pending:
            return
        cycle, latest = seasons.cycle_ms, max(self.pending)
        reached = min(watermark, latest)
        if self.since < self.until:
            self.until += max(reached - self.until, 0) // cycle * cycle
        elif min(self.pending) + cycle <= reached and (launch := self._launch()) + cycle <= reached:
            self.since, self.until = launch, reached - (reached - launch) % cycle
        if min(self.pending) < self.until:
            self._settle(seasons)
        if paused and watermark > latest + QUARTER + SHORT_PAUSE * cycle:
            self.since = self.until = latest + QUARTER
            self.pending = {}

    def _launch(self) -> int:
        quarters = sorted(self.pending)
        so_far = np.cumsum([self.pending[quarter] for quarter in quarters])
        return quarters[int(so_far.searchsorted(TRICKLE * so_far[-1]))]

    def _settle(self, seasons: Seasons) -> None:
        due = [quarter for quarter in self.pending if quarter < self.until]
        for quarter, season in zip(due, seasons.at(np.array(due)).tolist(), strict=True):
            visitors = self.pending.pop(quarter)
            if quarter >= self.since:
                self.whole[season] = self.whole.get(season, 0.0) + visitors

    def sizes(self, seasons: int) -> Floats:
        """All zero until every season has had visitors, since one without may have met an outage."""
        if len(self.whole) < seasons:
            return np.zeros(seasons)
        return np.array([self.whole[season] for season in range(seasons)])
