"""Refuses a log whose arms were plainly not given out as replay assumes.

"Plainly" is both beyond chance and large, so that neither a small log's noise nor a huge log's
slight flaw is held against it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc, xlogy

from stream_app.arrays import Floats, Ints
from stream_app.durations import DAY, HOUR
from stream_app.errors import UserError
from stream_app.offline.replay.log import NO_ARM, Log
from stream_app.tables.table import Table

CHANCE = 1e-6  # of refusing a sound log, for each column looked at
LARGE = 0.04  # the share of some arm's rows that would have to change for it to look like the rest
UNEQUAL = 1e-3  # the significance at which the arms' shares are taken to differ by design
BINS, CATEGORIES = 10, 30


def require_randomised(log: Log, features: Sequence[str], others: Sequence[str]) -> None:
    """`features` are known from before the arm was chosen. `others` may be its consequences."""
    known = np.flatnonzero(log.arms != NO_ARM)
    log = log.take(known)
    fix = "Name the column with the probability of each row's arm: --probability COL"
    refusal = f"{log.table.name} is not randomised, so a replay would mislead: the arm depends on"
    for name in (*features, *others):
        for levels in _readable_levels(log.table, name):
            if not _depends(log.arms, levels):
                continue
            if name in features:
                raise UserError(f"{refusal} {name!r}. {fix}.")
            # A column that only mirrors the reward says nothing more about the arm once that is known.
            rewarded = np.nansum(log.rewards, axis=1) > 0
            if any(_depends(log.arms[part], levels[part]) for part in (rewarded, ~rewarded)):
                raise UserError(
                    f"{refusal} {name!r}. {fix}. If {name!r} was recorded after the arm was chosen, "
                    f"add --ignore {name!r}."
                )
    if log.times is None and _depends(log.arms, _bins(np.arange(len(log), dtype=np.float64))):
        raise UserError(
            f"{refusal} the row's place in the file. {fix}. If the file was only sorted, "
            "name its time column with --timestamp COL, or shuffle it."
        )
    if log.times is not None:
        times = log.times
        for levels in _bins(times.astype(np.float64)), times // HOUR % 24, times // DAY % 7:
            if _depends(log.arms, levels):
                raise UserError(f"{refusal} the time. {fix}.")


def fixed_probabilities(arms: Ints) -> Floats | None:
    """For a randomised log, each row's arm's share of it; or None if the split was even."""
    counts = np.bincount(arms[arms != NO_ARM])
    statistic = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    return counts[arms] / len(arms) if chdtrc(len(counts) - 1, statistic) < UNEQUAL else None


def stated_probabilities(log: Log, column: str, arms: Sequence[str]) -> Floats:
    """The column's values, if they can be the probability of the arm that each row was shown."""
    probabilities = log.table.numbers(column, required=True)
    where = f"{log.table.name}, column {column!r}"
    if len(wrong := probabilities[(probabilities < 1e-12) | (probabilities > 1)]):
        raise UserError(f"{where}: {wrong[0]:g} is not above 0 and at most 1. Write 25% as 0.25.")
    # Weighted by 1/p, each arm's rows stand for the whole log.
    for number, arm in enumerate(arms):
        weights = (log.arms == number) / probabilities
        if abs(weights.mean() - 1) > max(0.2, 8 * weights.std() / np.sqrt(len(weights))):
            raise UserError(
                f"{where}: by these probabilities the rows of {arm!r} stand for {weights.mean():.0%} of the "
                "log, not all of it. Give the probability of the arm that the row was shown, and only rows "
                "that could have had any arm."
            )
    return probabilities


def _depends(arms: Ints, levels: Ints) -> bool:
    """A G-test of independence, with a floor on the size of the dependence."""
    if not len(arms):
        return False
    counts = np.zeros((arms.max() + 1, levels.max() + 1))
    np.add.at(counts, (arms, levels), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(arms)
    freedom = (len(counts) - 1) * (counts.shape[1] - 1)
    distance = (np.abs(counts - expected).sum(axis=1) / counts.sum(axis=1)).max() / 2
    return bool(distance > LARGE and chdtrc(freedom, 2 * xlogy(counts, counts / expected).sum()) < CHANCE)


def _readable_levels(table: Table, name: str) -> list[Ints]:
    try:
        return list(_levels(table, name))
    except UserError:  # a flaw in a column matters only to whoever needs that column
        return []


def _levels(table: Table, name: str) -> Iterator[Ints]:
    """The column as one or more small sets of classes."""
    kind = table.kind(name)
    if kind == "number":
        yield _bins(table.numbers(name))
    elif kind == "series":
        series = table.series(name)
        rows = np.repeat(np.arange(len(series)), series.lengths)
        yield _bins(series.lengths.astype(np.float64))
        yield _bins(np.bincount(rows, series.values, len(series)) / np.maximum(series.lengths, 1))
    else:
        yield category_codes(table, name, CATEGORIES)


def category_codes(table: Table, name: str, most: int) -> Ints:
    """0 for the commonest value, 1 for the next, and `most` for all that come after those."""
    numbers: dict[str | None, int] = {}
    codes = np.array([numbers.setdefault(value, len(numbers)) for value in table.categories(name)])
    counts = np.bincount(codes)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where(counts > 1, np.minimum(ranks, most), most).take(codes)


def _bins(values: Floats) -> Ints:
    """Deciles, with a class of its own for a value that fills one, and another for missing values."""
    known = np.isfinite(values)
    edges = np.unique(np.quantile(values[known], np.linspace(0, 1, BINS + 1))) if known.any() else np.zeros(1)
    return np.where(known, edges.searchsorted(values, "left") + edges.searchsorted(values, "right"), 0)
