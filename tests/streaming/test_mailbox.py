import asyncio
from types import SimpleNamespace

from aiokafka import TopicPartition

from stream_app.streaming.worker import fetches
from stream_app.streaming.worker.fetches import Fetch, Mailbox


def post(mailbox, size):
    mailbox.put(TopicPartition("topic", 0), Fetch(0, 0, 1, [SimpleNamespace(value=bytes(size))]))


async def rests_until_full():
    mailbox = Mailbox(capacity=1000)
    resting = asyncio.create_task(mailbox.gather(3600))
    post(mailbox, 10)
    await asyncio.wait([resting], timeout=0.01)
    assert not resting.done()
    post(mailbox, 1000)
    await asyncio.wait_for(resting, 30)


def test_an_agents_rest_ends_when_its_mailbox_is_full():
    asyncio.run(rests_until_full())


def test_a_hiccup_is_no_backlog(monkeypatch):
    mailbox, flooded, clock = Mailbox(capacity=2**30), [], SimpleNamespace()
    monkeypatch.setattr(fetches, "time", clock)
    for second in (10.0, 10.2, 10.4, 10.6, 20.0):
        clock.monotonic = lambda second=second: second
        post(mailbox, 2**20)
        mailbox.take()
        flooded.append(mailbox.is_flooded)
    assert flooded == [False, False, True, True, False]
