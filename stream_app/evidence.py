"""The sum of an experiment's tallies: all that policies and stopping rules get to see."""

import numpy as np

from stream_app import delays
from stream_app.arrays import Floats, Rows
from stream_app.definition import Definition
from stream_app.tallies import CLOSED, DELAY_BUCKETS, LIVE, Tally, add, no_moments

WHOLE, CURRENT, NEXT = range(3)  # the cycles of seasons that visitors are counted in
NOW, CYCLE_END = range(2)


class Evidence:
    def __init__(self, definition: Definition, context_width: int = 0) -> None:
        (groups, arms), experiment = definition.shape, definition.experiment
        self.live: Rows = np.zeros((groups, arms), LIVE)
        self.closed: Rows = np.zeros((groups, arms), CLOSED)
        self.moments = no_moments(arms, context_width)
        self._lifetime = experiment.reward.lifetime_ms
        self._weights = definition.weights
        self._cycle = experiment.seasons.cycle_ms if experiment.seasons else 0
        self._clock = np.zeros(2, np.int64)
        self._cycles = np.zeros((3, groups))
        self._delays = np.zeros((arms, DELAY_BUCKETS))
        self._intakes, self._times = np.zeros((delays.INTAKES, groups, arms)), np.zeros(delays.INTAKES)

    def add(self, tally: Tally) -> None:
        self._clock[NOW] = now = max(int(self._clock[NOW]), tally.time)
        add(self.live, tally.live)
        for part in tally.closed:
            add(self.closed, part.sums)
        self._delays += tally.delays
        delays.remember(self._intakes, self._times, tally.live, now)
        if tally.moments is not None:
            self.moments += tally.moments
        if self._cycle and (offered := tally.live["offered"].sum(axis=1)).any():
            self._clock[CYCLE_END] = end = int(self._clock[CYCLE_END]) or tally.time + self._cycle
            self._cycles[CURRENT if tally.time < end else NEXT] += offered

    def advance(self, watermark: int) -> None:
        """Every partition has tallied its visitors up to this time."""
        while self._cycle and 0 < self._clock[CYCLE_END] <= watermark:
            whole, current, following = self._cycles
            self._cycles[:] = whole + current, following, np.zeros_like(whole)
            self._clock[CYCLE_END] += self._cycle

    def exposure(self) -> Floats:
        """Each cell's visitors, a pending one counting by the share of its reward that would show by now."""
        now = int(self._clock[NOW])
        return delays.exposure(self.live, self._intakes, self._times, self._delays, now, self._lifetime)

    def rates(self) -> Floats:
        """Each cell's mean over closed windows, or NaN. Weights of 1/p keep a moving plan from tilting it."""
        closed, rates = self.closed, np.full(self.closed.shape, np.nan)
        np.divide(closed["x_by_p"], closed["one_by_p"], out=rates, where=closed["n"] > 0)
        return rates

    def traffic(self) -> Floats:
        """The groups' relative sizes α. Seasons count whole cycles only, once there is one."""
        if self._cycle and self._cycles[WHOLE].any():
            return np.array(self._cycles[WHOLE])
        sizes: Floats = self.live["offered"].sum(axis=1)
        return sizes

    def weights(self) -> Floats:
        """What each group counts for in a verdict, β. All zero while that is not yet known."""
        if self._weights is not None:
            return self._weights
        sizes: Floats = self._cycles[WHOLE] if self._cycle else self.traffic()
        return sizes / (float(sizes.sum()) or 1.0)

    def by_group(self) -> dict[str, np.ndarray]:
        """The arrays to store that have one row a group."""
        return {"live": self.live, "closed": self.closed}

    def shared(self) -> dict[str, np.ndarray]:
        """The other arrays to store."""
        return {
            "moments": self.moments,
            "clock": self._clock,
            "cycles": self._cycles,
            "delays": self._delays,
            "intakes": self._intakes,
            "intake_times": self._times,
        }
