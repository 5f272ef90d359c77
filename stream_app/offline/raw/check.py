"""A dry run: what an experiment would make of a sample of events. Nothing is sent or stored."""

from collections.abc import Iterable, Sequence
from itertools import islice

import msgspec
import numpy as np

from stream_app.arrays import Floats, Ints, Rows
from stream_app.config import history
from stream_app.config.experiment import Experiment
from stream_app.config.history import HistorySettings
from stream_app.config.sources import SourcesFile
from stream_app.durations import now
from stream_app.engine.inbox.history import History
from stream_app.engine.inbox.reading import FeatureReader
from stream_app.engine.intake.decoding import Refusals, visitors
from stream_app.engine.library.engine import Engine
from stream_app.engine.rows import VISIT
from stream_app.errors import suggestion
from stream_app.events import Visit
from stream_app.offline.raw.census import Census, Events
from stream_app.offline.raw.journeys import Journeys
from stream_app.tables.events import events_of
from stream_app.tables.table import Table

MOST_VISITORS = 200_000  # enough to measure shares
DRIFT = 0.1  # the part of the traffic that may be in other groups than the model expects, beyond chance


class Share(msgspec.Struct):
    group: str
    visitors: int
    share: float
    model_share: float | None


class Findings(msgspec.Struct):
    """`problems` would spoil the experiment; `notes` are worth a look."""

    experiment: str
    events: int = 0
    matched: int = 0
    excluded: int = 0
    rejected: int = 0
    visits: int = 0
    visitors: int = 0
    rewards: int = 0
    joined: int = 0
    groups: list[Share] = []
    problems: list[str] = []
    notes: list[str] = []


class Check:
    def __init__(self, experiment: Experiment) -> None:
        # An engine in memory refuses all that a worker could not run.
        self._experiment, self._grouping = experiment, Engine(experiment).grouping
        self.findings = Findings(experiment.name)

    def raw_events(self, sources: SourcesFile, census: Census, batches: Iterable[Events]) -> None:
        experiment, found, model = self._experiment, self.findings, self._grouping.model
        visit, reward = experiment.visits.event if experiment.visits else None, experiment.reward.event
        if problem := history.mismatch(model.settings.history if model else None, sources.history):
            found.problems.append(f"{problem}. Restore those settings, or run dataset and fit again.")
        journeys = Journeys(batches, sources.history, visit, reward)
        found.events, found.matched, found.excluded = census.events, census.matched, census.excluded
        found.rejected = census.rejected.total()
        if fault := census.fault():
            found.problems.append(fault)
            return
        found.problems += census.absent_paths(exclusions=False)
        found.notes += [*census.absent_paths(exclusions=True), *census.rejections()]
        for table, name in (("visits", visit), ("reward", reward)):
            if name is None:
                found.notes.append(f"[{table}] names no event, so raw events give no {table.rstrip('s')}s.")
            elif problem := census.absent_name(name):
                found.problems.append(f"[{table}]: {problem}")
        for guardrail in experiment.guardrails:  # whose events may well be too rare for a sample
            if problem := census.absent_name(guardrail.event):
                found.notes.append(f"[[guardrails]]: {problem}")

        first = journeys.first_visits()
        found.visits, found.visitors, found.rewards = len(journeys.visits), len(first), len(journeys.rewards)
        found.joined = len(journeys.joined(journeys.visits[first], experiment.reward.window_ms)[0])
        if journeys.split_ids:
            found.problems.append(journeys.split_ids)
        elif found.visits and found.rewards and not found.joined:
            found.problems.append(
                "no reward falls in the window of a visit. Do both events have the same visitor_id?"
            )
        self._require_values(journeys.rewards["value"])
        if not len(covered := journeys.first_visits(journeys.period.first + journeys.lookback)) and len(
            first
        ):
            found.notes.append("The sample is shorter than the lookback, so its visitors look newer.")
        if len(first):
            self._require_features([*sources.features, *(history.SERIES if sources.history else ())])
            chosen = _spread(covered if len(covered) else first)
            payloads = journeys.payloads(chosen).to_pylist()
            self._group(payloads, journeys.visits[chosen], journeys.history, sources.history)

    def visits(self, table: Table) -> None:
        """A file as `send visits` takes it."""
        found, name = self.findings, self._experiment.name
        features = [feature.name for feature in self._grouping.features]
        events = events_of(table, Visit, None if table.has("experiment") else name, features)
        sample = list(islice(events, MOST_VISITORS))
        ours = [event for event in sample if event.get("experiment") == name]
        refused: Refusals = {}
        ids = visitors([event.get("visitor_id", "") for event in ours], refused)
        ours = [event for position, event in enumerate(ours) if position not in refused]
        found.events, found.rejected, found.visitors = len(sample), len(refused), len(set(ids) - {""})
        found.matched = found.visits = len(ours)
        found.excluded = found.events - found.matched - found.rejected
        if refused:
            found.notes.append(f"{len(refused):,} visits were rejected: {next(iter(refused.values()))}.")
        if not ours:
            found.problems.append(f"{table.name} has no valid visit to {name!r}.")
            return
        self._require_features(list(dict.fromkeys(key for event in ours for key in event["features"])))
        visits = np.zeros(len(ours), VISIT)
        visits["timestamp"] = [event.get("timestamp", now()) for event in ours]
        self._group(list(map(msgspec.json.encode, ours)), visits, History(), None)

    def _require_values(self, values: Floats) -> None:
        if self._experiment.reward.kind == "amount":
            count, fault = np.count_nonzero(values == 1), "have no value, or 1, so they add 1 to the amount"
        else:
            count, fault = np.count_nonzero(values <= 0), "have no value above 0, so they convert nobody"
        if count:
            (self.findings.problems if 2 * count > len(values) else self.findings.notes).append(
                f"{count:,} of {len(values):,} rewards {fault}. Look at the source's path for value."
            )

    def _require_features(self, given: Sequence[str]) -> None:
        self.findings.problems += [
            f"the groups need {feature.name!r}, which no visit has. {suggestion(feature.name, given)}"
            for feature in self._grouping.features
            if feature.name not in given
        ]

    def _group(
        self, payloads: list[bytes], visits: Rows, past: History, settings: HistorySettings | None
    ) -> None:
        found, grouping = self.findings, self._grouping
        read = FeatureReader(grouping.features).read(payloads)
        if read.refused:
            found.matched, found.rejected = (
                found.matched - len(read.refused),
                found.rejected + len(read.refused),
            )
            why = next(iter(read.refused.values()))
            (found.problems if 2 * len(read.refused) >= len(visits) else found.notes).append(
                f"{len(read.refused):,} visits have a feature of the wrong type: {why}."
            )
            visits = np.delete(visits, list(read.refused))
        if not len(visits):
            return
        profiles = grouping.profiles(past.complete(read.columns, visits, settings), visits["timestamp"])
        counts = np.bincount(profiles.groups[profiles.groups >= 0], minlength=len(grouping.groups))
        shares = counts / len(visits)
        expected = grouping.model.shares if grouping.model else [None] * len(counts)
        found.groups = list(map(Share, grouping.groups, counts.tolist(), shares.tolist(), expected))
        if not counts.any():
            found.problems.append("no visit falls in any group. Compare groups with the feature's values.")
        elif profiles.fallbacks:
            found.notes.append(f"{profiles.fallbacks:,} visits have a missing value or an unknown category.")
        if grouping.model:
            moved = np.abs(shares - grouping.model.shares).sum() / 2
            if moved > DRIFT + np.sqrt(len(counts) / len(visits)):
                found.notes.append(f"{moved:.0%} of visitors are in other groups than the model expects.")


def _spread(positions: Ints) -> Ints:
    return positions[:: len(positions) // MOST_VISITORS + 1]
