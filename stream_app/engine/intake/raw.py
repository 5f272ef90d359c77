"""Raw events in columns, and which of them an experiment takes as its visits and rewards."""

import numpy as np

from stream_app.arrays import Bools, Floats, Ints, Rows
from stream_app.definition import Definition
from stream_app.durations import HOUR
from stream_app.engine.rows import KEY, REWARD, VISIT, name_hash

RAW = np.dtype(
    [
        *KEY,
        ("timestamp", "<i8"),
        ("read_at", "<i8"),
        ("written", "<i8"),  # the record's own time in Kafka
        ("event", "<i8"),  # the hash of its name
        ("identity", "<i8"),  # equal for an event and its redelivery
        ("reward_id", "<i8"),  # equal too for one order reported in two events
        ("value", "<f8"),
        ("excluded", "?"),
        ("spare_id", "?"),  # its visitor_id is not from the first of the source's paths
    ]
)

# What becomes of a raw event that is not rejected. One that is used goes into the history too.
RESULTS = ("used", "history", "ignored", "excluded")
USED, HISTORY, IGNORED, EXCLUDED = range(len(RESULTS))

SLOW_CLOCK = HOUR  # how long before an experiment's start a device may stamp an event that came after it
_ODD = -0x61C8864680B583EB  # 2⁶⁴ over the golden ratio


def mixed(first: Ints, *others: Ints | int) -> Ints:
    """One hash of several columns."""
    for other in others:
        first = first * _ODD
        first = (first ^ (first >> 32) ^ other) * _ODD
    return first


def roles(events: Rows, definition: Definition) -> tuple[Bools, Bools]:
    """Which events are an experiment's visits, and which its rewards: those that it names, since it started.

    A topic's past, even if it is sent again, is only history.
    """
    experiment, start = definition.experiment, definition.started_at
    current = (events["written"] >= start) & (events["timestamp"] >= start - SLOW_CLOCK)

    def named(*names: str | None) -> Bools:
        found = np.zeros(len(events), bool)
        for name in filter(None, names):
            found |= events["event"] == name_hash(name)
        return found & current

    guarded = (guardrail.event for guardrail in experiment.guardrails)
    return named(experiment.visits.event if experiment.visits else None), named(
        experiment.reward.event, *guarded
    )


def id_counts(visits: Bools, rewards: Bools, found: Bools) -> Floats:
    """`Tally.ids`, from each event's `spare_id` and whether each reward's visitor is known."""
    return np.array([np.bincount(spare, minlength=2) for spare in (visits, rewards, rewards[found])], float).T


def as_visits(events: Rows, experiment: str) -> Rows:
    return _converted(events, VISIT, experiment)


def as_rewards(events: Rows, experiment: str) -> Rows:
    """Addressed to one experiment, so that another that takes any reward does not take these."""
    rewards = _converted(events, REWARD, experiment)
    rewards["identity"] = mixed(events["reward_id"], events["key"], events["event"], name_hash(experiment))
    return rewards


def _converted(events: Rows, dtype: np.dtype, experiment: str) -> Rows:
    rows = np.empty(len(events), dtype)
    for field in dtype.names or ():
        rows[field] = name_hash(experiment) if field == "experiment" else events[field]
    return rows
