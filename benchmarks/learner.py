"""What the one learner pays for a tally and for a step, from which follows where it would saturate."""

import time

import numpy as np

from stream_app import wire
from stream_app.durations import SECOND
from stream_app.tallies import Tally
from tests.engine.pipeline import Pipeline, experiment

GROUPS = [f"g{number}" for number in range(6)]
VISITS, STEPS = 500, 12  # a tally's cost does not depend on how many visits it sums


class Timed(Pipeline):
    """Holds tallies back, so that the learner takes one of every partition at once."""

    def __init__(self, policy, partitions):
        settings = {"policy": policy, "group_by": "group", "groups": GROUPS, "reward": {"grace": "1s"}}
        super().__init__(experiment(arms="abcd", window="1s", **settings), partitions=partitions)
        self.waiting = []

    def learn(self, tallies):
        self.waiting += map(wire.pack, tallies)

    def step(self, visitors):
        for visitor in visitors:
            self.visit(visitor, features={"group": GROUPS[visitor % len(GROUPS)]})
            if visitor % 5 == 0:
                self.reward(visitor)
        self.run(after=SECOND)
        waiting, self.waiting, started = self.waiting, [], time.process_time()
        super().learn([wire.unpack(tally, Tally) for tally in waiting])
        return time.process_time() - started, np.mean(list(map(len, waiting)))


def main():
    print(f"{'4 arms, 6 groups':<18}{'µs a tally':>12}{'µs a step':>12}{'bytes a tally':>15}")
    for policy in ("ucb", "linucb", "thompson", "track_and_stop", "split"):
        costs = {}
        for partitions in (4, 64):
            pipeline, size = Timed(policy, partitions), VISITS * partitions
            steps = [pipeline.step(range(step * size, (step + 1) * size)) for step in range(STEPS)]
            costs[partitions], length = np.median(steps[4:], axis=0)  # by then windows are closing
        each, fixed = 1e6 * np.polyfit(list(costs), list(costs.values()), 1)
        print(f"{policy:<18}{each:12.0f}{fixed:12.0f}{length:15,.0f}", flush=True)


if __name__ == "__main__":
    main()
