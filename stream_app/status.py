"""An experiment's counts, estimates and verdicts at one moment."""

from typing import Literal, Self

from msgspec import Struct, structs

from stream_app.definition import Definition
from stream_app.events import HealthKind, Verdict


class RewardCounts(Struct):
    joined: int = 0
    duplicate: int = 0
    late: int = 0
    ignored: int = 0
    orphan: int = 0


class ArmStatus(Struct):
    """A variant. `rate` is its drift-safe mean; `lift` and `interval` are relative to the control's."""

    arm: str
    rate: float | None = None
    lift: float | None = None
    interval: tuple[float, float] | None = None
    risk_now: float | None = None
    verdict: Verdict | None = None
    dropped: bool = False
    closed_by: str | None = None  # the event of the guardrail that closed it
    reached_during: list[HealthKind] = []  # the health alerts that were active at its verdict
    verdict_in: int | None = None  # the milliseconds that its verdict should still take

    @property
    def is_withdrawn(self) -> bool:
        """Whether its visitors get the control."""
        return self.dropped or self.closed_by is not None

    @property
    def is_waiting(self) -> bool:
        return self.verdict is None and not self.is_withdrawn


class CellStatus(Struct):
    """`reward_sum` is over closed windows; `reward_so_far` counts open ones too."""

    group: str
    arm: str
    probability: float
    visitors: int = 0
    closed: int = 0
    reward_sum: float = 0.0
    reward_so_far: float = 0.0


class HealthAlert(Struct):
    """One that has been raised, and not yet cleared."""

    kind: HealthKind
    since: int
    message: str
    alert_id: str


class Status(Struct, kw_only=True):
    experiment: str
    state: Literal["running", "paused", "finished", "stopped", "deleted"] = "running"
    as_of: int
    plan: int = 0
    visitors: int = 0
    closed: int = 0
    void: int = 0  # windows left out because Kafka deleted rewards before they were read
    capped: int = 0
    fallbacks: int = 0  # visits whose features were missing or unknown
    gained: float = 0.0  # estimated reward over what an even split would have earned
    rewards: RewardCounts
    recommended: list[str] = []
    risk_now: float = 1.0
    best: dict[str, list[str]] = {}  # by group, once known: its best arm, then any that are as good
    health: list[HealthAlert] = []
    control: str
    control_rate: float | None = None
    arms: list[ArmStatus]
    cells: list[CellStatus]

    @classmethod
    def before_traffic(cls, definition: Definition) -> Self:
        arms = definition.arms
        return cls(
            experiment=definition.name,
            as_of=definition.started_at,
            rewards=RewardCounts(),
            control=arms[0],
            arms=[ArmStatus(arm) for arm in arms[1:]],
            cells=[CellStatus(group, arm, 1 / len(arms)) for group in definition.groups for arm in arms],
        )

    def under(self, definition: Definition) -> Self:
        """The same figures with a person's latest act, which the learner may not have seen yet."""
        return structs.replace(
            self,
            state=self.state if definition.state == "running" else definition.state,
            arms=[structs.replace(arm, dropped=arm.arm in definition.dropped) for arm in self.arms],
        )
