"""A worker's job for one visit, put together from dtaidistance's C code and River's UCB."""

import json
from array import array
from pathlib import Path

import msgspec
from dtaidistance import dtw_cc
from river import bandit

ARMS, GROUPS = ["a", "b", "c"], 6


class Assigner:
    def __init__(self, centroids):
        shapes = json.loads(Path(centroids).read_text())
        self.centroids = {name: [array("d", each) for each in some] for name, some in shapes.items()}
        self.bandits = [bandit.UCB(delta=1) for _ in range(GROUPS)]
        for each in self.bandits:
            for arm in ARMS:
                each.update(arm, 0.0)

    def choose(self, visit):
        """A sum of the labels stands in for the tree, which would cost more."""
        labels = 0
        for name, centroids in self.centroids.items():
            series = array("d", visit["features"][name])
            distances = [dtw_cc.distance(series, centroid) for centroid in centroids]
            labels += distances.index(min(distances))
        return [labels % GROUPS, self.bandits[labels % GROUPS].pull(ARMS)]


def assignment(visit, group, arm):
    named = {key: visit[key] for key in ("experiment", "visitor_id", "timestamp")}
    return msgspec.json.encode({**named, "group": group, "arm": arm})
