"""What a batch of visitors was served, as columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_app.arrays import Floats, Ints, Rows
from stream_app.definition import Definition
from stream_app.engine.inbox.output import Served
from stream_app.engine.rows import hexadecimal_keys
from stream_app.events import REASONS, Assignment


class Assignments:
    """Each column is a numpy array in the order of the visits, made when it is asked for."""

    def __init__(
        self, definition: Definition, visitor_ids: Sequence[str | int], visits: Rows, choices: Rows
    ) -> None:
        self._definition, self._given_ids = definition, visitor_ids
        self._visits, self._choices = visits, choices

    def __len__(self) -> int:
        return len(self._choices)

    def __iter__(self) -> Iterator[Assignment]:
        return iter(Served(self._definition, self._visitor_ids, self._visits, self._choices).assignments())

    def __repr__(self) -> str:
        arms = self._definition.arms
        counts = zip(arms, np.bincount(self.arm_number, minlength=len(arms)), strict=True)
        return f"<Assignments: {', '.join(f'{count:,} to {arm}' for arm, count in counts)}>"

    @property
    def arm(self) -> NDArray[Any]:
        return self._named("arm", self._definition.arms)

    @property
    def arm_number(self) -> Ints:
        """The arm's place among the experiment's arms. The control is 0."""
        return self._choices["arm"]

    @property
    def group(self) -> NDArray[Any]:
        return self._named("group", (*self._definition.groups, None))

    @property
    def probability(self) -> Floats:
        return self._choices["probability"]

    @property
    def reason(self) -> NDArray[Any]:
        return self._named("reason", REASONS)

    def table(self) -> pa.Table:
        """Every field of an assignment. `.to_pandas()` or `polars.from_arrow` makes it your kind of frame."""
        text = pa.string()
        return pa.table(
            {
                "experiment": pa.repeat(self._definition.name, len(self)),
                "visitor_id": pa.array(self._visitor_ids, text),
                "visitor_key": pa.array(hexadecimal_keys(self._visits), text),
                "arm": pa.array(self.arm, text),
                "group": pa.array(self.group, text),
                "probability": self.probability,
                "plan": self._choices["plan"],
                "timestamp": self._visits["timestamp"],
                "reason": pa.array(self.reason, text),
            }
        )

    @property
    def _visitor_ids(self) -> list[str]:
        return list(map(str, self._given_ids))

    def _named(self, field: str, names: Sequence[str | None]) -> NDArray[Any]:
        return np.array(names, object).take(self._choices[field])
