"""The `[world]` table: the truth that `simulate` draws visitors and rewards from."""

import math
from datetime import date
from typing import Literal

import numpy as np
from msgspec import Struct

from stream_app.arrays import Floats
from stream_app.durations import milliseconds
from stream_app.errors import require

# A row per arm and a number per group. A row that is one number holds for every group.
Grid = tuple[tuple[float, ...] | float, ...]

_LARGEST = 1e15


class Drift(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every mean is multiplied by `factor` from `day` on: at once, or gradually until the day `until`."""

    day: float
    factor: float
    until: float | None = None

    def __post_init__(self) -> None:
        require(0 <= self.day < math.inf, "day counts from the start, so it must be 0 or more")
        require(0 < self.factor < math.inf, "factor must be above 0; a rise by half is 1.5")
        require(self.until is None or self.day <= self.until < math.inf, "until must not come before day")

    @property
    def span(self) -> tuple[float, float]:
        """The last moment without the drift, in days, and the first with all of it."""
        return self.day - 1e-9, self.until or self.day


class World(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`means` and `sd` are of one visitor's reward within the window, zeros included."""

    means: Grid
    shares: tuple[float, ...] = ()  # of the traffic, one per group; equal unless given
    sd: Grid | float | None = None
    distribution: Literal["normal", "lognormal"] = "normal"
    buyers: float = 1.0  # the share of visitors whose amount is not zero
    arm_spread: float = 0.0  # each run multiplies its means by exp(arm_spread·z_arm + cell_spread·z_cell)
    cell_spread: float = 0.0
    visits_per_day: float | None = None
    start: date = date(2024, 1, 1)  # a Monday
    delays: tuple[str, ...] | str = ()  # from visit to reward, on average: one for all arms, or one each
    drift: tuple[Drift, ...] = ()

    def __post_init__(self) -> None:
        require(len(self.means) >= 2, "means needs a row for each arm, the control's first")
        require(self.groups > 0, "each row of means needs a number for each group")
        require(all(0 < share <= 1 for share in self.shares), "each of shares must be above 0 and at most 1")
        require(
            not self.shares or abs(sum(self.shares) - 1) <= 0.011,
            f"shares must add up to 1, not {sum(self.shares):g}",
        )
        means = [mean for row in self.mean_rows for mean in row]
        require(all(abs(mean) < _LARGEST for mean in means), f"means must be finite and below {_LARGEST:g}")
        require(
            self.distribution == "normal" or min(means) > 0,
            "a lognormal amount is positive, so means must be above 0",
        )
        require(0 < self.buyers <= 1, "buyers must be above 0 and at most 1; 5% is 0.05")
        require(
            0 <= self.arm_spread <= 1 and 0 <= self.cell_spread <= 1,
            "arm_spread and cell_spread must be from 0 to 1; lifts of about 10% are 0.1",
        )
        self._check_deviations(means)
        self._check_clock()

    @property
    def groups(self) -> int:
        widths = [len(row) for row in self.means if isinstance(row, tuple | list)]
        return len(self.shares) or (widths[0] if widths else 1)

    @property
    def mean_rows(self) -> list[list[float]]:
        """`means` in full, as [arm][group]."""
        return self._in_full("means", self.means)

    @property
    def sd_rows(self) -> list[list[float]] | None:
        """`sd` in full, as [arm][group]."""
        return None if self.sd is None else self._in_full("sd", self.sd)

    @property
    def delays_ms(self) -> list[int]:
        """Each arm's mean delay, 0 where rewards come at once."""
        given = [self.delays] * len(self.means) if isinstance(self.delays, str) else self.delays
        at_once = [0] * len(self.means)
        return [0 if delay.strip() in ("0", "0s") else milliseconds(delay) for delay in given] or at_once

    @property
    def highest_factor(self) -> float:
        """The most that the drift ever multiplies the means by. It peaks where some drift starts or ends."""
        return float(self.factors(np.array([0, *(day for d in self.drift for day in d.span)])).max())

    def factors(self, days: Floats) -> Floats:
        """What the drift multiplies the means by at these moments."""
        factors = np.ones(len(days))
        for drift in self.drift:
            factors *= drift.factor ** np.interp(days, drift.span, (0, 1))
        return factors

    def _in_full(self, key: str, grid: Grid | float) -> list[list[float]]:
        arms, groups = len(self.means), self.groups
        given = grid if isinstance(grid, tuple | list) else (grid,) * arms
        rows = [list(row) if isinstance(row, tuple | list) else [row] * groups for row in given]
        require(len(rows) == arms, f"{key} has {len(rows)} rows and means has {arms}; give one for each arm")
        for number, row in enumerate(rows, 1):
            require(
                len(row) == groups,
                f"row {number} of {key} has {len(row)} numbers for {groups} groups; "
                "give a row for each arm, with a number for each group",
            )
        return rows

    def _check_deviations(self, means: list[float]) -> None:
        if (rows := self.sd_rows) is None:
            return
        for mean, deviation in zip(means, (sd for row in rows for sd in row), strict=True):
            require(0 < deviation < _LARGEST, f"sd must be above 0 and below {_LARGEST:g}")
            least = abs(mean) * math.sqrt(1 / self.buyers - 1)
            require(
                deviation > least,
                f"with a mean of {mean:g} and buyers = {self.buyers:g}, the zeros alone make an sd of "
                f"{least:.4g}; raise sd above that, or raise buyers",
            )

    def _check_clock(self) -> None:
        require(
            self.visits_per_day is None or 1 <= self.visits_per_day < math.inf,
            "visits_per_day must be 1 or more",
        )
        require(1971 <= self.start.year <= 2200, "start must be a day from 1971 to 2200, like 2025-03-01")
        require(
            len(self.delays_ms) == len(self.means),
            'delays needs one duration for each arm, or one for all, like delays = "2h"',
        )
        require(
            self.visits_per_day is not None or not (self.delays or self.drift),
            "delays and drift need a clock: add visits_per_day",
        )
