"""Fitting a model on a table of past visitors."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from stream_app.arrays import Bools, Floats
from stream_app.config import history
from stream_app.config.history import HistorySettings
from stream_app.errors import UserError, suggestion
from stream_app.model import Model
from stream_app.model.features import Column, Series, category, folded
from stream_app.model.screening import unfit_because
from stream_app.model.settings import Encoder, Settings
from stream_app.model.training import Progress, train
from stream_app.tables.table import Table, read_table

Value = str | int | float | bool


def fit(
    data: object,
    *,
    reward: str,
    features: str | Sequence[str] | None = None,
    where: str | Sequence[str] | Mapping[str, Value] | None = None,
    clusters: int | str | Mapping[str, int] | None = None,
    encoder: Encoder = "dtw",
    risk: float = 0.05,
    max_groups: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Find groups of visitors whose rewards differ, in a file or data frame with one row a visitor.

    reward: a column, or "COLUMN=VALUE" for 1 where the column has that value and 0 elsewhere.
    features: the columns to read. By default all others, but for those in the model's `left_out`.
    where: fit only on rows like "arm=control" or {"arm": "control"}.
    clusters: how many for every series, or for some by name. The rest are chosen by silhouette.
    encoder: "dtw" clusters each series by shape; "mean" takes its mean.
    risk: the chance that the tree splits a group in which no feature matters.
    max_groups: by default a few, so that each can learn. 0 grows partykit's default tree.
    progress: called with the step under way and the share of it that is done.
    """
    table = read_table(data)
    conditions = {table.find(name): str(category(value) or "") for name, value in _pairs("--where", where)}
    table = _rows_where(table, conditions)
    reward_column, rewards = _rewards(table, reward)

    if features is None:
        others = [name for name in table.names if name not in (reward_column, *conditions, history.COLUMN)]
        columns, left_out = _screened(table, others)
    else:
        names = [table.find(name) for name in _items(features)]
        if reward_column in names:
            raise UserError(
                f"{reward_column!r} is the reward, so it cannot be a feature. Drop it from --features."
            )
        columns, left_out = {name: _column(table, name) for name in names}, {}
    if not columns:
        reasons = "".join(f" {name!r} was left out: {reason}." for name, reason in left_out.items())
        raise UserError(f"{table.name} has no features to fit on.{reasons} Name some with --features.")

    settings = Settings(
        reward=reward,
        features=tuple(columns),
        where=conditions,
        clusters=_cluster_counts(table, clusters, list(columns)),
        encoder=encoder,
        risk=float(risk),
        max_groups=_whole(max_groups),
        seed=_whole(seed),
        history=_history(table, columns),
    )
    return train(settings, columns, rewards, left_out=left_out, progress=progress)


def refit(settings: Settings, table: Table) -> Model:
    """Fit on other rows, with the features and options of an earlier model."""
    table = _rows_where(table, settings.where)
    columns = {name: _column(table, name) for name in settings.features}
    return train(settings, columns, _rewards(table, settings.reward)[1])


def _history(table: Table, columns: Mapping[str, Column]) -> HistorySettings | None:
    """The settings under which `dataset` built the series in use, if it built any."""
    if not table.has(history.COLUMN) or not any(isinstance(columns.get(s), Series) for s in history.SERIES):
        return None
    where = f"{table.name}, column {history.COLUMN!r}"
    try:
        found = [HistorySettings.parse(text) for text in set(table.categories(history.COLUMN)) if text]
    except UserError as error:
        raise UserError(f"{where}: {error}. Make the file again with `stream-app dataset`.") from None
    if len({settings.meaning for settings in found}) > 1:
        listed = " and ".join(sorted(map(str, found)))
        raise UserError(f"{where}: the rows mix {listed}. Make them all with one sources file.")
    return min(found, key=str, default=None)


def _column(table: Table, name: str) -> Column:
    return table.column(name, table.kind(name))


def _screened(table: Table, names: Sequence[str]) -> tuple[dict[str, Column], dict[str, str]]:
    """The columns that can serve as features, and why the others cannot."""
    columns = {name: _column(table, name) for name in names}
    left_out = {name: reason for name, column in columns.items() if (reason := unfit_because(name, column))}
    return {name: column for name, column in columns.items() if name not in left_out}, left_out


def _rows_where(table: Table, conditions: Mapping[str, str]) -> Table:
    if not len(table):
        raise UserError(f"{table.name} has no rows. Fitting needs one row for each past visitor.")
    for name, value in conditions.items():
        table = table.take(_equal(table, name, value))
    return table


def _rewards(table: Table, reward: str) -> tuple[str, Floats]:
    """The column that the reward comes from, and each row's reward."""
    if "=" in reward and not table.has(reward):
        [(name, value)] = _pairs("--reward", reward)
        return table.find(name), _equal(table, name, value).astype(np.float64)
    try:
        return table.find(reward), table.numbers(reward, required=True)
    except UserError as error:
        if not table.has(reward) or table.kind(reward) != "category":
            raise
        example = next(filter(None, table.categories(reward)), "VALUE")
        raise UserError(f"{error} To count one label as 1, use --reward '{reward}={example}'.") from None


def _equal(table: Table, name: str, value: Value) -> Bools:
    column, wanted = table.categories(name), folded(category(value))
    spellings = {cell for cell in set(column) if folded(cell) == wanted}
    equal = np.fromiter(map(spellings.__contains__, column), bool, len(column))
    if not equal.any():
        hint = suggestion(str(value), dict.fromkeys(filter(None, column[:100_000])))
        raise UserError(f"{table.name} has no row where {name} is {value!r}. {hint}")
    return equal


def _cluster_counts(
    table: Table, clusters: int | str | Mapping[str, int] | None, features: Sequence[str]
) -> int | dict[str, int] | None:
    if isinstance(clusters, str) and "=" in clusters:
        pairs = _pairs("--clusters", _items(clusters))
    elif isinstance(clusters, Mapping):
        pairs = list(clusters.items())
    else:
        return cast(int | None, _whole(clusters))
    counts = {table.find(name): _whole(count) for name, count in pairs}
    series = [name for name in features if table.kind(name) == "series"]
    for name in counts:
        if name not in series:
            raise UserError(
                f"--clusters names {name!r}, which is not a series in use. {suggestion(name, series)}"
            )
    return counts


def _items(given: str | Sequence[str]) -> list[str]:
    return [item for item in given.split(",") if item.strip()] if isinstance(given, str) else list(given)


def _pairs(option: str, given: str | Sequence[str] | Mapping[str, Value] | None) -> list[tuple[str, Value]]:
    if isinstance(given, Mapping):
        return list(given.items())
    pairs: list[tuple[str, Value]] = []
    for text in [given] if isinstance(given, str) else given or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise UserError(f"{option} has {text!r}. Write it as COLUMN=VALUE.")
        pairs.append((name.strip(), value.strip()))
    return pairs


def _whole(value: Any) -> Any:
    """Digits and numpy's integers as an int. Anything else is left for `Settings` to refuse by name."""
    digits = isinstance(value, str) and value.strip().isdecimal()
    return int(value) if digits or isinstance(value, np.integer) else value
