"""A seeded site that sends its visits and rewards through the in-memory pipeline."""

from itertools import count

import numpy as np

from stream_app.durations import MINUTE
from stream_app.reports.dossier import Dossier
from stream_app.timeline import timeline_key
from tests.engine.pipeline import Pipeline, experiment


class Site(Pipeline):
    def __init__(self, arms="ab", *, window="1m", seed=0, model=None, partitions=2, **settings):
        super().__init__(experiment(arms=arms, window=window, **settings), model=model, partitions=partitions)
        self.rng, self.model = np.random.default_rng(seed), model
        self._numbers = count(seed * 10**9)

    def arrive(self, visitors, features=None):
        for number in range(visitors):
            self.visit(next(self._numbers), features=features[number] if features else None)
        return self.run()

    def respond(self, assignments, rates, **fields):
        """`rates` is one for all arms, or one for each."""
        for each in assignments:
            if self.rng.random() < (rates[each.arm] if isinstance(rates, dict) else rates):
                self.reward(each.visitor_id, **fields)

    def trade(self, steps, rates=0.2, *, visitors=500, every=MINUTE, harm=None, features=None):
        for _ in range(steps):
            assignments = self.arrive(visitors, features and features(visitors))
            self.respond(assignments, rates)
            if harm:
                self.respond(assignments, harm, event="Payment Failed")
            self.run(after=every)
        return self

    def raised(self, *kinds):
        return [alert for alert in self.alerts if alert.kind in kinds]

    @property
    def health(self):
        return [alert.kind for alert in self.status().health]

    @property
    def timeline(self):
        return self.timelines[timeline_key(self.definition().id)]

    def dossier(self):
        status = self.status().under(self.definition())
        return Dossier(self.definition(), status, self.timeline.up_to(status), self.model)
