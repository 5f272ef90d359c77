"""The assigner's columns as the events that the public topics carry."""

from itertools import repeat
from typing import Any

import numpy as np

from stream_app.arrays import Rows
from stream_app.definition import Definition
from stream_app.engine.rows import hexadecimal_keys
from stream_app.events import REASONS, Assignment, Outcome


def assignments(
    definition: Definition, visitor_ids: list[str], visits: Rows, choices: Rows
) -> list[Assignment]:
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


def outcomes(definition: Definition, closed: Rows) -> list[Outcome]:
    return list(
        map(
            Outcome,
            repeat(definition.name),
            hexadecimal_keys(closed),
            _named(definition.arms, closed["arm"]),
            _named(definition.groups, closed["group"]),
            closed["probability"].tolist(),
            closed["reward"].tolist(),
        )
    )


def _named(names: tuple[str | None, ...], numbers: np.ndarray) -> list[Any]:
    named: list[Any] = np.array(names, object).take(numbers).tolist()
    return named
