"""Seasons' weights and a test's durations follow the visits' own times, whenever they are read."""

import numpy as np
import pytest
from msgspec import structs

from stream_app import Engine
from stream_app.durations import DAY, HOUR
from tests.engine.pipeline import Pipeline, experiment

MONDAY = 1_704_067_200_000
WEEK = {"groups": {"weekend": {"days": ["sat", "sun"]}, "weekday": {}}}
TRUE_SHARES = pytest.approx([2 / 7, 5 / 7], abs=0.01)


class Shop:
    """Steady traffic from a Monday. The variant gains a little on weekdays, and loses more at weekends."""

    def __init__(self, **settings):
        self.engine = Engine(experiment(floor=1, **settings), time=MONDAY)
        self.rng, self.visitors = np.random.default_rng(0), 0

    def read(self, first_day, last_day, *, on_day=None, daily=2000):
        """Each day's visits come at its end, or else all on one later day."""
        for day in range(first_day, last_day + 1):
            self.wait(until=day + 1 if on_day is None else on_day)
            ids, times = (
                self.visitors + np.arange(daily),
                MONDAY + day * DAY + np.arange(daily) * DAY // daily,
            )
            variant = self.engine.assign_many(ids, timestamps=times).arm == "b"
            bought = self.rng.random(daily) < np.where(variant, 0.6 if day % 7 < 5 else 0.0, 0.5)
            self.engine.reward_many(ids[bought], timestamps=times[bought])
            self.visitors += daily
        return self

    def wait(self, until):
        self.engine.advance(MONDAY + int(until * DAY))
        self.engine.learn()
        return self

    @property
    def weights(self):
        self.engine.learn()
        return self.engine.learner.evidence.weights().tolist()

    @property
    def verdict(self):
        return self.engine.status().arms[0].verdict


def test_an_outage_over_the_first_weekend_gives_no_verdict_on_weekdays_alone():
    shop = Shop(seasons=WEEK).read(0, 3).wait(until=9)
    assert shop.verdict is None
    shop.read(4, 8, on_day=9).read(9, 9)
    assert shop.weights == TRUE_SHARES
    assert shop.verdict in ("worse", "not_better")


def test_a_backlog_of_several_cycles_counts_only_the_whole_ones():
    assert Shop(seasons=WEEK).read(0, 18, on_day=19).wait(until=30).weights == TRUE_SHARES


def test_visits_that_come_late_join_their_own_cycle():
    assert Shop(seasons=WEEK).read(0, 5).read(7, 8).wait(until=10).read(6, 6).weights == TRUE_SHARES


def test_neither_old_visits_nor_trial_ones_start_the_first_cycle():
    shop = Shop(seasons=WEEK).read(-14, -12).read(0, 0, daily=10).read(4, 9)
    assert shop.weights == [0, 0]
    assert shop.read(10, 11).weights == TRUE_SHARES


def test_a_season_that_had_no_visitors_is_waited_for():
    assert Shop(seasons=WEEK).read(0, 4).read(7, 9).verdict is None


@pytest.mark.parametrize("duration", ["min_duration", "deadline"])
def test_a_duration_that_ends_in_an_outage_waits_for_the_backlogs_windows(duration):
    p = Pipeline(experiment(floor=1, stopping={duration: "7d"}))
    for day, visitors, winner in ((0, 600, "b" if duration == "min_duration" else None), (1, 3000, "a")):
        for number in range(visitors):
            p.visit(f"{day}/{number}")
        stamp = p.now
        p.now += 7 * DAY * day  # no worker runs for a week
        for number, each in enumerate(p.run()):
            if number % 10 < (8 if each.arm == winner else 3):
                p.reward(each.visitor_id, timestamp=stamp)
        p.run()
        assert p.status().arms[0].verdict is None
        p.run(after=2 * HOUR)
    assert p.status().arms[0].verdict in ("worse", "not_better")


@pytest.mark.parametrize("change", ["pause", "traffic"])
def test_a_pause_or_a_change_of_traffic_does_not_tilt_the_weights(change):
    halves = {"groups": {"early": {"hours": [8, 20]}, "late": {}}}
    p = Pipeline(experiment(seasons=halves))  # from 8:00
    for hour in range(36):
        if hour in (2, 10) and change == "pause":
            p.define(p.definition().after("pause" if hour == 2 else "resume"))
        elif hour in (2, 10):
            revised = structs.replace(p.definition().experiment, traffic=0.5 if hour == 2 else 1.0)
            p.define(p.definition().updated(revised))
        for number in range(100):
            p.visit(f"{hour}/{number}")
        p.run(after=HOUR)
        p.restart()
    [learner] = p.learners.learners.values()
    assert learner.evidence.weights() == pytest.approx([0.5, 0.5], abs=0.025)
