"""An experiment's lifts and allocation over time, in a record whose size does not grow with its age."""

import math
from typing import Self

import numpy as np
from msgspec import Struct

from stream_app.arrays import Floats, Rows
from stream_app.durations import SECOND
from stream_app.status import Status

POINTS = 128
LIFT, LOW, HIGH = range(3)


class Timeline(Struct):
    """Snapshots of the status, at least `step` apart. When it is full, the step doubles."""

    points: Rows
    step: int = SECOND // 2

    @classmethod
    def empty(cls, groups: int, arms: int) -> Self:
        point = [
            ("time", "<i8"),
            ("visitors", "<i8"),
            ("lifts", "<f4", (arms - 1, 3)),  # NaN where there is no estimate
            ("shares", "<f2", (groups, arms)),
        ]
        return cls(np.empty(0, point))

    def is_due(self, status: Status) -> bool:
        """It runs from the first visitor until the experiment is stopped."""
        if not len(self.points):
            return status.visitors > 0
        return status.state != "stopped" and status.as_of >= int(self.points["time"][-1]) + self.step

    def up_to(self, status: Status) -> "Timeline":
        """With a last point for this status, however recent the one before."""
        return self.extended(status) if Timeline(self.points, step=1).is_due(status) else self

    def extended(self, status: Status) -> "Timeline":
        point = np.empty(1, self.points.dtype)
        point["time"], point["visitors"] = status.as_of, status.visitors
        with np.errstate(over="ignore"):
            point["lifts"] = [(a.lift, *a.interval) if a.interval else (math.nan,) * 3 for a in status.arms]
        point["shares"] = np.reshape([cell.probability for cell in status.cells], point["shares"].shape)
        points, step = self.points, self.step
        while len(points) >= POINTS:
            step *= 2
            _, firsts = np.unique((points["time"] - points["time"][0]) // step, return_index=True)
            points = points[firsts]
        return Timeline(np.concatenate([points, point]), step)

    def pace(self, status: Status) -> float:
        """Visitors a millisecond, over the later half of the points."""
        if not len(self.points):
            return 0.0
        middle = (len(self.points) - 1) // 2
        elapsed = status.as_of - int(self.points["time"][middle])
        return (status.visitors - int(self.points["visitors"][middle])) / elapsed if elapsed > 0 else 0.0

    def lifts(self, variant: int) -> tuple[Floats, Floats]:
        """The times at which a variant had an estimate, and [point, LIFT | LOW | HIGH]."""
        lifts = self.points["lifts"][:, variant].astype(np.float64)
        known = np.isfinite(lifts).all(axis=1)
        return self.points["time"][known].astype(np.float64), lifts[known]


def timeline_key(experiment: str) -> str:
    """Where the timeline of a definition's id is kept: in the learner's state, and on the status topic."""
    return f"{experiment}/timeline"
