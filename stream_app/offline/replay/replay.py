"""Runs an experiment on a log of visitors who were given arms at random."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from statistics import fmean
from typing import Literal

from stream_app.config.experiment import Experiment
from stream_app.engine.learner.learner import REFRESH
from stream_app.engine.library.row_engine import model_for
from stream_app.errors import require
from stream_app.model import Model
from stream_app.offline.replay.job import Job
from stream_app.offline.replay.reading import has_seen, notes_on, read_log
from stream_app.offline.replay.result import Replay
from stream_app.offline.runs import Progress, require_whole, spread
from stream_app.offline.timeless import without_durations

FIT_SHARE = 0.3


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
        For a model that was fitted on this log, 0.3 is the default.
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
    model = model_for(experiment, model)
    columns = {"arm": arm, "reward": reward, "label": label, "probability": probability}
    log = read_log(experiment, data, model, timestamp=timestamp, ignore=ignore, **columns)
    notes = notes_on(experiment, log, labelled=label is not None, imputed=bool(impute and not label))
    if model and fit_share is None and has_seen(model, experiment, log):
        fit_share = FIT_SHARE
        notes.append(
            f"The model was fitted on these rows, so its groups would look better than they are. "
            f"Each run fits it again on {FIT_SHARE:.0%} of them, and plays the rest."
        )
    if log.times is None:
        experiment, left_out = without_durations(experiment, "the log has no time column")
        notes += left_out
    job = Job(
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
