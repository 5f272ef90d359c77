"""How a model was fitted. The model file keeps these, so that it can be fitted again on other rows."""

from typing import Literal, get_args

import msgspec

from stream_app import limits
from stream_app.config.history import HistorySettings
from stream_app.errors import UserError, suggestion

Encoder = Literal["dtw", "mean"]

# Every group runs its own bandit, so a small group learns slowly and many groups all do.
DEFAULT_GROUPS = 8
MINIMUM_SHARE = 0.02


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    reward: str  # a column, or COLUMN=VALUE for 1 where the column has that value
    features: tuple[str, ...]
    where: dict[str, str] = {}
    clusters: int | dict[str, int] | None = None  # by silhouette where not given
    encoder: Encoder = "dtw"
    risk: float = 0.05
    max_groups: int | None = None  # 0 grows partykit's default tree
    seed: int = 0
    history: HistorySettings | None = None  # under which `dataset` built the series that it reads

    def __post_init__(self) -> None:
        if self.encoder not in get_args(Encoder):
            raise UserError(
                f"There is no encoder {self.encoder!r}. {suggestion(self.encoder, get_args(Encoder))}"
            )
        if not 0 < self.risk < 1:
            raise UserError(f"--risk is {self.risk}. Give a probability between 0 and 1, such as 0.05.")
        if self.max_groups is not None:
            _check_whole("--max-groups", self.max_groups, 0, limits.GROUPS)
        _check_whole("--seed", self.seed, 0, 2**63 - 1)
        if self.clusters is not None:
            if self.encoder == "mean":
                raise UserError("The mean encoder makes no clusters. Drop --clusters, or use --encoder dtw.")
            for count in self.clusters.values() if isinstance(self.clusters, dict) else [self.clusters]:
                _check_whole("--clusters", count, 1, limits.CLUSTERS)
        if len(self.features) > limits.FEATURES:
            raise UserError(
                f"There are {len(self.features)} features, and a model reads at most {limits.FEATURES}. "
                "Name the ones to use with --features."
            )

    def clusters_of(self, series: str) -> int | None:
        return self.clusters.get(series) if isinstance(self.clusters, dict) else self.clusters

    def tree_limits(self) -> tuple[int | None, float]:
        """The most groups that the tree may have, and the least share of the rows in each."""
        if self.max_groups == 0:
            return None, 0.0
        groups = self.max_groups or DEFAULT_GROUPS
        return groups, min(MINIMUM_SHARE, 0.5 / groups)


def _check_whole(option: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not low <= value <= high:
        raise UserError(f"{option} is {value!r}. Give a whole number from {low} to {high}.")
