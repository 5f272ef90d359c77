"""Records that a release stored must open in every later one. Never regenerate the golden files.

`golden/state-1.msgpack` holds, in format 1, the records of two experiments caught with open windows,
waiting rewards and unread packets, and what they went on to produce. tests/model has a golden model.
"""

from pathlib import Path

import msgpack
import pytest

from stream_app import Model, UserError, wire
from stream_app.definition import Definition
from stream_app.durations import DAY
from stream_app.engine.assigner.grouping import Grouping
from stream_app.engine.intake.packet import Packet
from stream_app.status import Status
from stream_app.tallies import Plan, Tally
from tests.engine.pipeline import Pipeline


@pytest.fixture(scope="module")
def golden():
    return msgpack.unpackb(
        (Path(__file__).parent / "golden" / "state-1.msgpack").read_bytes(), strict_map_key=False
    )


def carry_on(golden):
    """Recover, let every visitor return, and close the windows."""
    p = Pipeline()
    for stored, plan in zip(golden["definitions"], golden["plans"], strict=True):
        definition = wire.unpack(stored, Definition)
        model = Model.from_bytes(golden["model"]) if definition.experiment.model else None
        p.define(definition, Grouping(definition.experiment, model))
        p.current[definition.id] = p.current[definition.id]._replace(plan=wire.unpack(plan, Plan))
    p.stores.update({name: dict(records) for name, records in golden["stores"].items()})
    p.now, p.topics = golden["now"], {topic: [None] * end for topic, end in golden["offsets"].items()}
    p.position.update(golden["offsets"])
    p.restart()
    p.learn([wire.unpack(tally, Tally) for tally in golden["tallies"]])
    p.queues = [[wire.unpack(packet, Packet) for packet in queue] for queue in golden["packets"]]
    for experiment, visitor, *_ in golden["assigned"]:
        p.visit(visitor, experiment)
    p.run(after=DAY)
    return p


def test_stored_definitions_plans_packets_tallies_and_state_open_whole(golden):
    p = carry_on(golden)
    assert sorted([a.experiment, a.visitor_id, a.arm, a.group] for a in p.assignments) == sorted(
        golden["assigned"]
    )
    assert {a.reason for a in p.assignments} == {"returning"}
    for name, (visitors, reward) in golden["totals"].items():
        status = p.status(name)
        assert (status.visitors, status.closed, sum(cell.reward_sum for cell in status.cells)) == (
            visitors,
            visitors,
            reward,
        )


def test_a_stored_status_opens(golden):
    assert wire.unpack(golden["status"], Status).experiment == "linear"


def test_a_newer_format_is_refused_with_what_to_do(golden):
    with pytest.raises(UserError, match="upgrade stream-app"):
        wire.unpack(bytes([wire.FORMAT + 1]) + golden["definitions"][0][1:], Definition)
