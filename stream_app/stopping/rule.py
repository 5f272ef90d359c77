"""What every stopping rule does: it takes in closed windows, and keeps an estimate of each variant."""

from abc import ABC, abstractmethod

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.definition import Definition
from stream_app.evidence import Evidence
from stream_app.stopping.verdicts import ESTIMATE


class Rule(ABC):
    joint = False  # whether its risk holds only for one verdict on all variants at once
    assumption = ""  # for alerts to name

    def __init__(self, definition: Definition) -> None:
        self._experiment = definition.experiment
        self.estimates: Rows = np.full(len(definition.arms), np.nan, ESTIMATE)
        self.estimates["risk"] = 1.0

    @abstractmethod
    def score(self, sums: Rows, probabilities: Floats) -> None:
        """Take in closed windows that were assigned with these probabilities."""

    @abstractmethod
    def update(self, evidence: Evidence, signed: int) -> None:
        """Renew `estimates`, given that this many variants have been found better or worse."""

    @abstractmethod
    def by_group(self) -> dict[str, np.ndarray]:
        """The arrays to store that have one row a group."""

    def shared(self) -> dict[str, np.ndarray]:
        """The other arrays to store."""
        return {}
