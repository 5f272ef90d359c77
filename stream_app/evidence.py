"""The sum of an experiment's tallies: all that policies and stopping rules get to see."""

import numpy as np

from stream_app.arrays import Rows
from stream_app.definition import Definition
from stream_app.tallies import CLOSED, LIVE, Tally, add


class Evidence:
    def __init__(self, definition: Definition) -> None:
        self.live: Rows = np.zeros(definition.shape, LIVE)
        self.closed: Rows = np.zeros(definition.shape, CLOSED)

    def add(self, tally: Tally) -> None:
        add(self.live, tally.live)
        for part in tally.closed:
            add(self.closed, part.sums)

    def state(self) -> dict[str, np.ndarray]:
        """The arrays to store, each with one row a group."""
        return {"live": self.live, "closed": self.closed}
