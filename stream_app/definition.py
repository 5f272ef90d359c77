"""An experiment as it runs: its settings, its groups and its place in the lifecycle."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, Self

import msgspec
import numpy as np
from msgspec import Struct, structs

from stream_app import limits
from stream_app.arrays import Floats
from stream_app.config.experiment import Experiment, RewardRule, Stopping
from stream_app.errors import UserError, require, suggestion

State = Literal["running", "paused", "stopped", "deleted"]
Command = Literal["apply", "pause", "resume", "stop", "delete"]

LIFECYCLE: Mapping[State, Mapping[Command, State]] = MappingProxyType(
    {
        "running": {"apply": "running", "pause": "paused", "resume": "running", "stop": "stopped"},
        "paused": {"apply": "paused", "pause": "paused", "resume": "running", "stop": "stopped"},
        "stopped": {"stop": "stopped", "delete": "deleted"},
    }
)

# The settings that a running experiment cannot change, each with the reason.
FIXED: Mapping[str, str] = MappingProxyType(
    {
        "model": "visitors are already in the old model's groups",
        "group_by": "visitors are already in the old groups",
        "groups": "visitors are already in the old groups",
        "seasons": "visitors are already in the old seasons",
        "reward": "the outcomes so far measure the old reward",
        "stopping": "a rule chosen after seeing the data does not hold its risk",
        "guardrails": "a guardrail must follow every visitor from their first visit",
    }
)

EVERYONE = "all"  # the one group of an experiment that has no others
OTHER = "other"  # a group of this name takes every value that no group names


class Definition(Struct, frozen=True, kw_only=True):
    """One revision of an experiment.

    `experiment.arms` keeps its first order, dropped arms included, so that an arm's number never
    changes. `experiment.model` is the hash of the model's content.
    """

    experiment: Experiment
    groups: tuple[str, ...]
    started_at: int
    created: int = 1
    revision: int = 1
    state: State = "running"
    dropped: tuple[str, ...] = ()
    serve: dict[str, str] = {}  # once stopped: group → arm

    def __post_init__(self) -> None:
        groups, arms = self.shape
        require(
            groups <= limits.GROUPS and groups * arms <= limits.CELLS,
            f"{groups} groups × {arms} arms is past the limit of {limits.GROUPS} groups and "
            f"{limits.CELLS} cells; use fewer arms, or fit with a lower --max-groups",
        )
        self.experiment.require_known_sd()
        self._check_weights()
        if isinstance(rows := self.experiment.stopping.sd, tuple):
            require(
                [len(row) for row in rows] == [groups] * arms,
                f"sd needs one number, or a row for each of {arms} arms with a number for each of "
                f"{groups} groups",
            )

    def _check_weights(self) -> None:
        for group in self.experiment.stopping.weights or ():
            if group not in self.groups:
                raise UserError(f"weights names no group: {group!r}. {suggestion(group, self.groups)}")
        if self.experiment.mode == "oblivious" and (weights := self.weights) is not None:
            world = self.experiment.world
            traffic = (world.shares or (1 / world.groups,) * world.groups) if world else ()
            require(
                len(traffic) == len(weights) and np.allclose(weights, traffic, atol=0.005),
                "oblivious mode never sees groups, so it cannot weight them differently from the traffic: "
                'remove weights, or use mode = "agnostic"',
            )

    @property
    def name(self) -> str:
        return self.experiment.name

    @property
    def id(self) -> str:
        """Tells the experiment from a deleted one of the same name, from which it inherits nothing."""
        return f"{self.name}@{self.created}"

    @property
    def arms(self) -> tuple[str, ...]:
        return self.experiment.arms

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.groups), len(self.arms)

    @property
    def weights(self) -> Floats | None:
        """β by group, summing to 1. None stands for the traffic's own shares."""
        if (given := self.experiment.stopping.weights) is None:
            return None
        weights: Floats = np.array([given.get(group, 0.0) for group in self.groups], np.float64)
        weights /= weights.max()
        weights /= weights.sum()
        return weights

    @property
    def variances(self) -> Floats | None:
        """The known variances of an amount, as [group, arm]."""
        if (sd := self.experiment.stopping.sd) is None:
            return None
        return np.full(self.shape, np.square(sd, dtype=np.float64).T)

    def guarding(self, number: int) -> Self:
        """The test that a guardrail runs: the same visitors, with its event as the reward.

        Harm is judged on the visitors as they come, with no weights or seasons to wait for.
        """
        experiment, guardrail = self.experiment, self.experiment.guardrails[number]
        shadow = Experiment(
            name=self.name,
            arms=self.arms,
            reward=RewardRule(event=guardrail.event, window=guardrail.window, grace=experiment.reward.grace),
            stopping=Stopping(risk=experiment.stopping.risk / len(experiment.guardrails)),
        )
        return structs.replace(self, experiment=shadow)

    def after(self, command: Command) -> Self:
        """The next revision, if the lifecycle allows the command."""
        allowed = LIFECYCLE[self.state]
        if command not in allowed:
            raise UserError(f"{self.name} is {self.state}, so it takes only: {', '.join(allowed)}")
        return structs.replace(self, state=allowed[command], revision=self.revision + 1)

    def stopped(self, serve: Mapping[str | None, str]) -> Self:
        """Serve one arm per group from now on. The key None stands for every group not named."""
        for group, arm in serve.items():
            require(arm in self.arms, f"{self.name} has no arm {arm!r}. {suggestion(arm, self.arms)}")
            if group is not None and group not in self.groups:
                raise UserError(f"{self.name} has no group {group!r}. {suggestion(group, self.groups)}")
        default = serve.get(None, self.arms[0])
        return structs.replace(self.after("stop"), serve={g: serve.get(g, default) for g in self.groups})

    def updated(self, wanted: Experiment) -> Self:
        """The next revision with new settings, unless they would void the verdict."""
        following = self.after("apply")
        if reason := self._objection(wanted):
            raise UserError(
                f"this change to {self.name} would void its verdict: {reason}. Start it under a new name."
            )
        return structs.replace(
            following,
            experiment=structs.replace(wanted, arms=self.arms),
            dropped=tuple(arm for arm in self.arms if arm not in wanted.arms),
        )

    def _objection(self, wanted: Experiment) -> str | None:
        for key, reason in FIXED.items():
            if getattr(wanted, key) != getattr(self.experiment, key):
                return f"{key} differs, and {reason}"
        if wanted.named_groups != self.experiment.named_groups:
            return "the seasons are in another order, and the first match wins"
        if (wanted.policy == "linucb") != (self.experiment.policy == "linucb"):
            return "only linucb keeps each visitor's context, so it cannot take or hand over a running test"
        if wanted.mode != self.experiment.mode and {wanted.mode, self.experiment.mode} & {
            "active",
            "oblivious",
        }:
            return "active and oblivious mode each estimate the lift in their own way"
        if wanted.arms[0] != self.arms[0]:
            return f"the first arm is the control, and every lift so far is against {self.arms[0]!r}"
        for arm in wanted.arms:
            if arm in self.dropped:
                return f"{arm!r} was dropped, and its visitors have seen the control since"
            if arm not in self.arms:
                return f"{arm!r} is a new arm, and the risk is already shared among the others"
        return None

    def changes_from(self, earlier: "Definition") -> list[str]:
        """What differs from an earlier revision, one line for each setting."""
        old, new = msgspec.to_builtins(earlier.experiment), msgspec.to_builtins(self.experiment)
        lines = [f"{key}: {old[key]} → {new[key]}" for key in new if old[key] != new[key]]
        dropped = [arm for arm in self.dropped if arm not in earlier.dropped]
        return lines + [f"arms: drop {arm}; its visitors get the control" for arm in dropped]
