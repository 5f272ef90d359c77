"""The sum of an experiment's tallies: all that policies and stopping rules get to see."""

import numpy as np

from stream_app import delays
from stream_app.arrays import Floats, Rows
from stream_app.cycles import Cycles
from stream_app.definition import Definition
from stream_app.tallies import CLOSED, DELAY_BUCKETS, LIVE, Tally, add, no_moments


class Evidence:
    def __init__(self, definition: Definition, context_width: int = 0) -> None:
        (groups, arms), experiment = definition.shape, definition.experiment
        self.live: Rows = np.zeros((groups, arms), LIVE)
        self.closed: Rows = np.zeros((groups, arms), CLOSED)
        self.moments = no_moments(arms, context_width)
        self._lifetime = experiment.reward.lifetime_ms
        self._weights = definition.weights
        self._seasons = experiment.seasons
        self.now = definition.started_at
        self.cycles = Cycles.starting(definition.started_at)
        self._delays = np.zeros((arms, DELAY_BUCKETS))
        self._intakes, self._times = np.zeros((delays.INTAKES, groups, arms)), np.zeros(delays.INTAKES)

    def add(self, tally: Tally) -> None:
        self.now = max(self.now, tally.time)
        add(self.live, tally.live)
        for part in tally.closed:
            add(self.closed, part.sums)
        self._delays += tally.delays
        delays.remember(self._intakes, self._times, tally.live, self.now)
        if tally.moments is not None:
            self.moments += tally.moments
        self.cycles.add(tally.traffic)

    def exposure(self) -> Floats:
        """Each cell's visitors, a pending one counting by the share of its reward that would show by now."""
        return delays.exposure(self.live, self._intakes, self._times, self._delays, self.now, self._lifetime)

    def rates(self) -> Floats:
        """Each cell's mean over closed windows, or NaN. Weights of 1/p keep a moving plan from tilting it."""
        closed, rates = self.closed, np.full(self.closed.shape, np.nan)
        np.divide(closed["x_by_p"], closed["one_by_p"], out=rates, where=closed["n"] > 0)
        return rates

    def traffic(self) -> Floats:
        """The groups' relative sizes α. Seasons count whole cycles only, once there is one."""
        if self._seasons and (whole := self.cycles.sizes(len(self.live))).any():
            return whole
        sizes: Floats = self.live["offered"].sum(axis=1)
        return sizes

    def weights(self) -> Floats:
        """What each group counts for in a verdict, β. All zero while that is not yet known."""
        if self._weights is not None:
            return self._weights
        sizes = self.cycles.sizes(len(self.live)) if self._seasons else self.traffic()
        return sizes / (float(sizes.sum()) or 1.0)

    def by_group(self) -> dict[str, np.ndarray]:
        """The arrays to store that have one row a group."""
        return {"live": self.live, "closed": self.closed}

    def shared(self) -> dict[str, np.ndarray]:
        """The other arrays to store."""
        return {
            "moments": self.moments,
            "delays": self._delays,
            "intakes": self._intakes,
            "intake_times": self._times,
        }
