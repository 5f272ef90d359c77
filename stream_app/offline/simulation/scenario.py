"""An experiment made ready to run in its `[world]`: the groups, their shares and the clock."""

import math
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import structs

from stream_app.arrays import Floats
from stream_app.config.experiment import Experiment
from stream_app.config.world import World
from stream_app.definition import EVERYONE, Definition
from stream_app.durations import DAY, HOUR, SECOND
from stream_app.errors import UserError, require
from stream_app.model import Model
from stream_app.offline.timeless import without_durations

NEGLIGIBLE = 0.003  # of the visitors so far
_JULY = 1_720_396_800 * SECOND  # the start of a week in which no country changes its clocks


@dataclass(frozen=True, eq=False)
class Scenario:
    """Arrays are [group, arm], as in the engine. The file has them the other way round."""

    definition: Definition
    world: World
    means: Floats
    deviations: Floats | None
    shares: Floats  # [group]: of the traffic
    gap: float | None  # milliseconds between visitors; None for a world with no clock
    delay: float  # the slowest arm's, in milliseconds; infinite where no reward waits
    notes: tuple[str, ...]

    @property
    def experiment(self) -> Experiment:
        return self.definition.experiment

    @property
    def weights(self) -> Floats:
        """What each group counts for in a verdict."""
        return self.shares if (given := self.definition.weights) is None else given

    def longest_step(self, time: float) -> float:
        """How much time may pass before the learner next hears, which is the date that it gives visitors.

        It should not take those whose rewards have come for pending, unless they are too few to matter.
        """
        return max(self.delay / 2, NEGLIGIBLE * (time - self.definition.started_at))

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        world = _checked_world(experiment)
        groups, shares = _groups(experiment, world)
        start = _start(experiment, world)
        notes = []
        if experiment.seasons:
            shares = np.bincount(experiment.seasons.at(_JULY + HOUR * np.arange(7 * 24))).astype(np.float64)
            if world.shares:
                notes.append("The clock decides each visitor's season, so the world's shares are not used.")
        elif len(groups) > 1 and not experiment.groups:
            notes.append(f"The policy sees which of the world's {len(groups)} groups each visitor is in.")
        if world.visits_per_day is None:
            experiment, left_out = without_durations(experiment, "the world has no visits_per_day")
            notes += left_out
        shape = len(groups), len(experiment.arms)
        deviations = None if world.sd_rows is None else np.full(shape, np.array(world.sd_rows, float).T)
        shares = shares / shares.sum()
        return cls(
            definition=Definition(
                experiment=_runnable(experiment, world, groups, shares, deviations),
                groups=groups,
                started_at=start,
            ),
            world=world,
            means=np.full(shape, np.array(world.mean_rows, float).T),
            deviations=deviations,
            shares=shares,
            gap=world.visits_per_day and DAY / (world.visits_per_day * experiment.traffic),
            delay=max(world.delays_ms) or math.inf,
            notes=tuple(notes),
        )


def _checked_world(experiment: Experiment) -> World:
    if (world := experiment.world) is None:
        example = ", ".join(["0.05"] + ["0.055"] * (len(experiment.arms) - 1))
        raise UserError(
            f"simulate needs a [world] table with each arm's true mean reward, such as means = [{example}]"
        )
    require(
        len(world.means) == len(experiment.arms),
        f"world.means has {len(world.means)} rows for {len(experiment.arms)} arms; "
        "give a row for each arm, with a number for each group",
    )
    require(experiment.traffic > 0, "traffic is 0, so nobody would be enrolled; raise it")
    require(
        not experiment.seasons or world.visits_per_day is not None,
        "[seasons] needs a clock: add visits_per_day to [world]",
    )
    if experiment.reward.kind == "amount":
        require(world.sd is not None, "amounts need their standard deviation: add sd to [world]")
        return world
    require(
        world.sd is None and world.distribution == "normal" and world.buyers == 1,
        'sd, distribution and buyers describe amounts: remove them from [world], or set kind = "amount" '
        "under [reward]",
    )
    rates = np.array(world.mean_rows)
    require(
        rates.min() >= 0 and rates.max() <= 1,
        'world.means are rates from 0 to 1, so 5% is 0.05. For amounts, set kind = "amount" under [reward]',
    )
    require(rates.max() * world.highest_factor <= 1, "world.drift takes a rate above 1; lower its factor")
    return world


def _groups(experiment: Experiment, world: World) -> tuple[tuple[str, ...], Floats]:
    """The groups' names and relative sizes. The world's groups stand in for a model's."""
    names, sizes = experiment.named_groups, world.shares if world.groups > 1 else ()
    require(
        not names or world.groups in (1, len(names)),
        f"[world] has {world.groups} groups and the experiment has {len(names)} ({', '.join(names)}); "
        "give a number for each, in that order",
    )
    if experiment.model and Path(experiment.model).is_file():
        model = Model.load(experiment.model)
        if len(model.groups) == world.groups:
            names, sizes = tuple(model.groups), sizes or tuple(model.shares)
    if not names and len(weighted := tuple(experiment.stopping.weights or ())) == world.groups:
        names = weighted
    if not names:
        names = tuple(f"group {n + 1}" for n in range(world.groups)) if world.groups > 1 else (EVERYONE,)
    return names, np.array(sizes or [1.0] * len(names), np.float64)


def _runnable(
    experiment: Experiment, world: World, groups: tuple[str, ...], shares: Floats, deviations: Floats | None
) -> Experiment:
    """The same experiment for visitors who state their group, all of whom are offered to it."""
    stopping = experiment.stopping
    if stopping.rule == "glr" and stopping.sd is None and deviations is not None:
        bounds = deviations.T * world.highest_factor
        stopping = structs.replace(stopping, sd=tuple(map(tuple, bounds.tolist())))
    if not experiment.seasons:
        experiment = structs.replace(experiment, model=None, group_by="group", groups=groups)
    if len(groups) == world.groups:
        world = structs.replace(world, shares=tuple(shares.tolist()))
    return structs.replace(experiment, traffic=1.0, overrides={}, stopping=stopping, world=world)


def _start(experiment: Experiment, world: World) -> int:
    zone = ZoneInfo(experiment.seasons.timezone if experiment.seasons else "UTC")
    return int(datetime.combine(world.start, time(), zone).timestamp()) * SECOND
