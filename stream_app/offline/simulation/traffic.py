"""A simulation's visitors: when they arrive, and what they do about the arm that they are shown."""

import math

import numpy as np

from stream_app.arrays import Floats, Ints, Rows
from stream_app.durations import DAY
from stream_app.engine.assigner.enrolling import NEW
from stream_app.engine.assigner.grouping import Profiles
from stream_app.engine.rows import REWARD, VISIT, name_hash
from stream_app.kernels import kernel, subroutine
from stream_app.offline.simulation.scenario import Scenario
from stream_app.offline.simulation.truth import Truth

# A visitor is a row of random 64-bit words, one for each thing that chance decides.
KEY, CHECK, GROUP, BUYS, RADIUS, ANGLE, DELAY = range(WORDS := 7)


class Traffic:
    """Visitors come evenly spaced in time. `regret` is the reward lost so far, in expectation."""

    def __init__(self, scenario: Scenario, truth: Truth, rng: np.random.Generator) -> None:
        self.enrolled, self.regret = 0, 0.0
        self._scenario, self._truth, self._rng = scenario, truth, rng
        self._bounds = np.cumsum(scenario.shares)[:-1]
        self._delays = np.array(scenario.world.delays_ms, np.float64)
        rule = scenario.experiment.reward
        self._terms = rule.window_ms, name_hash(rule.event), rule.kind == "binary"
        self._words: Ints = np.empty((0, WORDS), np.int64)
        self._pending: Rows = np.empty(0, REWARD)

    def arrive(self, count: int, time: float, gap: float) -> tuple[Rows, Profiles]:
        """The next visitors, the first at `time`."""
        self._words = self._rng.bit_generator.random_raw(count * WORDS).view(np.int64).reshape(count, WORDS)
        visits, groups = _arrive(self._words, time, gap, self._bounds)
        seasons = self._scenario.experiment.seasons
        return visits, Profiles(seasons.at(visits["timestamp"]) if seasons else groups)

    def respond(self, visits: Rows, choices: Rows) -> None:
        """Decide what the visitors who last arrived will do."""
        days = (visits["timestamp"] - self._scenario.definition.started_at) / DAY
        self._pending, enrolled, regret = _respond(
            self._pending,
            self._words,
            visits,
            choices,
            *self._truth.law,
            self._truth.losses,
            self._delays,
            self._scenario.world.factors(days),
            *self._terms,
        )
        self.enrolled += enrolled
        self.regret += regret

    def rewards(self, time: int) -> Rows:
        """Those that have happened by now and were not yet handed over."""
        due, self._pending = _split(self._pending, time)
        return due


@subroutine
def _uniform(word: int) -> float:
    """In (0, 1)."""
    return ((word & (2**52 - 1)) + 0.5) / 2.0**52


@kernel
def _arrive(words: Ints, time: float, gap: float, bounds: Floats) -> tuple[Rows, Ints]:
    visits, groups = np.empty(len(words), VISIT), np.empty(len(words), np.int64)
    for number, visit in enumerate(visits):
        visit["key"], visit["check"], visit["experiment"] = words[number, KEY], words[number, CHECK], 0
        visit["timestamp"] = visit["read_at"] = int(time + number * gap)
        draw, group = _uniform(words[number, GROUP]), 0
        for bound in bounds:
            group += draw >= bound
        groups[number] = group
    return visits, groups


@kernel
def _respond(
    pending: Rows,
    words: Ints,
    visits: Rows,
    choices: Rows,
    chance: Floats,
    centre: Floats,
    scale: Floats,
    lognormal: bool,
    losses: Floats,
    delays: Floats,
    factors: Floats,
    window: int,
    event: int,
    binary: bool,
) -> tuple[Rows, int, float]:
    """`pending` with these visitors' rewards added; how many were enrolled; and their regret.

    A delay is exponential, given that it ends within the window, so the world's means stay the truth.
    """
    rewards = np.empty(len(pending) + len(visits), REWARD)
    for count in range(len(pending)):
        rewards[count] = pending[count]
    count, enrolled, regret = len(pending), 0, 0.0
    for number, visit in enumerate(visits):
        if choices[number]["reason"] != NEW:
            continue
        group, arm = choices[number]["group"], choices[number]["arm"]
        factor = factors[number]
        enrolled += 1
        regret += losses[group, arm] * factor
        if _uniform(words[number, BUYS]) >= chance[group, arm] * (factor if binary else 1.0):
            continue
        value, delay = 1.0, 0.0
        if not binary:
            radius = math.sqrt(-2 * math.log(_uniform(words[number, RADIUS])))  # Box and Muller
            z = radius * math.cos(2 * math.pi * _uniform(words[number, ANGLE]))
            value = centre[group, arm] + scale[group, arm] * z
            value = factor * (math.exp(value) if lognormal else value)
        if delays[arm]:
            within = -math.expm1(-window / delays[arm])
            delay = -delays[arm] * math.log1p(-within * _uniform(words[number, DELAY]))
        reward = rewards[count]
        reward["key"], reward["check"], reward["value"] = visit["key"], visit["check"], value
        reward["experiment"], reward["event"], reward["identity"] = 0, event, 0
        reward["timestamp"] = reward["read_at"] = visit["timestamp"] + int(delay)
        count += 1
    return rewards[:count], enrolled, regret


@kernel
def _split(rewards: Rows, time: int) -> tuple[Rows, Rows]:
    """The rewards up to this time, and the later ones, which reuse the array."""
    due, count = np.empty(len(rewards), REWARD), 0
    for number in range(len(rewards)):
        if rewards[number]["timestamp"] <= time:
            due[count] = rewards[number]
            count += 1
        else:
            rewards[number - count] = rewards[number]
    return due[:count], rewards[: len(rewards) - count]
