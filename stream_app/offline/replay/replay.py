"""Runs an experiment on a log of visitors who were given arms at random."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from statistics import fmean
from typing import Literal

import numpy as np

from stream_app.arrays import Floats, Ints, Rows
from stream_app.config.experiment import Experiment, RewardRule
from stream_app.durations import DAY
from stream_app.engine.enrolling import NO_GROUP
from stream_app.engine.grouping import Grouping
from stream_app.engine.learner import REFRESH
from stream_app.engine.row_engine import RowEngine
from stream_app.errors import UserError, require, suggestion
from stream_app.model import Model
from stream_app.offline.fit import refit
from stream_app.offline.replay import imputation, randomisation
from stream_app.offline.replay.log import NO_ARM, Log
from stream_app.offline.replay.playback import immediate, play
from stream_app.offline.replay.result import STEP, Pass, Replay
from stream_app.offline.runs import Progress, generator, observed_rates, require_whole, spread
from stream_app.offline.timeless import without_durations
from stream_app.tables.table import Table, read_table

__all__ = ["Log", "Replay", "read_log", "replay"]

TRACE_POINTS = 200
LATEST = 231 * 365 * DAY


def replay(
    experiment: Experiment | str | PathLike[str],
    data: object,
    *,
    arm: str | None = None,
    reward: str | None = None,
    label: str | None = None,
    probability: str | None = None,
    timestamp: str | None = None,
    ignore: Sequence[str] = (),
    impute: Literal["nearest"] | None = None,
    model: Model | None = None,
    fit_share: float | None = None,
    runs: int = 1,
    seed: int = 0,
    growth: float = REFRESH,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Replay:
    """Run the experiment on a file or data frame with one row a visitor.

    arm, reward: the columns with the arm shown and its reward. A row is used if the policy picks its arm.
    label: in their place, a column that names the arm that earns 1. Every row is used.
    probability: the column with the chance of the arm shown, for a log whose split was not fixed.
    timestamp: the column with the time of the visit, by default `timestamp` if there is one.
    ignore: columns recorded after the arm was chosen, which may therefore depend on it.
    impute: "nearest" takes an unseen reward from a like visitor, so that no row is skipped.
    model: used in place of the experiment's.
    fit_share: each run fits the model again on this share of the rows, and plays the others.
    runs: several runs each shuffle the rows, unless the experiment needs their times.
    growth: the visitors that each plan serves, as a share of those so far. With 0, just one.
    """
    require_whole("runs", runs, 1)
    require_whole("seed", seed, 0)
    require(0 <= growth <= 1, f"growth is {growth}. Give a share from 0 to 1, such as 0.01.")
    require(impute in (None, "nearest"), f"There is no --impute {impute!r}. Use --impute nearest.")
    require(fit_share is None or 0 < fit_share < 1, "--fit-share must be above 0 and below 1; 30% is 0.3")
    if not isinstance(experiment, Experiment):
        experiment = Experiment.load(experiment)
    if model is None and experiment.model:
        model = Model.load(experiment.model)
    columns = {"arm": arm, "reward": reward, "label": label, "probability": probability}
    log = read_log(experiment, data, model, timestamp=timestamp, ignore=ignore, **columns)
    notes = _notes(experiment, log, labelled=label is not None, imputed=bool(impute and not label))
    if model and not fit_share and model.rows in (len(log), *np.bincount(log.arms[log.arms != NO_ARM])):
        notes.append(
            f"The model was fitted on {model.rows:,} rows, as many as this log or one of its arms has. "
            "If they are the same rows, its groups look better than they are: add --fit-share 0.3."
        )
    if log.times is None:
        experiment, left_out = without_durations(experiment, "the log has no time column")
        notes += left_out
    job = _Job(
        experiment,
        model,
        log,
        bool(impute),
        fit_share,
        shuffling=runs > 1 or bool(fit_share),
        seed=seed,
        growth=growth,
    )
    work = partial(job.run, progress=progress) if runs == 1 else job.run
    passes = spread(work, runs, workers, progress)
    means = [one.mean_reward for one in passes if one.mean_reward is not None]
    return Replay(
        rows=len(log),
        used=round(fmean(one.status.visitors for one in passes)),
        mean_reward=fmean(means) if means else None,
        alerts=passes[0].alerts,
        status=passes[0].status,
        results=passes,
        notes=notes,
    )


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


def _keeps_time(experiment: Experiment) -> bool:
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
        if column is not None or _keeps_time(experiment):
            raise
        return None  # nobody asked for it, and the rows' order will do
    return times.astype(np.int64)


def _notes(experiment: Experiment, log: Log, *, labelled: bool, imputed: bool) -> list[str]:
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


@dataclass(frozen=True)
class _Job:
    experiment: Experiment
    model: Model | None
    log: Log
    imputing: bool
    fit_share: float | None
    shuffling: bool
    seed: int
    growth: float

    def run(self, number: int, progress: Progress | None = None) -> Pass:
        rng, model, log = generator(self.seed, number), self.model, self.log
        if self.shuffling:
            fitted, played = np.split(rng.permutation(len(log)), [int((self.fit_share or 0) * len(log))])
            if model and self.fit_share:
                model = refit(model.settings, log.table.take(fitted))
            log = log.take(np.sort(played) if _keeps_time(self.experiment) else played)
        log = log.evened(rng)
        start = 0 if log.times is None else int(log.times.min())
        engine = RowEngine(immediate(self.experiment), model, seed=int(rng.integers(2**62)), time=start)
        profiles, rewards = log.profiles(engine.grouping), log.rewards
        if self.imputing:
            rewards = imputation.impute(log, engine.grouping.features, profiles.groups, rng)
        rows, arms = play(engine, profiles, rewards, log.times, rng, self.growth, progress)
        return Pass(
            alerts=engine.alerts,
            status=engine.status(),
            rates=observed_rates(engine.learner.evidence),
            trace=_trace(_counted(rewards[rows], self.experiment.reward), arms),
        )


def _counted(rewards: Floats, rule: RewardRule) -> Floats:
    return (
        np.sign(np.maximum(rewards, 0)) if rule.kind == "binary" else np.minimum(rewards, rule.cap or np.inf)
    )


def _trace(rewards: Floats, arms: Ints) -> Rows:
    earned = rewards[np.arange(len(arms)), arms].cumsum()
    at = np.unique(np.linspace(0, len(arms), TRACE_POINTS + 1).astype(np.int64))[1:]
    trace = np.empty(len(at), STEP)
    trace["visits"], trace["mean_reward"] = at, earned[at - 1] / at
    trace["regret"] = (rewards.max(axis=1).cumsum() - earned)[at - 1]
    return trace
