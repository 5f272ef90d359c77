"""What a simulation found: each run, and the figures over all of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from stream_app.arrays import Floats, Rows
from stream_app.durations import DAY
from stream_app.events import Alert
from stream_app.offline.runs import stacked
from stream_app.offline.simulation.forecast import forecast
from stream_app.offline.simulation.scenario import Scenario
from stream_app.offline.simulation.truth import Truth
from stream_app.offline.summary import Summarised, Summary
from stream_app.policies.shares import Optimum, certified_shares

MOMENT = np.dtype(
    [
        ("visits", "<i8"),
        ("day", "<f8"),
        ("regret", "<f8"),
        ("verdicts", "<i8"),  # how many variants have one
        ("wrong", "?"),  # one of them is false
        ("risk_now", "<f8"),
        ("mistaken", "?"),  # the variants now recommended are not those that truly beat the control
    ]
)


class Run(Struct, kw_only=True):
    """One run. It stops when its last variant gets a verdict; if it never does, it stops at infinity."""

    visits: int
    regret: float  # the expected reward lost to giving each group its best arm
    stop_visits: float
    stop_days: float  # NaN in a world with no clock
    verdicts: dict[str, str]
    wrong: bool
    wrong_group: bool
    fixed_visits: float  # what a fixed-size even test would need
    alerts: list[Alert]
    means: Floats  # [group, arm]: the truth, before any drift
    rates: Floats  # [group, arm]: as observed
    trace: Rows  # MOMENT

    @property
    def finished(self) -> bool:
        return self.stop_visits < math.inf


class Length(NamedTuple):
    """How long until every variant has a verdict. Infinite where too few runs got that far."""

    median: float
    percentile_90: float
    fixed_size: float


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Summarised):
    scenario: Scenario
    visits: int
    results: list[Run]

    def __repr__(self) -> str:
        return str(self.summary())

    def summary(self) -> Summary:
        return forecast(self)

    @property
    def runs(self) -> int:
        return len(self.results)

    @property
    def mean_visits(self) -> float:
        return fmean(run.visits for run in self.results)

    @property
    def finished_share(self) -> float:
        return fmean(run.finished for run in self.results)

    @property
    def wrong_share(self) -> float:
        """The share of runs with any false verdict against the control."""
        return fmean(run.wrong for run in self.results)

    @property
    def wrong_group_share(self) -> float:
        """The share of runs with any false `best_in_group` alert."""
        return fmean(run.wrong_group for run in self.results)

    @property
    def mean_regret(self) -> float:
        return fmean(run.regret for run in self.results)

    @property
    def visits_to_finish(self) -> Length:
        stops = _quantiles([run.stop_visits for run in self.results], 0.5, 0.9)
        return Length(*stops, *_quantiles([run.fixed_visits for run in self.results], 0.5))

    @property
    def days_to_finish(self) -> Length | None:
        """None in a world with no clock."""
        if not (gap := self.scenario.gap):
            return None
        experiment = self.scenario.experiment
        fixed = self.visits_to_finish.fixed_size * gap + experiment.reward.lifetime_ms
        median, slow = _quantiles([run.stop_days for run in self.results], 0.5, 0.9)
        return Length(median, slow, max(fixed, experiment.stopping.min_duration_ms) / DAY)

    @property
    def characteristic_time(self) -> float | None:
        """Track-and-Stop's T*: as the risk δ falls, a test needs T* ln(1/δ) visits. Infinite with a tie."""
        return self._optimum.characteristic_time if self._optimum else None

    @property
    def optimal_weights(self) -> Floats | None:
        """Track-and-Stop's w*, as [arm, group] like the world's means. In oblivious mode, one per arm."""
        if not self._optimum:
            return None
        shares = self._optimum.shares.T
        return shares.sum(axis=1) if self.scenario.experiment.mode == "oblivious" else shares

    @cached_property
    def _optimum(self) -> Optimum | None:
        scenario = self.scenario
        if (mode := scenario.experiment.mode) is None:
            return None
        truth = Truth(scenario)
        weights = scenario.shares if mode == "oblivious" else scenario.weights
        variances = None if scenario.deviations is None else truth.variances
        return certified_shares(truth.means, weights, scenario.shares, mode, variances=variances)

    @property
    def per_run(self) -> pa.Table:
        """A row for each run. `.to_pandas()` or `polars.from_arrow` makes it your kind of data frame."""
        rows = [
            {
                "run": number,
                "visits": run.visits,
                "finished": run.finished,
                "stop_visits": _finite(run.stop_visits),
                "stop_days": _finite(run.stop_days),
                "regret": run.regret,
                "wrong": run.wrong,
                "wrong_group": run.wrong_group,
            }
            | {f"verdict_{arm}": run.verdicts.get(arm) for arm in self.scenario.definition.arms[1:]}
            for number, run in enumerate(self.results)
        ]
        return pa.Table.from_pylist(rows)

    @property
    def trace(self) -> pa.Table:
        """Rows over time for each run, the last at its end."""
        return stacked([run.trace for run in self.results])

    def as_dict(self) -> dict[str, Any]:
        """The figures as JSON-ready values, with None for infinity."""
        names = "runs", "mean_visits", "finished_share", "wrong_share", "wrong_group_share", "mean_regret"
        figures: dict[str, Any] = {name: getattr(self, name) for name in names}
        for name, length in (
            ("visits_to_finish", self.visits_to_finish),
            ("days_to_finish", self.days_to_finish),
        ):
            figures[name] = length and {key: _finite(value) for key, value in length._asdict().items()}
        if self._optimum and (weights := self.optimal_weights) is not None:
            figures["characteristic_time"] = _finite(self._optimum.characteristic_time)
            figures["optimal_weights"] = weights.tolist()
        return figures | {"groups": self.scenario.definition.groups, "notes": self.scenario.notes}


def _quantiles(values: list[float], *shares: float) -> list[float]:
    # Without interpolation, which would make NaN of an infinity.
    return list(map(float, np.quantile(values, shares, method="inverted_cdf")))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
