"""The geometry of the page's charts. Every position is a percentage, from the left or from the top.

templates/charts.html stretches the shapes to whatever width there is, and places the labels unstretched.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from stream_app.arrays import Floats
from stream_app.durations import DAY, HOUR
from stream_app.model import Model
from stream_app.model.inputs import Clusters
from stream_app.model.rules import paths
from stream_app.timeline import HIGH, LIFT, LOW, Timeline

CENTROID_POINTS = 64


class Tick(NamedTuple):
    at: float
    label: str


class LiftChart(NamedTuple):
    band: str
    line: str
    zero: float
    ticks: list[Tick]


class Shapes(NamedTuple):
    """The centroids of one series that a group's rule admits, and for contrast the others."""

    series: str
    own: dict[int, str]
    others: list[str]
    low: float
    high: float


def time_labels(timeline: Timeline) -> list[str]:
    """For the start, the middle and the end."""
    first, last = timeline.points["time"][[0, -1]].tolist()
    span = last - first
    style = "%d %b" if span > 4 * DAY else "%a %H:%M" if span > 12 * HOUR else "%H:%M:%S"
    return [datetime.fromtimestamp(t / 1000, UTC).strftime(style) for t in (first, first + span / 2, last)]


def lift_charts(timeline: Timeline, variants: int) -> list[LiftChart | None]:
    """One for each variant that has estimates to draw, all on one scale."""
    series = [timeline.lifts(variant) for variant in range(variants)]
    # The first intervals are so wide that the scale is set by the later ones.
    settled = [lifts[2 * len(lifts) // 5 :].ravel() for _, lifts in series]
    shown = np.concatenate([[-0.01, 0.01], *settled])
    room = 0.15 * np.ptp(shown)
    low, high = float(shown.min() - room), float(shown.max() + room)
    ticks = [Tick(_down(value, low, high), label) for value, label in _round_lifts(low, high)]
    charts: list[LiftChart | None] = []
    for times, lifts in series:
        # Clipped far outside the frame, so that lines leave it at about their true slope.
        x, y = _across(timeline, times), (100 * (high - lifts) / (high - low)).clip(-1000, 1100)
        band = f"{_points(x, y[:, HIGH])} {_points(x[::-1], y[::-1, LOW])}"
        chart = LiftChart(band, _points(x, y[:, LIFT]), _down(0, low, high), ticks)
        charts.append(chart if len(times) > 1 else None)
    return charts


def allocation_areas(timeline: Timeline, group: int) -> list[str]:
    """Each arm's polygon, stacked from the control at the bottom."""
    x = _across(timeline, timeline.points["time"].astype(np.float64))
    shares = timeline.points["shares"][:, group].astype(np.float64)
    tops = 100 - 100 * shares.cumsum(axis=1).clip(0, 1)
    # Each reaches down to the axis, and is to be drawn behind those of the earlier arms.
    return [f"0,100 {_points(x, top)} 100,100" for top in tops.T]


def group_shapes(model: Model, group: int) -> Iterator[Shapes]:
    """For each series that the group's rule asks about."""
    turns = {turn.split.input: turn for turn in paths(model.tree.nodes)[model.tree.leaves[group]]}
    for number, (split, left) in turns.items():
        if isinstance(series := model.inputs[number], Clusters) and series.centroids:
            low, high = min(map(min, series.centroids)), max(map(max, series.centroids))
            lines = {label: _centroid(each, low, high) for label, each in enumerate(series.centroids)}
            admitted = split.left_levels if left else split.right_levels
            own = {label: lines.pop(label) for label in admitted if label in lines}
            yield Shapes(series.name, own, list(lines.values()), low, high)


def _centroid(values: Sequence[float], low: float, high: float) -> str:
    x = np.linspace(0, 100, min(max(len(values), 2), CENTROID_POINTS))
    y = np.interp(x, np.linspace(0, 100, len(values)), values)
    return _points(x, 92 - 84 * (y - low) / (high - low or 1))


def _round_lifts(low: float, high: float) -> Iterator[tuple[float, str]]:
    rough = (high - low) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    for number in range(math.ceil(low / step), math.floor(high / step) + 1):
        yield number * step, f"{100 * number * step:+,g}%" if number else "0"


def _across(timeline: Timeline, times: Floats) -> Floats:
    first, last = map(int, timeline.points["time"][[0, -1]])
    return 100 * (times - first) / max(last - first, 1)


def _down(value: float, low: float, high: float) -> float:
    return round(100 * (high - value) / (high - low), 1)


def _points(x: Floats, y: Floats) -> str:
    return " ".join(map("{:.1f},{:.1f}".format, x.tolist(), y.tolist()))
