"""The experiment file: what its owner asks for."""

import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from msgspec import Struct, structs

from stream_app import limits
from stream_app.config import settings
from stream_app.config.seasons import Seasons
from stream_app.config.world import World
from stream_app.durations import MINUTE, milliseconds
from stream_app.errors import UserError, require, suggestion

# Each names a file in policies/.
PolicyName = Literal["ucb", "linucb", "thompson", "track_and_stop", "split"]
Mode = Literal["active", "proportional", "agnostic", "oblivious"]
Threshold = Literal["per-arm", "practical", "proven"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    def _check_choices(self) -> None:
        """A file's are checked as it is read, but not those of a section that is built in Python."""
        kinds: dict[str, object] = type(self).__annotations__
        for key, kind in kinds.items():
            if get_origin(kind) is Literal and (value := getattr(self, key)) not in get_args(kind):
                raise UserError(f"{key}: unknown value {value!r}. {suggestion(str(value), get_args(kind))}")


class RewardRule(Section, frozen=True, kw_only=True):
    """What counts as a visitor's reward, and for how long after their first visit."""

    kind: Literal["binary", "amount"] = "binary"
    window: str = "24h"
    event: str | None = None
    cap: float | None = None
    grace: str | None = None

    def __post_init__(self) -> None:
        self._check_choices()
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
    """When an arm gets its verdict.

    `weights` says how much each group matters, by default its share of the traffic; a group left out
    does not. `sd` is the known standard deviation of an amount, or an upper bound on it: one number, or
    a row per arm with one number per group.
    """

    risk: float = 0.05
    margin: float = 0.05
    rule: Literal["sequence", "glr", "none"] = "sequence"
    threshold: Threshold = "per-arm"
    weights: dict[str, float] | None = None
    sd: float | tuple[tuple[float, ...], ...] | None = None
    min_duration: str | None = None
    deadline: str | None = None

    def __post_init__(self) -> None:
        self._check_choices()
        require(0 < self.risk <= 0.5, "risk must be above 0 and at most 0.5; 5% is 0.05")
        require(0 <= self.margin < 1, "margin must be from 0 to below 1; 5% is 0.05")
        require(self.threshold == "per-arm" or self.rule == "glr", 'threshold needs rule = "glr"')
        if self.weights is not None:
            require(
                all(0 <= weight < math.inf for weight in self.weights.values())
                and any(self.weights.values()),
                "weights must be 0 or more, and at least one above 0",
            )
        if self.sd is not None:
            rows = self.sd if isinstance(self.sd, tuple) else ((self.sd,),)
            require(all(0 < sd < 1e150 for row in rows for sd in row), "sd must be above 0")
        require(self.min_duration_ms <= self.deadline_ms, "deadline must not come before min_duration")
        require(self.rule != "none" or not self.deadline, 'deadline needs a rule other than "none"')

    @property
    def min_duration_ms(self) -> int:
        return 0 if self.min_duration is None else milliseconds(self.min_duration)

    @property
    def deadline_ms(self) -> float:
        return math.inf if self.deadline is None else milliseconds(self.deadline)


class Ucb(Section, frozen=True, kw_only=True):
    """`alpha` scales the exploration bonus. Unset, it follows the reward's standard deviation."""

    alpha: float | None = None

    def __post_init__(self) -> None:
        require(self.alpha is None or 0 <= self.alpha < math.inf, "alpha must be 0 or more")


class Thompson(Section, frozen=True, kw_only=True):
    """`pooled` lets each group start from what the others have learnt about an arm."""

    pooled: bool = True


class TrackAndStop(Section, frozen=True, kw_only=True):
    """`mode` says what may be chosen: see policies/shares.py."""

    mode: Mode = "proportional"

    def __post_init__(self) -> None:
        self._check_choices()


class Visits(Section, frozen=True, kw_only=True):
    """Also enrol visitors from the raw events of this name."""

    event: str

    def __post_init__(self) -> None:
        require(bool(self.event.strip()), "event needs the name of a raw event")


class Guardrail(Section, frozen=True, kw_only=True):
    """An arm is closed once it is shown to raise the share of visitors with this event in this window."""

    event: str
    window: str = "1h"

    def __post_init__(self) -> None:
        require(bool(self.event.strip()), "event needs the name of the event that does harm")
        milliseconds(self.window)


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
    seasons: Seasons | None = None
    visits: Visits | None = None
    guardrails: tuple[Guardrail, ...] = ()
    ucb: Ucb = Ucb()
    linucb: Ucb = Ucb()
    thompson: Thompson = Thompson()
    track_and_stop: TrackAndStop = TrackAndStop()
    world: World | None = None

    def __post_init__(self) -> None:
        self._check_choices()
        require(
            bool(re.fullmatch(r"\w[\w .-]*", self.name)) and len(self.name) <= limits.NAME_LENGTH,
            f"name takes up to {limits.NAME_LENGTH} letters, digits, spaces, dots, dashes and underscores",
        )
        require(len(self.arms) >= 2, "arms needs a control and at least one variant")
        _check_names("arms", self.arms, limits.ARMS)
        _check_names("groups", self.named_groups, limits.GROUPS)
        sources = [key for key in ("model", "group_by", "seasons") if getattr(self, key)]
        require(len(sources) <= 1, f"groups cannot come from both {' and '.join(sources[:2])}; remove one")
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
        require(self.stopping.sd is None or self.reward.kind == "amount", 'sd needs kind = "amount"')
        self._check_guardrails()
        if self.world is None:  # otherwise a simulation supplies the world's
            self.require_known_sd()

    def _check_guardrails(self) -> None:
        events = [guardrail.event for guardrail in self.guardrails]
        require(
            len(events) <= limits.GUARDRAILS,
            f"there are {len(events)} guardrails; the limit is {limits.GUARDRAILS}",
        )
        require(len(set(events)) == len(events), "two guardrails name the same event; remove one")
        for table, event in (("reward", self.reward.event), ("visits", self.visits and self.visits.event)):
            require(event not in events, f"{event!r} is the event of [{table}], so no guardrail can watch it")
        require(self.floor > 0 or not events, "a guardrail needs every arm to keep some traffic: raise floor")

    def require_known_sd(self) -> None:
        require(
            self.stopping.rule != "glr" or self.reward.kind == "binary" or self.stopping.sd is not None,
            "the glr rule needs the known variance of an amount, since an estimated one gives false verdicts "
            'on skewed amounts: use rule = "sequence", or give the standard deviation as sd under [stopping]',
        )

    @property
    def named_groups(self) -> tuple[str, ...]:
        """The groups that the file itself names. A model's are not among them."""
        return tuple(self.seasons.groups) if self.seasons else self.groups

    @property
    def mode(self) -> Mode | None:
        return self.track_and_stop.mode if self.policy == "track_and_stop" else None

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
