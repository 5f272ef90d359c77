"""Compiles the kernels that an experiment needs, so that no visitor waits for them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from stream_app.config.experiment import Experiment
from stream_app.engine.assigner.trial import Current
from stream_app.engine.inbox.inbox import Inbox
from stream_app.engine.intake.intake import Fetched, Intake
from stream_app.engine.intake.packet import Reading
from stream_app.engine.library.row_engine import RowEngine
from stream_app.model import Model

VISITORS = 40


class _Record(NamedTuple):
    offset: int
    timestamp: int
    value: bytes | None


def warm_up(experiment: Experiment, model: Model | None = None) -> None:
    """Run a few made-up visitors through a copy of the experiment, by the way that records take."""
    inbox, intake, offset = Inbox(), Intake(1), 0
    engine = RowEngine(structs.replace(experiment, traffic=1.0), model, assigner=inbox.assigner)
    inbox.follow([Current(engine.definition, engine.grouping, engine.learner.plan)])
    samples = {"series": [0.0, 1.0], "number": 0.0, "category": engine.definition.groups[0]}
    features = {feature.name: samples[feature.kind] for feature in engine.grouping.features}

    def send(
        visitors: Iterable[int], *, encode: Any = msgspec.json.encode, has_rewards: bool, **fields: Any
    ) -> None:
        nonlocal offset
        events = ({"experiment": experiment.name, "visitor_id": visitor, **fields} for visitor in visitors)
        payloads = enumerate(map(encode, events), offset)
        records = [_Record(place, engine.time, payload) for place, payload in payloads]
        reading = Reading("memory", 0, has_rewards, 0, offset, offset + len(records))
        offset = reading.end
        inbox.receive([packet for _, packet in intake.route([Fetched(reading, records)], engine.time)])

    send([-2], has_rewards=True)  # whose visit never comes
    send([-3], encode=msgspec.msgpack.encode, has_rewards=False, features=features)
    # To numba, a column of one row is another type than a column of many.
    for visitors in (range(VISITORS), range(VISITORS, 2 * VISITORS), [-1]):
        # A reward that is read before its visit takes another kernel than one that is read after it.
        send(visitors[::2], has_rewards=True, event=experiment.reward.event)
        send(visitors, has_rewards=False, features=features)
        engine.close_all()
        engine.status()
