"""One pass of a replay over its log, in a form that can be sent to another process."""

from dataclasses import dataclass

import numpy as np

from stream_app.arrays import Floats, Ints, Rows
from stream_app.config.experiment import Experiment, RewardRule
from stream_app.engine.library.row_engine import RowEngine
from stream_app.model import Model
from stream_app.offline.fit import refit
from stream_app.offline.replay import imputation
from stream_app.offline.replay.log import Log
from stream_app.offline.replay.playback import immediate, play
from stream_app.offline.replay.reading import keeps_time
from stream_app.offline.replay.result import STEP, Pass
from stream_app.offline.runs import Progress, generator

TRACE_POINTS = 200


@dataclass(frozen=True)
class Job:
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
            log = log.take(np.sort(played) if keeps_time(self.experiment) else played)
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
            rates=engine.learner.evidence.rates(),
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
