"""Seeded visitors for an in-memory engine, in columns."""

import numpy as np

from stream_app.engine.assigner.enrolling import NEW
from stream_app.engine.assigner.grouping import Profiles
from stream_app.engine.library.row_engine import RowEngine
from stream_app.engine.rows import REWARD, VISIT
from tests.engine.pipeline import START, experiment

TWO_GROUPS = {"group_by": "device", "groups": ["phone", "desk"]}


class Crowd:
    def __init__(self, arms="ab", *, seed=0, model=None, **settings):
        self.engine = RowEngine(experiment(arms=arms, **settings), model, seed=seed, time=START)
        self.rng = np.random.default_rng(seed)

    def visit(self, count, shares=None, context=None):
        """Returns the visits that were enrolled, and their choices."""
        visits = np.zeros(count, VISIT)
        visits["key"], visits["check"] = self.rng.integers(1, 2**63, (2, count))
        visits["timestamp"] = visits["read_at"] = self.engine.time
        groups = self.rng.choice(len(self.engine.definition.groups), count, p=shares)
        choices = self.engine.assign_rows(visits, Profiles(groups, 0, context))
        return visits[choices["reason"] == NEW], choices[choices["reason"] == NEW]

    def reward(self, visits, values):
        values = np.broadcast_to(values, len(visits))
        rewards = np.zeros(np.count_nonzero(values), REWARD)
        rewards["key"], rewards["check"] = visits["key"][values != 0], visits["check"][values != 0]
        rewards["value"] = values[values != 0]
        rewards["timestamp"] = rewards["read_at"] = self.engine.time
        self.engine.reward_rows(rewards)

    def wait(self, milliseconds):
        self.engine.advance(self.engine.time + milliseconds)
        self.engine.learn()

    def play(self, means, *, steps, size=200, sd=None, shares=None):
        """`means` is [group, arm]. Rewards are binary, or normal with `sd`. Each step's windows close."""
        for _ in range(steps):
            visits, choices = self.visit(size, shares)
            mean = np.atleast_2d(means)[choices["group"], choices["arm"]]
            self.reward(
                visits, self.rng.random(len(mean)) < mean if sd is None else self.rng.normal(mean, sd)
            )
            self.engine.close_all()
            self.engine.learn()
        return self

    @property
    def plan(self):
        return self.engine.learner.plan

    @property
    def visitors(self):
        return self.engine.learner.evidence.live["visitors"]

    @property
    def verdicts(self):
        return {arm.arm: arm.verdict for arm in self.engine.status().arms}

    def alerts(self, kind):
        return [alert for alert in self.engine.alerts if alert.kind == kind]
