"""The worker without its check for repeated source records, to show that the checker notices."""

from stream_app.cli import main
from stream_app.engine.inbox.sources import Sources
from stream_app.streaming.worker.adapter import Consumer


def receive_everything(self, packet, receive=Sources.receive):
    seen, losses = receive(self, packet)
    return [0] * len(seen), losses


async def commit_nothing(self, offsets):
    """Harmless by itself; it makes sure that a restart repeats records."""


if __name__ == "__main__":
    Sources.receive, Consumer.commit_offsets = receive_everything, commit_nothing
    main()
