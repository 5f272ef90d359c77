"""Prometheus metrics. Counters rise only after a commit, and start from zero with the process."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, get_args

import numpy as np
from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from stream_app.arrays import Ints
from stream_app.definition import Definition
from stream_app.engine.assigner.trial import Trial
from stream_app.engine.inbox.output import Output
from stream_app.engine.intake import raw
from stream_app.events import HealthKind, RejectReason, Verdict
from stream_app.status import RewardCounts, Status
from stream_app.tallies import COUNTS

Delivery = Literal["delivered", "failed", "skipped"]  # what came of a try to post an alert

LATENCY_BOUNDS_MS = (5, 10, 25, 50, 100, 200, 500, 1000, 5000, 30_000)


@dataclass
class Owned:
    """What this worker's partitions hold now."""

    trials: Sequence[Trial] = ()
    statuses: Sequence[Status] = ()
    lag: Mapping[tuple[str, int], int] = field(default_factory=dict)


class _Counted:
    """One experiment's counters, as arrays, so that a batch costs the same however many cells it has."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        groups, arms = definition.shape
        self.assignments: Ints = np.zeros((groups + 1, arms), np.int64)  # the last row is for no group
        self.counts = np.zeros(len(COUNTS))


class _Snapshot(Collector):
    def __init__(self, *families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return chain(*self._families)


class Metrics:
    def __init__(self) -> None:
        self.owned: Callable[[], Owned] = Owned
        self.deliveries: Counter[Delivery] = Counter(dict.fromkeys(get_args(Delivery), 0))
        self._experiments: dict[str, _Counted] = {}
        self._rejected = Counter(dict.fromkeys(get_args(RejectReason), 0))
        self._raw = Counter(dict.fromkeys(raw.RESULTS, 0))
        self._latencies = np.zeros(len(LATENCY_BOUNDS_MS) + 1, np.int64)
        self._latency_sum = 0
        self._process = ProcessCollector(registry=None)

    def follow(self, definitions: Mapping[str, Definition]) -> None:
        """Export counters for these experiments, by id, and for no others."""
        if definitions.keys() != self._experiments.keys():
            self._experiments = {
                key: self._experiments.get(key) or _Counted(d) for key, d in definitions.items()
            }

    def committed(self, output: Output, time: int) -> None:
        for definition, _, _, choices in output.served:
            if counted := self._experiments.get(definition.id):
                np.add.at(counted.assignments, (choices["group"], choices["arm"]), 1)
        if output.served:
            waits = time - np.concatenate([served.visits["read_at"] for served in output.served])
            self._latencies += np.bincount(
                np.searchsorted(LATENCY_BOUNDS_MS, waits), minlength=len(self._latencies)
            )
            self._latency_sum += int(waits.clip(0).sum())
        for tally in output.tallies:
            if counted := self._experiments.get(tally.experiment):
                # An earlier visit can turn a joined reward into a late one, and counters may not fall.
                counted.counts += np.maximum(tally.counts, 0)
        self._rejected.update(rejected.reason for rejected in output.rejected)
        self._raw.update(output.raw)

    def snapshot(self) -> Collector:
        """For one scrape. The ledgers are read now; the rest, which grows with the cells, in any thread."""
        owned = self.owned()
        gauges = list(_partition_gauges(owned)), _learner_gauges(owned.statuses)
        return _Snapshot(
            self._experiment_counters(), self._worker_counters(), *gauges, self._process.collect()
        )

    def _worker_counters(self) -> Iterator[Metric]:
        yield _totals("rejected", "Records sent to the rejected topic.", "reason", self._rejected)
        yield _totals("source_events", "Raw events, by what became of them.", "result", self._raw)
        yield _totals("webhook_deliveries", "Tries to post an alert.", "result", self.deliveries)
        bounds = [*(str(bound / 1000) for bound in LATENCY_BOUNDS_MS), "+Inf"]
        yield HistogramMetricFamily(
            "stream_app_assignment_latency_seconds",
            "From reading a visit to committing its assignment.",
            buckets=list(zip(bounds, self._latencies.cumsum().tolist(), strict=True)),
            sum_value=self._latency_sum / 1000,
        )

    def _experiment_counters(self) -> Iterator[Metric]:
        assignments = _counter("assignments", "Assignments published.", "experiment", "group", "arm")
        rewards = _counter("rewards", "Rewards, by what became of them.", "experiment", "result")
        fallbacks = _counter("fallbacks", "Visits with a missing or unknown feature.", "experiment")
        for counted in self._experiments.values():
            definition, counts = counted.definition, dict(zip(COUNTS, counted.counts.tolist(), strict=True))
            for group, row in zip((*definition.groups, ""), counted.assignments.tolist(), strict=True):
                for arm, count in zip(definition.arms, row, strict=True):
                    if group or count:
                        assignments.add_metric([definition.name, group, arm], count)
            for result in RewardCounts.__struct_fields__:
                rewards.add_metric([definition.name, result], counts[result])
            fallbacks.add_metric([definition.name], counts["fallbacks"])
        yield from (assignments, rewards, fallbacks)


def _partition_gauges(owned: Owned) -> Iterator[Metric]:
    serving = _gauge("serving", "1 while this worker serves any partition.")
    windows = _gauge("open_windows", "Visitors whose window is open.", "experiment")
    lag = _gauge("consumer_lag_records", "Records written and not yet handled.", "topic", "partition")
    serving.add_metric([], bool(owned.lag))
    open_windows: Counter[str] = Counter()
    for trial in owned.trials:
        open_windows[trial.definition.name] += trial.ledger.open_windows
    for name, count in open_windows.items():
        windows.add_metric([name], count)
    for (topic, partition), records in owned.lag.items():
        lag.add_metric([topic, str(partition)], records)
    yield from (serving, windows, lag)


def _learner_gauges(statuses: Sequence[Status]) -> Iterator[Metric]:
    visitors = _gauge("visitors", "Visitors enrolled since the start.", "experiment")
    allocation = _gauge("allocation_ratio", "An arm's share of new visitors.", "experiment", "group", "arm")
    lift = _gauge("lift_ratio", "A variant's lift, relative to the control.", "experiment", "arm")
    bounds = _gauge("lift_bound_ratio", "The ends of the lift's interval.", "experiment", "arm", "bound")
    risk = _gauge("verdict_risk", "The risk of calling a variant's sign now.", "experiment", "arm")
    verdicts = _gauge(
        "verdict", "1 for a variant's verdict, once it has one.", "experiment", "arm", "verdict"
    )
    health = _gauge("health_alert", "1 while a health alert is active.", "experiment", "kind")
    for status in statuses:
        name, active = status.experiment, {problem.kind for problem in status.health}
        for kind in get_args(HealthKind):
            health.add_metric([name, kind], kind in active)
        visitors.add_metric([name], status.visitors)
        for cell in status.cells:
            allocation.add_metric([name, cell.group, cell.arm], cell.probability)
        for arm in status.arms:
            for gauge, value in ((lift, arm.lift), (risk, arm.risk_now)):
                if value is not None:
                    gauge.add_metric([name, arm.arm], value)
            for bound, value in zip(("lower", "upper"), arm.interval or (), strict=False):
                bounds.add_metric([name, arm.arm, bound], value)
            for verdict in get_args(Verdict):
                verdicts.add_metric([name, arm.arm, verdict], arm.verdict == verdict)
    yield from (visitors, allocation, lift, bounds, risk, verdicts, health)


def _totals(name: str, meaning: str, label: str, counts: Mapping[Any, int]) -> CounterMetricFamily:
    family = _counter(name, meaning, label)
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"stream_app_{name}", meaning, labels=labels)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"stream_app_{name}", meaning, labels=labels)
