"""Telling features from ids, times and free text, which describe one row and say nothing of the next."""

import re
from collections import Counter

import numpy as np

from stream_app.arrays import Floats
from stream_app.model.features import Categories, Column, Series
from stream_app.model.inputs import LEVELS

_ID_NAME = r"(?i:(^|[\W_])(id|uuid|guid|key)$)|[a-z]I[dD]$"
_TIME_NAME = r"(?i:(^|[\W_])(timestamp|time|ts|date|at)$)|[a-z](At|Time|Date)$"
_FEW_VALUES = 20  # up to here, distinct values are no sign of anything
_FEW_REPEATS = 10
_YEAR_2000 = 36_525  # as a spreadsheet counts days


def unfit_because(name: str, column: Column) -> str | None:
    """Why a column should not be a feature unless the user names it, or None if it can be."""
    if isinstance(column, Series):
        return None if len(column.values) else "it is always empty"
    return _unfit_categories(name, column) if isinstance(column, list) else _unfit_numbers(name, column)


def _unfit_numbers(name: str, column: Floats) -> str | None:
    known = column[np.isfinite(column)]
    distinct = np.unique(known)
    if reason := _unfit_counts(name, len(distinct), len(known)):
        return reason
    # Moments lie far from zero and close together, even as a spreadsheet's days since 1900. Durations do not.
    if re.search(_TIME_NAME, name) and distinct[0] > min(1e9, max(_YEAR_2000, distinct[-1] / 2)):
        return "it looks like a time"
    # n whole numbers measured over a range of R would repeat about n² / 2R times. Row numbers never do.
    crowded = len(known) ** 2 / 2 / _FEW_REPEATS + distinct[0] > distinct[-1]
    unique = len(distinct) == len(known) > _FEW_VALUES
    return "it looks like an id" if unique and crowded and (distinct % 1 == 0).all() else None


def _unfit_categories(name: str, column: Categories) -> str | None:
    counts = Counter(filter(None, column))
    if reason := _unfit_counts(name, len(counts), counts.total()):
        return reason
    commonest = dict(counts.most_common(LEVELS))
    if all(re.match(r"\d{4}-\d\d-\d\d", value) for value in commonest):
        return "it looks like a time"
    if len(counts) <= _FEW_VALUES:
        return None
    spaces = np.mean([value.count(" ") for value in commonest])
    repeated = sum(count for count in commonest.values() if count > 1) / counts.total()
    if spaces >= 4 or (spaces >= 1 and repeated < 0.5):
        return "it looks like free text"
    return "it looks like an id" if repeated < 0.5 else None


def _unfit_counts(name: str, distinct: int, known: int) -> str | None:
    if distinct < 2:
        return "it has only one value" if distinct else "it is always empty"
    # `plan_id` with four values is a category, whatever its name.
    if re.search(_ID_NAME, name) and distinct > min(LEVELS, known / 20):
        return "it looks like an id"
    return None
