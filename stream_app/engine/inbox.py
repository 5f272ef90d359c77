"""One inbox partition: intake's packets in, through the assigner, and public events out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise

import numpy as np

from stream_app import wire
from stream_app.arrays import Ints, Rows
from stream_app.engine import publishing
from stream_app.engine.assigner import Assigner
from stream_app.engine.decoding import Decoder, Refused
from stream_app.engine.enrolling import NO_GROUP
from stream_app.engine.packet import ARRIVED_REWARD, ARRIVED_VISIT, Packet, Reading, Refusal
from stream_app.engine.reading import FeatureReader
from stream_app.engine.requests import PEEK, Reply
from stream_app.engine.rows import name_hash, take_rows
from stream_app.engine.sources import Sources
from stream_app.engine.store import Records, Store, take
from stream_app.engine.trial import Current, Trial
from stream_app.events import Assignment, Outcome, Rejected, VisitHeader
from stream_app.tallies import Tally

VISITS_AT_ONCE = 768  # few enough that their decoded features stay in the processor's cache
OUTCOMES_AT_ONCE = 50_000  # bounds memory and transactions when a backlog of windows falls due together


@dataclass
class Output:
    """Everything that must be committed together with the state it came from."""

    assignments: list[Assignment] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    replies: dict[int, Reply] = field(default_factory=dict)  # by the number of the HTTP request
    choices: list[tuple[Trial, Rows, Rows]] = field(default_factory=list)  # with their visits, for metrics


class _Arrivals:
    """One kind of event from several packets, without repeats."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._parts: list[bytes] = []
        self._first_readings: list[int] = []
        self.payloads: list[bytes] = []

    def add(self, rows: bytes, payloads: list[bytes], first_reading: int, seen: list[int] | None) -> None:
        if seen is not None:
            arrived = np.frombuffer(rows, self._dtype)
            fresh = arrived["offset"] >= np.take(seen, arrived["reading"])
            rows, payloads = arrived[fresh].tobytes(), list(compress(payloads, fresh))
        self._parts.append(rows)
        self._first_readings.append(first_reading)
        self.payloads += payloads

    def rows(self) -> Rows:
        rows = np.frombuffer(bytearray().join(self._parts), self._dtype)
        rows["reading"] += np.repeat(
            self._first_readings, [len(part) // rows.itemsize for part in self._parts]
        )
        return rows


class Inbox:
    def __init__(self, partition: int = 0, partitions: int = 1, *, seed: int = 0) -> None:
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
        """Whether every experiment that these packets name is followed."""
        return all(name in self._by_name for packet in packets for name in packet.experiments)

    def receive(self, packets: Sequence[Packet]) -> Output:
        """Assign, join and reject, but close and tally nothing yet."""
        output = Output()
        for run in _up_to_each_mark(packets):
            self._absorb(run, output)
            if run[-1].sources:
                self.assigner.advance(self._sources.watermark)
        return output

    def handle(self, packets: Sequence[Packet]) -> Output:
        """One whole step. While `assigner.is_behind` afterwards, call again with no packets."""
        output = self.receive(packets)
        for trial, closed in self.assigner.close():
            output.outcomes += publishing.outcomes(trial.definition, closed)
            if len(output.outcomes) >= OUTCOMES_AT_ONCE:
                break
        output.tallies = self.assigner.tallies(self._time)
        return output

    def _absorb(self, packets: Sequence[Packet], output: Output) -> None:
        readings: list[Reading] = []
        visits, rewards = _Arrivals(ARRIVED_VISIT), _Arrivals(ARRIVED_REWARD)
        for packet in packets:
            self._time = max(self._time, packet.read_at)
            seen, losses = self._sources.receive(packet)
            for loss in losses:
                self.assigner.lose(
                    loss.description, rewards_until=packet.read_at if loss.has_rewards else None
                )
            overlaps = any(
                reading.start < offset for reading, offset in zip(packet.readings, seen, strict=True)
            )
            visits.add(packet.visits, packet.visit_payloads, len(readings), seen if overlaps else None)
            rewards.add(packet.rewards, packet.reward_payloads, len(readings), seen if overlaps else None)
            for refusal in packet.refusals:
                if refusal.offset >= seen[refusal.reading]:
                    output.rejected.append(_rejected(refusal, packet.readings))
            readings += packet.readings
        refusals: list[Refusal] = []
        if visits.payloads:
            self._visits(visits.rows(), visits.payloads, readings, output, refusals)
        if rewards.payloads:
            self._rewards(rewards.rows(), rewards.payloads, refusals)
        for rejected in (_rejected(refusal, readings) for refusal in refusals):
            if rejected.partition < 0:
                output.replies[rejected.offset] = Reply(rejected=rejected)
            else:
                output.rejected.append(rejected)

    def _visits(
        self,
        arrived: Rows,
        payloads: list[bytes],
        readings: list[Reading],
        output: Output,
        refusals: list[Refusal],
    ) -> None:
        origins = np.array([reading.partition for reading in readings])
        has_requests = origins.min() < 0
        for name, positions in _by_experiment(arrived["event"]["experiment"]):
            if (trial := self._by_name.get(name)) is None:
                refusals += _unknown(arrived, payloads, positions)
                continue
            definition = trial.definition
            read = self._readers[definition.id].read([payloads[position] for position in positions.tolist()])
            if read.refused:
                refusals += [
                    _refusal(arrived, payloads, positions[n], why) for n, why in read.refused.items()
                ]
                positions = np.delete(positions, list(read.refused))
            visits = take_rows(arrived["event"], positions)
            profiles = trial.grouping.profiles(read.columns, visits["timestamp"])
            if has_requests:
                kinds = origins[arrived["reading"][positions]]
                if definition.state == "running":
                    profiles.groups[kinds == PEEK] = NO_GROUP
            choices = self.assigner.assign(definition.id, visits, profiles)
            assignments = publishing.assignments(definition, read.visitor_ids, visits, choices)
            if has_requests:
                asked = compress(map(Reply, assignments), kinds < 0)
                output.replies.update(
                    zip(arrived["offset"][positions[kinds < 0]].tolist(), asked, strict=True)
                )
                served = kinds != PEEK
                assignments, visits, choices = (
                    list(compress(assignments, served)),
                    visits[served],
                    choices[served],
                )
            output.assignments += assignments
            output.choices.append((trial, visits, choices))

    def _rewards(self, arrived: Rows, payloads: list[bytes], refusals: list[Refusal]) -> None:
        known = np.ones(len(arrived), bool)
        for name, positions in _by_experiment(arrived["event"]["experiment"]):
            if name and name not in self._by_name:
                refusals += _unknown(arrived, payloads, positions)
                known[positions] = False
        self.assigner.reward(take_rows(arrived["event"], np.flatnonzero(known)))

    def save(self, store: Store) -> None:
        self.assigner.save(store)
        store["sources"] = wire.pack(self._sources)

    def restore(self, records: Records) -> None:
        self.assigner.restore(records)
        self._sources = take(records, "sources", Sources)


def _up_to_each_mark(packets: Sequence[Packet]) -> Iterator[Sequence[Packet]]:
    """Packets can be merged, for speed, only between marks: a mark decides which later rewards are late."""
    ends = {number + 1 for number, packet in enumerate(packets) if packet.sources}
    return (packets[start:end] for start, end in pairwise(sorted({0, len(packets), *ends})))


def _by_experiment(names: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(names, kind="stable")
    ordered = names[order]
    cuts = (np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()
    for first, end in pairwise([0, *cuts, len(order)]):
        for start in range(first, end, VISITS_AT_ONCE):
            yield int(ordered[first]), order[start : min(start + VISITS_AT_ONCE, end)]


def _unknown(arrived: Rows, payloads: list[bytes], positions: Ints) -> list[Refusal]:
    [event] = Decoder(VisitHeader(experiment="", visitor_id="")).all([payloads[positions[0]]], {})
    why = Refused("unknown_experiment", f"no experiment {event.experiment!r} has been applied")
    return [_refusal(arrived, payloads, position, why) for position in positions.tolist()]


def _refusal(arrived: Rows, payloads: list[bytes], position: int, why: Refused) -> Refusal:
    _, reading, offset = arrived[position].item()
    return Refusal(reading, offset, why.reason, str(why), payloads[position])


def _rejected(refusal: Refusal, readings: list[Reading]) -> Rejected:
    reading, payload = readings[refusal.reading], refusal.payload.decode(errors="backslashreplace")
    return Rejected(reading.topic, reading.partition, refusal.offset, refusal.reason, refusal.detail, payload)
