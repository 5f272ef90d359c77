"""Any batching, repeated delivery and restore point gives the same results."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from stream_app.durations import DAY, SECOND
from stream_app.engine.state import log
from stream_app.engine.state.store import DamagedState
from tests.engine.pipeline import Pipeline, experiment

visitors = st.integers(0, 5)
ages = st.sampled_from([0, 3 * SECOND, 8 * SECOND, 30 * SECOND])
events = st.one_of(
    st.tuples(st.just("visit"), visitors, ages, st.sampled_from(["one", "two", "unknown"])),
    st.tuples(
        st.just("reward"),
        visitors,
        ages,
        st.sampled_from([None, "one"]),
        st.integers(0, 3),
        st.integers(-2, 9),
    ),
    st.tuples(st.just("junk")),
)
phases = st.lists(
    st.tuples(st.lists(events, max_size=12), st.sampled_from([0, 4 * SECOND, 25 * SECOND])), max_size=7
)


def play(script, deliver):
    # With all traffic in the floor, every plan is the same, so arms cannot depend on when plans arrive.
    amounts = {"kind": "amount", "cap": 12}
    p = Pipeline(
        experiment("one", window="10s", reward=amounts, floor=1), experiment("two", window="20s", floor=1)
    )
    for phase, pause in [*script, ([], DAY)]:
        for event in phase:
            match event:
                case "visit", visitor, age, name:
                    p.visit(visitor, name, timestamp=p.now - age)
                case "reward", visitor, age, name, reward_id, value:
                    p.reward(
                        visitor,
                        timestamp=p.now - age,
                        experiment=name,
                        reward_id=reward_id or None,
                        value=value,
                    )
                case _:
                    p.send("visits", b"junk")
        deliver(p, pause)
    p.run()
    return {
        "assignments": Counter(structs.astuple(structs.replace(a, plan=0)) for a in p.assignments),
        "outcomes": Counter(map(structs.astuple, p.outcomes)),
        "rejected": Counter(map(structs.astuple, p.rejected)),
        "totals": {
            key: (s.visitors, s.closed, s.capped, s.rewards, s.cells) for key, s in p.statuses.items()
        },
    }


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(phases, st.randoms(use_true_random=True))
def test_results_do_not_depend_on_delivery(script, random):
    def disorderly(p, pause):
        while unread := [topic for topic, records in p.topics.items() if p.position[topic] < len(records)]:
            topic = random.choice(unread)
            p.read(topic, random.randint(1, 4))
            if random.random() < 0.2:
                p.position[topic] = random.randint(0, p.position[topic])
            if random.random() < 0.4:
                p.assign(random.randrange(p.partitions), random.randint(1, 5))
            if random.random() < 0.3:
                p.restart()
        p.now += pause
        for topic in p.topics:
            p.mark(topic)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "SLOTS", 2)
        patch.setattr(log, "BLOCK_BYTES", 150)
        assert play(script, disorderly) == play(script, lambda p, pause: p.run(after=pause))


def test_recovery_refuses_a_store_that_lacks_any_record():
    p = Pipeline(experiment(), partitions=1)
    for batch in range(3):
        for number in range(5):
            p.visit(f"{batch}-{number}")
            p.reward(f"{batch - 1}-{number}")
        p.run()
    for store in list(p.stores.values()):
        for key in list(store):
            record = store.pop(key)
            with pytest.raises(DamagedState):
                p.restart()
            store[key] = record
