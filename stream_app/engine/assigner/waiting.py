"""Recent rewards, kept for visits that are read later and for the check on `reward_id`."""

import numpy as np

from stream_app.arrays import Rows
from stream_app.engine.rows import REWARD
from stream_app.engine.state.index import Chains, Index, link, newest, older
from stream_app.engine.state.log import MutableLog
from stream_app.kernels import in_place, kernel

# `repeat`: an earlier reward had the same identity. `matched`: some experiment has counted it.
# `event` is negated if the reward names no experiment, and one had a guardrail on that event when it came.
WAITING = np.dtype([*REWARD.descr, ("repeat", "?"), ("matched", "?")])


class WaitingRewards:
    def __init__(self) -> None:
        self.log = MutableLog("rewards", WAITING)
        self.by_visitor = Index(self.log, "key")
        self._by_identity = Index(self.log, "identity")
        self.harms: list[int] = []  # the events of every experiment's guardrails

    def add(self, rewards: Rows) -> int:
        """Keep these rewards, and return the position of the first."""
        first, count = len(self.log), len(rewards)
        _add(rewards, self.log.rows(count), self.by_visitor.chains(count), self._by_identity.chains(count))
        self.log.end += count
        if self.harms:
            added = self.log.rows()[first:]
            added["event"][np.isin(added["event"], self.harms) & (added["experiment"] == 0)] *= -1
        return first

    def expire(self, read_before: int) -> Rows:
        """Forget old rewards, and return those among them that never met a visit."""
        count, orphans = _expired(self.log.rows(), read_before)
        self.log.expire(count)
        return orphans


@in_place
def _add(rewards: Rows, waiting: Rows, by_visitor: Chains, by_identity: Chains) -> None:
    for position, reward in enumerate(rewards, len(waiting) - len(rewards)):
        kept = waiting[position]
        kept["key"], kept["check"], kept["value"] = reward["key"], reward["check"], reward["value"]
        kept["timestamp"], kept["read_at"] = reward["timestamp"], reward["read_at"]
        kept["experiment"], kept["event"] = reward["experiment"], reward["event"]
        kept["identity"], kept["repeat"], kept["matched"] = reward["identity"], False, False
        link(by_visitor, reward["key"], position)
        if reward["identity"]:
            other = newest(by_identity, reward["identity"])
            while other >= 0 and waiting[other]["identity"] != reward["identity"]:
                other = older(by_identity, other)
            kept["repeat"] = other >= 0
            link(by_identity, reward["identity"], position)


@kernel
def _expired(waiting: Rows, read_before: int) -> tuple[int, Rows]:
    count = orphans = 0
    while count < len(waiting) and waiting[count]["read_at"] <= read_before:
        count += 1
    unmatched = np.empty_like(waiting[:count])
    for reward in waiting[:count]:
        if not reward["matched"]:
            unmatched[orphans] = reward
            orphans += 1
    return count, unmatched[:orphans]
