"""What a replay found: each pass over the log, and the figures over all of them."""

import math
from statistics import stdev
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from stream_app.arrays import Floats, Rows
from stream_app.events import Alert
from stream_app.offline.runs import stacked
from stream_app.offline.summary import VERDICT_HEADINGS, Cells, Summarised, Summary, amount, verdict_shares
from stream_app.status import ArmStatus, Status

# `regret` is against each row's best arm, and NaN unless every arm's reward is known or imputed.
STEP = np.dtype([("visits", "<i8"), ("mean_reward", "<f8"), ("regret", "<f8")])


class Pass(Struct, kw_only=True):
    alerts: list[Alert]
    status: Status
    rates: Floats  # [group, arm]
    trace: Rows  # STEP

    @property
    def mean_reward(self) -> float | None:
        closed = self.status.closed
        return sum(cell.reward_sum for cell in self.status.cells) / closed if closed else None

    @property
    def regret(self) -> float | None:
        regrets = self.trace["regret"]
        return float(regrets[-1]) if len(regrets) and not np.isnan(regrets[-1]) else None


class Replay(Struct, Summarised, kw_only=True):
    """`used` and `mean_reward` are means over the runs. `alerts` and `status` are the first run's."""

    rows: int
    used: int
    mean_reward: float | None
    alerts: list[Alert]
    status: Status
    results: list[Pass] = []
    notes: list[str] = []

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def runs(self) -> int:
        return len(self.results) or 1

    @property
    def sd_reward(self) -> float | None:
        """The standard deviation of the runs' mean rewards."""
        means = [one.mean_reward for one in self.results if one.mean_reward is not None]
        return stdev(means) if len(means) > 1 else None

    @property
    def per_run(self) -> pa.Table:
        """A row for each run. `.to_pandas()` or `polars.from_arrow` makes it your kind of data frame."""
        rows = [
            {"run": number, "used": one.status.visitors, "mean_reward": one.mean_reward, "regret": one.regret}
            | {f"verdict_{arm.arm}": arm.verdict for arm in one.status.arms}
            for number, one in enumerate(self.results)
        ]
        return pa.Table.from_pylist(rows)

    @property
    def trace(self) -> pa.Table:
        """Rows over time for each run, the last at its end."""
        return stacked([one.trace for one in self.results])

    def as_dict(self) -> dict[str, Any]:
        names = "rows", "used", "mean_reward", "sd_reward", "runs", "alerts", "status", "notes"
        return {name: getattr(self, name) for name in names}

    def reward_text(self) -> str:
        if self.mean_reward is None:
            return "none"
        if self.sd_reward is None:
            return amount(self.mean_reward)
        decimals = max(0, 2 - math.floor(math.log10(abs(self.mean_reward) or 1)))
        return f"{self.mean_reward:,.{decimals}f} ± {self.sd_reward:,.{decimals}f}"

    def summary(self) -> Summary:
        several = self.runs > 1
        facts = [
            ("Rows used", f"{self.used:,} of {self.rows:,}{' in each run, on average' * several}"),
            ("Mean reward", f"{self.reward_text()}{f' (SD over {self.runs} runs)' * several}"),
        ]
        tables = [] if several else [self._estimates()]
        if several and any(arm.verdict for one in self.results for arm in one.status.arms):
            tables.append(self._verdict_shares())
        if self.alerts and not several:
            tables.append([[">Visitors", "Alert"], *([f"{a.visitors:,}", a.message] for a in self.alerts)])
        return Summary(f"Replay of {self.status.experiment}", facts, tables, self.notes)

    def _estimates(self) -> Cells:
        status = self.status
        table = [["Arm", ">Visitors", ">Mean reward", ">Lift", ">Interval"]]
        for arm in ArmStatus(status.control, status.control_rate), *status.arms:
            visitors = sum(cell.visitors for cell in status.cells if cell.arm == arm.arm)
            rate, lift = (
                "" if arm.rate is None else amount(arm.rate),
                "" if arm.lift is None else f"{arm.lift:+.1%}",
            )
            interval = "{:+.1%} to {:+.1%}".format(*arm.interval) if arm.interval else ""
            table.append([arm.arm, f"{visitors:,}", rate, lift, interval])
        return table

    def _verdict_shares(self) -> Cells:
        verdicts = [{arm.arm: arm.verdict for arm in one.status.arms} for one in self.results]
        return [
            ["Variant", *VERDICT_HEADINGS],
            *([arm.arm, *verdict_shares([run[arm.arm] for run in verdicts])] for arm in self.status.arms),
        ]
