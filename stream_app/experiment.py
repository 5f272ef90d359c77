"""The experiment file: what its owner asks for."""

import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from msgspec import Struct, structs

from stream_app import limits, settings
from stream_app.durations import MINUTE, milliseconds
from stream_app.errors import require, suggestion

PolicyName = Literal["ucb", "split"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class RewardRule(Section, frozen=True, kw_only=True):
    """What counts as a visitor's reward, and for how long after their first visit."""

    kind: Literal["binary", "amount"] = "binary"
    window: str = "24h"
    event: str | None = None
    cap: float | None = None
    grace: str | None = None

    def __post_init__(self) -> None:
        _ = self.lifetime_ms
        require(self.cap is None or self.kind == "amount", 'cap needs kind = "amount"')
        require(self.cap is None or 0 < self.cap < math.inf, "cap must be above 0")

    @property
    def window_ms(self) -> int:
        return milliseconds(self.window)

    @property
    def lifetime_ms(self) -> int:
        """The window, plus the grace that a reward stamped inside it has to arrive."""
        return self.window_ms + (milliseconds(self.grace) if self.grace else min(self.window_ms, 5 * MINUTE))


class Stopping(Section, frozen=True, kw_only=True):
    """When an arm gets its verdict."""

    risk: float = 0.05
    margin: float = 0.05
    rule: Literal["sequence", "none"] = "sequence"

    def __post_init__(self) -> None:
        require(0 < self.risk <= 0.5, "risk must be above 0 and at most 0.5; 5% is 0.05")
        require(0 <= self.margin < 1, "margin must be from 0 to below 1; 5% is 0.05")


class Ucb(Section, frozen=True, kw_only=True):
    """`alpha` scales the exploration bonus. Unset, it follows the reward's standard deviation."""

    alpha: float | None = None

    def __post_init__(self) -> None:
        require(self.alpha is None or 0 <= self.alpha < math.inf, "alpha must be 0 or more")


class Experiment(Section, frozen=True, kw_only=True):
    """An A/B/n test. The first arm is the control."""

    name: str
    arms: tuple[str, ...]
    policy: PolicyName = "ucb"
    model: str | None = None
    group_by: str | None = None
    groups: tuple[str, ...] = ()
    floor: float = 0.04
    traffic: float = 1.0
    overrides: dict[str, str] = {}
    reward: RewardRule = RewardRule()
    stopping: Stopping = Stopping()
    ucb: Ucb = Ucb()

    def __post_init__(self) -> None:
        require(
            bool(re.fullmatch(r"\w[\w .-]*", self.name)) and len(self.name) <= limits.NAME_LENGTH,
            f"name takes up to {limits.NAME_LENGTH} letters, digits, spaces, dots, dashes and underscores",
        )
        require(len(self.arms) >= 2, "arms needs a control and at least one variant")
        _check_names("arms", self.arms, limits.ARMS)
        _check_names("groups", self.groups, limits.GROUPS)
        require(not (self.model and self.group_by), "groups come from model or from group_by; remove one")
        require(not self.group_by or bool(self.groups), 'group_by needs its values, as groups = ["a", "b"]')
        require(not self.groups or bool(self.group_by), "groups needs group_by, the feature that holds them")
        require(0 <= self.floor <= 1, "floor must be from 0 to 1")
        require(
            self.floor > 0 or self.stopping.rule != "sequence",
            'the sequence rule needs every arm to keep some traffic: raise floor, or set rule = "none"',
        )
        require(0 <= self.traffic <= 1, "traffic must be from 0 to 1; half is 0.5")
        for arm in self.overrides.values():
            require(arm in self.arms, f"overrides names no arm: {arm!r}. {suggestion(arm, self.arms)}")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an experiment file. The model's path is taken relative to it."""
        experiment = settings.load(Path(path), cls)
        if experiment.model is None:
            return experiment
        return structs.replace(experiment, model=str(Path(path).parent / experiment.model))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        """Build an experiment from the keys of its file, with tables as nested dictionaries."""
        return settings.convert(table, cls)


def _check_names(key: str, names: Sequence[str], most: int) -> None:
    require(len(names) <= most, f"{key} has {len(names)} names; the limit is {most}")
    require(len({name.casefold() for name in names}) == len(names), f"{key} holds the same name twice")
    for name in names:
        require(
            0 < len(name) <= limits.NAME_LENGTH and name.isprintable(),
            f"each of {key} needs a name of 1 to {limits.NAME_LENGTH} printable characters",
        )
