"""What an inbox partition knows of the source topics: which records it has seen, and until when."""

from msgspec import Struct

from stream_app.engine.intake.packet import Packet, Reading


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
    ids: dict[str, list[int]] = {}  # those that each topic has had, oldest first

    def receive(self, packet: Packet) -> tuple[list[int], list[Loss]]:
        """For each reading, the offset below which its events are repeats; and any records missed."""
        seen, losses = [], []
        for reading in packet.readings:
            if reading.partition < 0:  # an HTTP request, which has no place in a topic
                seen.append(0)
                continue
            if self._note_id(reading):
                description = f"{reading.topic} was deleted and made again, perhaps with unread records"
                losses.append(Loss(description, reading.has_rewards))
            place = self._place(reading.topic, reading.partition, reading.topic_id)
            source = self.partitions.setdefault(place, Source())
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

    def _note_id(self, reading: Reading) -> bool:
        """Whether this is the first word of a topic that has been made again."""
        ids = self.ids.setdefault(reading.topic, [])
        if not reading.topic_id or reading.topic_id in ids:
            return False
        ids.append(reading.topic_id)
        if len(ids) > 1:
            self.topics[reading.topic] = 1  # it may have fewer partitions now, as the next mark will say
        return len(ids) > 1

    def _place(self, topic: str, partition: int, topic_id: int = 0) -> str:
        """Offsets start anew in a topic that is made again. With no id, the latest is meant."""
        ids = self.ids.get(topic) or [0]
        remade = ids.index(topic_id) if topic_id else len(ids) - 1
        return f"{topic}/{partition}/{remade}" if remade else f"{topic}/{partition}"

    @property
    def watermark(self) -> int:
        """Every record written before this time has been received. A partition with no mark holds it at 0."""
        unheard = Source()
        places = (self._place(topic, n) for topic, count in self.topics.items() for n in range(count))
        return min((self.partitions.get(place, unheard).mark for place in places), default=0)


def _gap(source: Source, reading: Reading) -> str | None:
    """Worded alike by every inbox partition, so that the learner can tell that it is one loss."""
    # A user's topic is older than our reading of it. What had expired by then was never ours to lose.
    is_first = reading.is_mapped and not (source.offset or source.mark)
    if reading.since > source.offset and not is_first:
        return f"lost unread records below offset {reading.since} to retention"
    if reading.mark > source.heard_at and reading.end < source.offset:
        return f"fell back to offset {reading.end}: it was truncated"
    return None
