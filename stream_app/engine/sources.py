"""What an inbox partition knows of the source topics: which records it has seen, and until when."""

from msgspec import Struct

from stream_app.engine.packet import Packet, Reading


class Source(Struct, array_like=True):
    offset: int = 0  # everything below has been received
    mark: int = 0
    heard_at: int = 0  # when the record before `offset` was read


class Loss(Struct):
    description: str
    has_rewards: bool


class Sources(Struct):
    topics: dict[str, int] = {}  # partition counts
    partitions: dict[str, Source] = {}

    def receive(self, packet: Packet) -> tuple[list[int], list[Loss]]:
        """For each reading, the offset below which its events are repeats; and any records missed."""
        seen, losses = [], []
        for reading in packet.readings:
            if reading.partition < 0:  # an HTTP request, which has no place in a topic
                seen.append(0)
                continue
            source = self.partitions.setdefault(f"{reading.topic}/{reading.partition}", Source())
            if problem := _gap(source, reading):
                losses.append(
                    Loss(f"{reading.topic} partition {reading.partition} {problem}", reading.has_rewards)
                )
                if reading.end < source.offset:
                    source.offset = reading.end
            seen.append(source.offset)
            if reading.end > source.offset:
                source.offset, source.heard_at = reading.end, packet.read_at
            source.mark = max(source.mark, reading.mark)
        for topic, count in packet.sources.items():
            self.topics[topic] = max(self.topics.get(topic, 0), count) if count else 0
        return seen, losses

    @property
    def watermark(self) -> int:
        """Every record written before this time has been received. A partition with no mark holds it at 0."""
        unheard = Source()
        places = (f"{topic}/{number}" for topic, count in self.topics.items() for number in range(count))
        return min((self.partitions.get(place, unheard).mark for place in places), default=0)


def _gap(source: Source, reading: Reading) -> str | None:
    """Worded alike by every inbox partition, so that the learner can tell that it is one loss."""
    # A user's topic is older than our reading of it. What had expired by then was never ours to lose.
    is_first = reading.is_mapped and not (source.offset or source.mark)
    if reading.since > source.offset and not is_first:
        return f"lost unread records below offset {reading.since} to retention"
    if reading.mark > source.heard_at and reading.end < source.offset:
        return f"fell back to offset {reading.end}: it was recreated or truncated"
    return None
