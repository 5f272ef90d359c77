"""Kernels that credit rewards to windows, whichever of the two is read first, and that close windows."""

import math
from typing import NamedTuple

import numpy as np

from stream_app import delays
from stream_app.arrays import Floats, Ints, Rows
from stream_app.engine.assigner import contexts
from stream_app.engine.assigner.enrolling import NEW, find
from stream_app.engine.rows import KEY
from stream_app.engine.state.index import Chains, newest, older
from stream_app.kernels import in_place, kernel, subroutine
from stream_app.tallies import CAPPED, DUPLICATE, IGNORED, JOINED, LATE, VOID

SKEW = 5000  # a reward may be stamped this many milliseconds before its visit
UNMATCHED = -1

OUTCOME = np.dtype([*KEY, ("arm", "<i8"), ("group", "<i8"), ("probability", "<f8"), ("reward", "<f8")])


class Terms(NamedTuple):
    """An experiment's reward rule, as kernels take it."""

    experiment: int
    event: int  # 0 for any
    window: int
    lifetime: int
    binary: bool
    cap: float
    harms: tuple[int, ...]  # the guardrails' events, which are never rewards; padded with −1 to one length
    guards: bool  # a guardrail counts its event whatever the value, and leaves others to the experiment


class Books(NamedTuple):
    """The arrays that a join reads and writes."""

    visitors: Rows
    windows: Rows  # those of the last visitors
    contexts: Rows  # [window, term]; empty but for LinUCB
    waiting: Rows
    live: Rows
    counts: Floats
    delays: Floats
    moments: Floats
    horizon: int  # a window read at or before this time is closed


@subroutine
def reward_of(total: float, terms: Terms) -> float:
    return (total > 0) * 1.0 if terms.binary else min(total, terms.cap)


@subroutine
def _is_wanted(event: int, terms: Terms) -> bool:
    """An experiment that names no event takes any, except a guardrail's: its own, or another's if negated."""
    return abs(event) == terms.event if terms.event else event >= 0 and event not in terms.harms


@in_place
def count_wanted(rewards: Rows, terms: Terms) -> int:
    count = 0
    for reward in rewards:
        is_ours = reward["experiment"] == 0 or reward["experiment"] == terms.experiment
        count += is_ours and _is_wanted(reward["event"], terms)
    return count


@subroutine
def _result(reward: np.void, start: int, is_open: bool, terms: Terms) -> int:
    """What becomes of a reward, given the start of its visitor's window."""
    if reward["experiment"] != 0 and reward["experiment"] != terms.experiment:
        return UNMATCHED
    if not _is_wanted(reward["event"], terms):
        return UNMATCHED if terms.guards else IGNORED
    if is_open and reward["timestamp"] < start - SKEW:
        return UNMATCHED
    if reward["repeat"]:
        return DUPLICATE
    return JOINED if is_open and reward["timestamp"] <= start + terms.window else LATE


@subroutine
def _credit(reward: np.void, result: int, position: int, books: Books, terms: Terms) -> None:
    """Add a reward to its window if its result is JOINED, or else take it back."""
    sign = 1 if result == JOINED else -1
    window, visitor = books.windows[position], books.visitors[position - len(books.windows)]
    cell = books.live[visitor["group"], visitor["arm"]]
    before = reward_of(window["total"], terms)
    window["total"] += sign * (
        (terms.guards or reward["value"] > 0) * 1.0 if terms.binary else reward["value"]
    )
    after = reward_of(window["total"], terms)
    cell["reward"] += after - before
    cell["reward_squared"] += after * after - before * before
    if sign > 0 and after != before:
        delay = delays.position(float(reward["read_at"] - window["read_at"]), terms.lifetime)
        books.delays[visitor["arm"], math.ceil(delay)] += 1
    if len(books.contexts):
        contexts.credit(books.contexts[position], after - before, books.moments[visitor["arm"]])
    # Keep the reward while its window is open, so that a repeat of it is known as one.
    reward["read_at"] = max(reward["read_at"], window["read_at"])


@in_place
def join_rewards(books: Books, by_key: Chains, first: int, terms: Terms, changed: Ints) -> int:
    """Settle the waiting rewards from `first` on. Lists the windows `changed`, and returns how many."""
    visitors, windows, _, waiting, _, counts, _, _, horizon = books
    count = 0
    for reward in waiting[first:]:
        if reward["experiment"] != 0 and reward["experiment"] != terms.experiment:
            continue
        row = find(visitors, by_key, reward["key"], reward["check"])
        if row < 0:
            continue
        position = row - (len(visitors) - len(windows))
        is_open = position >= 0 and windows[position]["read_at"] > horizon
        result = _result(reward, windows[position]["start"] if is_open else 0, is_open, terms)
        if result != UNMATCHED:
            counts[result] += 1
            reward["matched"] = True
        if result == JOINED:
            _credit(reward, result, position, books, terms)
            changed[count] = position
            count += 1
    return count


@kernel
def join_visits(
    books: Books, by_visitor: Chains, visits: Rows, choices: Rows, terms: Terms
) -> tuple[Ints, Ints]:
    """Settle waiting rewards against windows that are new, or whose start an earlier visit moves back.

    Returns the positions of the windows and of the rewards changed.
    """
    visitors, windows, _, waiting, _, counts, _, _, horizon = books
    moved, settled = [0][:0], [0][:0]
    for number, visit in enumerate(visits):
        choice = choices[number]
        position, is_new = choice["row"] - (len(visitors) - len(windows)), choice["reason"] == NEW
        is_open = position >= 0 and windows[position]["read_at"] > horizon
        if not is_open:
            continue
        window = windows[position]
        old_start = window["start"]
        if visit["timestamp"] < old_start:
            window["start"] = visit["timestamp"]
            moved.append(position)
        elif not is_new:
            continue
        other = newest(by_visitor, visit["key"])
        while other >= 0:
            reward = waiting[other]
            if reward["key"] == visit["key"] and reward["check"] == visit["check"]:
                old = UNMATCHED if is_new else _result(reward, old_start, is_open, terms)
                new = _result(reward, window["start"], is_open, terms)
                if old != new:
                    counts[new] += 1
                    if old != UNMATCHED:
                        counts[old] -= 1
                    if old == JOINED or new == JOINED:
                        _credit(reward, new, position, books, terms)
                    reward["matched"] = True
                    settled.append(other)
            other = older(by_visitor, other)
    return np.array(moved), np.array(settled)


@kernel
def close(books: Books, sums: Rows, most: int, void_before: int, terms: Terms) -> tuple[int, int, Rows]:
    """Sum up to `most` of the oldest windows, while they are due and share a plan.

    Returns how many there were, their plan, and the outcomes of those that are not void.
    """
    visitors, windows, _, _, _, counts, _, _, horizon = books
    visitors = visitors[len(visitors) - len(windows) :]
    outcomes, count, kept = np.empty(min(most, len(windows)), OUTCOME), 0, 0
    while count < len(outcomes):
        visitor, window = visitors[count], windows[count]
        if window["read_at"] > horizon or visitor["plan"] != visitors[0]["plan"]:
            break
        count += 1
        if window["start"] - SKEW <= void_before:
            counts[VOID] += 1
            continue
        x, inverse = reward_of(window["total"], terms), 1 / visitor["probability"]
        counts[CAPPED] += window["total"] > terms.cap
        cell = sums[visitor["group"], visitor["arm"]]
        cell["n"] += 1
        cell["nonzero"] += x != 0
        cell["x"] += x
        cell["xx"] += x * x
        cell["one_by_p"] += inverse
        cell["x_by_p"] += x * inverse
        cell["one_by_pp"] += inverse * inverse
        cell["x_by_pp"] += x * inverse * inverse
        cell["xx_by_pp"] += x * x * inverse * inverse
        outcome = outcomes[kept]
        outcome["key"], outcome["check"], outcome["reward"] = visitor["key"], visitor["check"], x
        outcome["arm"], outcome["group"] = visitor["arm"], visitor["group"]
        outcome["probability"] = visitor["probability"]
        kept += 1
    return count, visitors[0]["plan"], outcomes[:kept]
