"""What a step of the inbox gives out: columns, and the public events that they stand for.

Events are made only when asked for, so that they can be encoded and freed while still in the cache.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from stream_app.arrays import Bools, Rows
from stream_app.definition import Definition
from stream_app.engine.intake.requests import Reply
from stream_app.engine.rows import hexadecimal_keys
from stream_app.events import REASONS, Assignment, Outcome, Rejected
from stream_app.tallies import Tally


class Served(NamedTuple):
    """Some of one experiment's visits, and what each was served."""

    definition: Definition
    visitor_ids: list[str]
    visits: Rows
    choices: Rows

    def assignments(self) -> list[Assignment]:
        definition, visitor_ids, visits, choices = self
        return list(
            map(
                Assignment,
                repeat(definition.name),
                visitor_ids,
                hexadecimal_keys(visits),
                _named(definition.arms, choices["arm"]),
                _named((*definition.groups, None), choices["group"]),
                choices["probability"].tolist(),
                choices["plan"].tolist(),
                visits["timestamp"].tolist(),
                _named(REASONS, choices["reason"]),
            )
        )

    def where(self, mask: Bools) -> "Served":
        ids = list(compress(self.visitor_ids, mask))
        return Served(self.definition, ids, self.visits[mask], self.choices[mask])


class Closed(NamedTuple):
    """Some of one experiment's windows, and what each came to."""

    definition: Definition
    windows: Rows

    def outcomes(self) -> list[Outcome]:
        definition, windows = self
        return list(
            map(
                Outcome,
                repeat(definition.name),
                hexadecimal_keys(windows),
                _named(definition.arms, windows["arm"]),
                _named(definition.groups, windows["group"]),
                windows["probability"].tolist(),
                windows["reward"].tolist(),
            )
        )


@dataclass
class Output:
    """Everything that must be committed together with the state it came from."""

    served: list[Served] = field(default_factory=list)
    closed: list[Closed] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    replies: dict[int, Reply] = field(default_factory=dict)  # by the number of the HTTP request
    raw: Counter[str] = field(default_factory=Counter)  # the results of the raw events that were not rejected

    @property
    def assignments(self) -> list[Assignment]:
        return [assignment for served in self.served for assignment in served.assignments()]

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for closed in self.closed for outcome in closed.outcomes()]


def _named(names: tuple[str | None, ...], numbers: np.ndarray) -> list[Any]:
    named: list[Any] = np.array(names, object).take(numbers).tolist()
    return named
