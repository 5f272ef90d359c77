"""Reads a log for an experiment, and says what a replay will make of it."""

from collections.abc import Sequence

import numpy as np

from stream_app.arrays import Ints
from stream_app.config.experiment import Experiment
from stream_app.durations import DAY
from stream_app.engine.assigner.enrolling import NO_GROUP
from stream_app.engine.assigner.grouping import Grouping
from stream_app.errors import UserError, require, suggestion
from stream_app.model import Model
from stream_app.model.features import folded
from stream_app.offline.replay import randomisation
from stream_app.offline.replay.log import NO_ARM, Log
from stream_app.tables.table import Table, read_table

LATEST = 231 * 365 * DAY


def read_log(
    experiment: Experiment,
    data: object,
    model: Model | None,
    *,
    arm: str | None = None,
    reward: str | None = None,
    label: str | None = None,
    probability: str | None = None,
    timestamp: str | None = None,
    ignore: Sequence[str] = (),
) -> Log:
    """The log in order of time, with each row's probability. One that is not randomised is refused."""
    table = read_table(data)
    log = Log(table, experiment.arms, arm=arm, reward=reward, label=label)
    log.times = _times(experiment, table, timestamp)
    if log.times is not None:
        log = log.take(np.argsort(log.times, kind="stable"))
    features = [table.find(feature.name) for feature in Grouping(experiment, model).features]
    outcomes = [table.find(name) for name in (arm, reward, label) if name is not None]
    if leaked := [name for name in features if name in outcomes]:
        raise UserError(
            f"the experiment's groups depend on {leaked[0]!r}, which is not known when a visitor arrives. "
            "Leave it out of the model with fit --features."
        )
    if label is not None:
        require(probability is None, "--label gives every arm's reward, so it takes no --probability")
    elif probability is not None:
        log.probabilities = randomisation.stated_probabilities(log, probability, experiment.arms)
    else:
        named = [ignore] if isinstance(ignore, str) else [*ignore]
        if log.times is not None:
            named.append(timestamp or "timestamp")
        skipped = {*features, *outcomes, *map(table.find, named)}
        randomisation.require_randomised(log, features, [name for name in table.names if name not in skipped])
        log.probabilities = randomisation.fixed_probabilities(log.arms)
    return log


def keeps_time(experiment: Experiment) -> bool:
    return bool(experiment.seasons or experiment.stopping.min_duration or experiment.stopping.deadline)


def _times(experiment: Experiment, table: Table, column: str | None) -> Ints | None:
    if column is None and not table.has("timestamp"):
        if experiment.seasons:
            hint = suggestion("timestamp", table.names)
            raise UserError(f"[seasons] needs each visit's time: name its column with --timestamp. {hint}")
        return None
    try:
        times = table.times(name := column or "timestamp")
        timeless = np.count_nonzero(~((times >= 0) & (times < LATEST)))
        require(
            not timeless,
            f"{table.name}: {timeless:,} rows have no {name!r} from 1970 to 2200. Fill it in or remove them.",
        )
    except UserError:
        if column is not None or keeps_time(experiment):
            raise
        return None  # nobody asked for it, and the rows' order will do
    return times.astype(np.int64)


def has_seen(model: Model, experiment: Experiment, log: Log) -> bool:
    """Whether the model's groups were fitted on this log or on one of its arms, going by their sizes."""
    parts = [np.ones(len(log), bool), *(log.arms == arm for arm in range(len(experiment.arms)))]
    if (where := model.settings.where) and all(map(log.table.has, where)):
        cells = {name: np.array([*map(folded, log.table.categories(name))]) for name in where}
        parts.append(np.all([cells[name] == folded(value) for name, value in where.items()], axis=0))
    parts = [part for part in parts if np.count_nonzero(part) == model.rows]
    if not parts or len(model.groups) == 1:
        return False
    groups = log.profiles(Grouping(experiment, model)).groups
    return any(tuple(np.bincount(groups[part])) == model.sizes for part in parts)


def notes_on(experiment: Experiment, log: Log, *, labelled: bool, imputed: bool) -> list[str]:
    notes = []
    if strangers := int(np.count_nonzero(log.arms == NO_ARM)):
        fate = "no arm earns anything on them" if labelled else "their rewards are not used"
        notes.append(f"{strangers:,} rows name none of the experiment's arms, so {fate}.")
    if (column := experiment.group_by) and len(outside := _outside_groups(experiment, log)):
        [example] = log.table.take(outside[:1]).categories(column)
        problem = (
            f"{len(outside):,} rows have a {column!r} that is not among the groups, like {example or ''!r}"
        )
        require(len(outside) < len(log), f"{log.table.name}: all {problem}. Correct the column, or groups.")
        notes.append(f"{problem}, so they are not enrolled.")
    if log.probabilities is not None:
        least = log.probabilities[log.arms != NO_ARM].min()
        notes.append(
            f"The log's arms were not equally likely, so rows are weighted by 1/probability. "
            f"The smallest is {least:.3g}, and about that share of the rows counts for each arm."
        )
    if experiment.reward.kind == "binary" and not np.isin(np.nan_to_num(log.rewards), (0, 1)).all():
        notes.append('Any reward above 0 counts as 1. To sum amounts, set kind = "amount" under [reward].')
    if imputed:
        notes.append("Imputing uses some rewards more than once, so verdicts are riskier than they state.")
    return notes


def _outside_groups(experiment: Experiment, log: Log) -> Ints:
    return np.flatnonzero(log.profiles(Grouping(experiment)).groups == NO_GROUP)
