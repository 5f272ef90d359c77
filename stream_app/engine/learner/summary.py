"""The learner's state as the status that people read."""

import math
from statistics import fmean

import numpy as np

from stream_app.arrays import Floats
from stream_app.engine.learner.judge import Judge
from stream_app.evidence import Evidence
from stream_app.status import ArmStatus, CellStatus, RewardCounts, Status
from stream_app.tallies import COUNTS, Plan


def summarise(judge: Judge, evidence: Evidence, plan: Plan, counts: Floats, *, as_of: int) -> Status:
    definition, standing, estimates = judge.definition, judge.standing, judge.estimates
    count = dict(zip(COUNTS, map(int, counts), strict=True))
    known = {arm: estimate for arm, estimate in estimates.items() if math.isfinite(estimate.effect)}
    risks = {arm: min(estimate.risk, standing.risks.get(arm, 1.0)) for arm, estimate in estimates.items()}
    candidates = [arm for arm in estimates if arm not in definition.dropped and arm not in standing.closed]
    return Status(
        experiment=definition.name,
        state="finished" if standing.finished else "running",
        as_of=as_of,
        plan=plan.version,
        visitors=int(evidence.live["visitors"].sum()),
        closed=int(evidence.closed["n"].sum()),
        void=count["void"],
        capped=count["capped"],
        fallbacks=count["fallbacks"],
        gained=_gained(evidence),
        rewards=RewardCounts(*(count[name] for name in RewardCounts.__struct_fields__)),
        recommended=[arm for arm in candidates if estimates[arm].effect > 0],
        risk_now=max((risks[arm] for arm in candidates), default=1.0),
        best=dict(standing.best),
        control=definition.arms[0],
        control_rate=fmean(estimate.control for estimate in known.values()) if known else None,
        arms=[
            ArmStatus(
                arm=arm,
                rate=estimate.control + estimate.effect if arm in known else None,
                lift=estimate.lift,
                interval=estimate.interval,
                risk_now=risks[arm],
                verdict=standing.verdicts.get(arm),
                closed_by=standing.closed.get(arm),
                reached_during=standing.reached_during.get(arm, []),
            )
            for arm, estimate in estimates.items()
        ],
        cells=list(
            map(
                CellStatus,
                [group for group in definition.groups for _ in definition.arms],
                definition.arms * len(definition.groups),
                plan.probabilities.ravel().tolist(),
                map(int, evidence.live["visitors"].flat),
                map(int, evidence.closed["n"].flat),
                evidence.closed["x"].ravel().tolist(),
                evidence.live["reward"].ravel().tolist(),
            )
        ),
    ).under(definition)


def _gained(evidence: Evidence) -> float:
    """The reward earned, less what an even split would have. An empty cell counts at its group's mean."""
    closed = evidence.closed
    visitors, earned = closed["n"].sum(axis=1), closed["x"].sum(axis=1)
    rates = np.where(closed["n"] > 0, evidence.rates(), (earned / np.maximum(visitors, 1))[:, None])
    return float(earned.sum() - visitors @ rates.mean(axis=1))
