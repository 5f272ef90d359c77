"""One inbox partition: intake's packets in, through the assigner, and public events out."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from stream_app import wire
from stream_app.config import history
from stream_app.config.sources import SourcesFile
from stream_app.engine.assigner.assigner import Assigner
from stream_app.engine.assigner.enrolling import NO_GROUP, NOT_ENROLLED
from stream_app.engine.assigner.trial import Current, Trial
from stream_app.engine.inbox.arrivals import Arrivals, by_experiment, rejection
from stream_app.engine.inbox.history import PAST, History, past
from stream_app.engine.inbox.output import Closed, Output, Served
from stream_app.engine.inbox.reading import FeatureReader
from stream_app.engine.inbox.sources import Sources
from stream_app.engine.intake import raw
from stream_app.engine.intake.decoding import Refused
from stream_app.engine.intake.packet import (
    ARRIVED_RAW,
    ARRIVED_REWARD,
    ARRIVED_VISIT,
    Packet,
    Reading,
    Refusal,
)
from stream_app.engine.intake.requests import PEEK, Reply
from stream_app.engine.rows import name_hash
from stream_app.engine.state.store import Records, Store, take

OUTCOMES_AT_ONCE = 50_000  # bounds memory and transactions when a backlog of windows falls due together


class Inbox:
    def __init__(
        self, partition: int = 0, partitions: int = 1, *, seed: int = 0, mapping: SourcesFile | None = None
    ) -> None:
        """`mapping` is a worker's sources file. Elsewhere, visits bring their own series."""
        self.history, self._mapping = History(), mapping
        self._settings = mapping.history if mapping else None
        self.assigner = Assigner(partition, partitions, seed=seed)
        self._sources = Sources()
        self._time = 0
        self._by_name: dict[int, Trial] = {}
        self._readers: dict[str, FeatureReader] = {}

    def follow(self, experiments: Iterable[Current]) -> None:
        self.assigner.follow(experiments)
        trials = self.assigner.trials
        if trials.keys() != self._readers.keys():
            self._by_name = {name_hash(trial.definition.name): trial for trial in trials.values()}
            self._readers = {
                experiment: self._readers.get(experiment) or FeatureReader(trial.grouping.features)
                for experiment, trial in trials.items()
            }

    def knows(self, packets: Sequence[Packet]) -> bool:
        """Whether every experiment that these packets name is followed. A raw event may be meant for any."""
        return not any(packet.raw for packet in packets) and all(
            name in self._by_name for packet in packets for name in packet.experiments
        )

    @property
    def awaited(self) -> list[str]:
        """The topics that must be read for windows to close."""
        return [topic for topic, partitions in self._sources.topics.items() if partitions]

    def receive(self, packets: Sequence[Packet]) -> Output:
        """Assign, join and reject, but close and tally nothing yet."""
        output = Output()
        for run in _up_to_each_mark(packets):
            self._absorb(run, output)
            if run[-1].sources:
                self.assigner.advance(self._sources.watermark)
                self.history.expire(self._sources.watermark)
        self.assigner.count_input(raw=output.raw.total(), rejected=len(output.rejected))
        return output

    def handle(self, packets: Sequence[Packet]) -> Output:
        """One whole step. While `assigner.is_behind` afterwards, call again with no packets."""
        output, count = self.receive(packets), 0
        for trial, windows in self.assigner.close():
            output.closed.append(Closed(trial.definition, windows))
            if (count := count + len(windows)) >= OUTCOMES_AT_ONCE:
                break
        output.tallies = self.assigner.tallies(self._time)
        return output

    def _absorb(self, packets: Sequence[Packet], output: Output) -> None:
        readings: list[Reading] = []
        seen: list[int] = []  # for each reading, the offset below which its events are repeats
        firsts = []
        for packet in packets:
            firsts.append(len(readings))
            readings += packet.readings
            seen += self._note(packet, output)

        def merged(kind: str, dtype: np.dtype) -> Arrivals | None:
            shares = [(getattr(packet, kind), first) for packet, first in zip(packets, firsts, strict=True)]
            if not (shares := [share for share in shares if share[0]]):
                return None
            arrivals = Arrivals.merged(dtype, shares, np.array(seen))
            return arrivals if len(arrivals.rows) else None

        refusals: list[Refusal] = []
        if events := merged("raw", ARRIVED_RAW):
            refusals += self._raw(events, readings, output)
        if visits := merged("visits", ARRIVED_VISIT):
            self._visits(visits, readings, output, refusals)
        if rewards := merged("rewards", ARRIVED_REWARD):
            self._rewards(rewards, refusals)
        for rejected in (rejection(refusal, readings) for refusal in refusals):
            if rejected.partition < 0:
                output.replies[rejected.offset] = Reply(rejected=rejected)
            else:
                output.rejected.append(rejected)

    def _note(self, packet: Packet, output: Output) -> list[int]:
        """Take in all of a packet but its events, and say up to where each reading is a repeat."""
        self._time = max(self._time, packet.read_at)
        seen, losses = self._sources.receive(packet)
        for loss in losses:
            self.assigner.lose(loss.description, rewards_until=packet.read_at if loss.has_rewards else None)
        if packet.history:
            self.history.add(np.frombuffer(bytearray(packet.history), PAST))
        for refusal in packet.refusals:
            if refusal.offset >= seen[refusal.reading]:
                output.rejected.append(rejection(refusal, packet.readings))
        return seen

    def _raw(self, arrivals: Arrivals, readings: list[Reading], output: Output) -> list[Refusal]:
        """Feed histories, then give each experiment the events that it names. Returns those rejected."""
        events = arrivals.rows["event"]
        wanted = ~events["excluded"]
        results = np.where(wanted, raw.IGNORED, raw.EXCLUDED)
        if self._settings:
            kept = np.flatnonzero(wanted & (events["written"] + self._settings.lifetime_ms > self._time))
            self.history.add(past(events, self._settings).take(kept))
            results[kept] = raw.HISTORY
        refusals: list[Refusal] = []
        for trial in self.assigner.trials.values():
            name = trial.definition.name
            is_visit, is_reward = (role & wanted for role in raw.roles(events, trial.definition))
            if len(chosen := np.flatnonzero(is_visit)):
                chosen = chosen[np.argsort(events["timestamp"][chosen], kind="stable")]
                rows, payloads = arrivals.take(chosen)
                visits = np.empty(len(rows), ARRIVED_VISIT)
                visits["event"] = raw.as_visits(rows["event"], name)
                visits["reading"], visits["offset"] = rows["reading"], rows["offset"]
                self._visits(Arrivals(visits, payloads), readings, output, refusals)
            found = np.zeros(0, bool)
            if len(chosen := np.flatnonzero(is_reward)):
                found = self.assigner.reward(raw.as_rewards(events.take(chosen), name))
            if (used := is_visit | is_reward).any():
                spare = events["spare_id"]
                trial.ledger.count_ids(raw.id_counts(spare[is_visit], spare[is_reward], found))
                results[used] = raw.USED
        # However many experiments refuse a record, it is rejected once.
        refused = {(refusal.reading, refusal.offset): refusal for refusal in refusals}
        output.raw.update(dict(zip(raw.RESULTS, np.bincount(results).tolist(), strict=False)))
        output.raw["used"] -= len(refused)
        return list(refused.values())

    def _visits(
        self, arrivals: Arrivals, readings: list[Reading], output: Output, refusals: list[Refusal]
    ) -> None:
        arrived = arrivals.rows
        origins = np.array([reading.partition for reading in readings])
        has_requests = origins.min() < 0
        for name, positions in by_experiment(arrived["event"]["experiment"]):
            if (trial := self._by_name.get(name)) is None:
                refusals += arrivals.unknown(positions)
                continue
            definition = trial.definition
            read = self._readers[definition.id].read_checked(arrivals.payloads.take(positions))
            if read.refused:
                refusals += [arrivals.refusal(positions[n], why) for n, why in read.refused.items()]
                positions = np.delete(positions, list(read.refused))
            visits = arrived["event"].take(positions)
            columns = self.history.complete(read.columns, visits, self._settings)
            profiles = trial.grouping.profiles(columns, visits["timestamp"])
            if objection := self._objection(trial):
                profiles.groups[:] = NO_GROUP
            if has_requests:
                kinds = origins[arrived["reading"][positions]]
                if definition.state == "running":
                    profiles.groups[kinds == PEEK] = NO_GROUP
            choices = self.assigner.assign(definition.id, visits, profiles)
            served, published = (
                Served(definition, read.visitor_ids, visits, choices),
                np.ones(len(visits), bool),
            )
            if objection:  # visitors who are in already keep their arms
                published = choices["reason"] != NOT_ENROLLED
                refusals += [arrivals.refusal(n, objection) for n in positions[~published].tolist()]
            if has_requests:
                numbers = arrived["offset"][positions[kinds < 0]].tolist()
                output.replies.update(
                    zip(numbers, map(Reply, served.where(kinds < 0).assignments()), strict=True)
                )
                published &= kinds != PEEK
            output.served.append(served.where(published) if objection or has_requests else served)

    def _objection(self, trial: Trial) -> Refused | None:
        """A model groups visitors wrongly on series that were built under other settings than it knows."""
        model = trial.grouping.model
        if self._mapping and model and (problem := history.mismatch(model.settings.history, self._settings)):
            return Refused("other_history", problem) if trial.definition.state == "running" else None
        return None

    def _rewards(self, arrivals: Arrivals, refusals: list[Refusal]) -> None:
        arrived = arrivals.rows
        known = np.ones(len(arrived), bool)
        for name, positions in by_experiment(arrived["event"]["experiment"]):
            if name and name not in self._by_name:
                refusals += arrivals.unknown(positions)
                known[positions] = False
        self.assigner.reward(arrived["event"].take(np.flatnonzero(known)))

    def save(self, store: Store) -> None:
        self.assigner.save(store)
        store["sources"] = wire.pack(self._sources)
        self.history.save(store)

    def restore(self, records: Records) -> None:
        self.assigner.restore(records)
        self._sources = take(records, "sources", Sources)
        self.history.restore(records)


def _up_to_each_mark(packets: Sequence[Packet]) -> Iterator[Sequence[Packet]]:
    """Packets can be merged, for speed, only between marks: a mark decides which later rewards are late."""
    ends = {number + 1 for number, packet in enumerate(packets) if packet.sources}
    return (packets[start:end] for start, end in pairwise(sorted({0, len(packets), *ends})))
