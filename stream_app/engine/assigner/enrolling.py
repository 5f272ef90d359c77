"""Kernels that find a visitor in the ledger, or draw their arm and add them."""

import numpy as np

from stream_app.arrays import Floats, Ints, Rows
from stream_app.engine.rows import KEY
from stream_app.engine.state.index import Chains, link, newest, older
from stream_app.events import REASONS
from stream_app.kernels import in_place, kernel, subroutine

# Kept for as long as the experiment.
VISITOR = np.dtype([*KEY, ("probability", "<f8"), ("plan", "<u4"), ("group", "u1"), ("arm", "u1")])

# Kept until the window closes, under the visitor's row number. `total` sums amounts or counts conversions.
WINDOW = np.dtype([("start", "<i8"), ("read_at", "<i8"), ("total", "<f8")])

# The answer to one visit. `row` is the visitor's ledger row and `group` their group, or -1 for none.
CHOICE = np.dtype(
    [
        ("row", "<i8"),
        ("arm", "<i8"),
        ("group", "<i8"),
        ("plan", "<i8"),
        ("probability", "<f8"),
        ("reason", "<i8"),
    ]
)
NEW, RETURNING, NOT_ENROLLED = map(REASONS.index, ("new", "returning", "not_enrolled"))
NO_GROUP = -1


@subroutine
def find(rows: Rows, chains: Chains, key: int, check: int) -> int:
    """The newest row of the visitor with this hash. Negative if they have none."""
    row = newest(chains, key)
    while row >= 0 and (rows[row]["key"] != key or rows[row]["check"] != check):
        row = older(chains, row)
    return row


@subroutine
def uniform(key: int, salt: int) -> float:
    """A number in [0, 1) that is fixed for a visitor and independent between salts (SplitMix64's mixer)."""
    z = np.uint64(key ^ salt)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def draw(visits: Rows, groups: Ints, probabilities: Floats, enrol: Floats, plan: int, salt: int) -> Rows:
    """What each visit would get if its visitor were new."""
    choices = np.empty(len(visits), CHOICE)
    for number, visit in enumerate(visits):
        choice, group = choices[number], groups[number]
        choice["row"], choice["group"], choice["plan"] = -1, group, plan
        choice["arm"], choice["probability"], choice["reason"] = 0, 1.0, NOT_ENROLLED
        if group != NO_GROUP and uniform(visit["check"], salt) < enrol[group]:
            choice["reason"] = NEW
            left = uniform(visit["key"], salt)
            for arm in range(probabilities.shape[1]):
                if left >= 0 and probabilities[number, arm] > 0:
                    choice["arm"], choice["probability"] = arm, probabilities[number, arm]
                    left -= probabilities[number, arm]
    return choices


@in_place
def enrol(
    visits: Rows,
    choices: Rows,
    visitors: Rows,
    chains: Chains,
    windows: Rows,
    live: Rows,
    enrolled: Floats,
    watermark: int,
    waiting: Rows,
    by_visitor: Chains,
) -> tuple[int, bool]:
    """Replace the choices of known visitors with their own, and add the new ones.

    Returns how many are new, and whether a join is needed: a reward came first, or a window starts earlier.
    `visitors` and `windows` end with a spare row for each visit. `enrolled` is the plan's share of each
    group. Those turned away are not remembered, so counting them would count their every visit.
    """
    row, position = len(visitors) - len(visits), len(windows) - len(visits)
    read_at = max(watermark, windows[position - 1]["read_at"]) if position else watermark
    added, unjoined = 0, False
    for number, visit in enumerate(visits):
        choice = choices[number]
        known = find(visitors, chains, visit["key"], visit["check"])
        if known >= 0:
            visitor = visitors[known]
            choice["row"], choice["reason"] = known, RETURNING
            choice["arm"], choice["group"] = visitor["arm"], visitor["group"]
            choice["plan"], choice["probability"] = visitor["plan"], visitor["probability"]
            place = known - (row - position)
            unjoined |= place >= 0 and visit["timestamp"] < windows[place]["start"]
        elif choice["reason"] == NEW:
            choice["row"] = row + added
            visitor, window = visitors[row + added], windows[position + added]
            visitor["key"], visitor["check"] = visit["key"], visit["check"]
            visitor["arm"], visitor["group"] = choice["arm"], choice["group"]
            visitor["plan"], visitor["probability"] = choice["plan"], choice["probability"]
            link(chains, visit["key"], row + added)
            # Windows close in ledger order, so their times must rise even where workers' clocks differ.
            read_at = max(read_at, visit["read_at"])
            window["start"], window["read_at"], window["total"] = visit["timestamp"], read_at, 0.0
            cell = live[choice["group"], choice["arm"]]
            cell["visitors"] += 1
            cell["offered"] += 1 / enrolled[choice["group"]]
            cell["read_at"] += read_at
            added += 1
            unjoined = unjoined or find(waiting, by_visitor, visit["key"], visit["check"]) >= 0
    return added, unjoined
