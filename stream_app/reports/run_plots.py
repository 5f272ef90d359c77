"""The figures of simulations and replays. Each takes results by name, so that it can compare them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from stream_app.arrays import Floats
from stream_app.errors import require
from stream_app.offline.replay.result import Replay
from stream_app.offline.simulation.result import Simulation
from stream_app.offline.summary import amount
from stream_app.reports.figures import COLOURS, FAINT, Plot, styled

Result = Simulation | Replay

_BAND = "shaded: the middle 80% of runs"
_NUMBERS = FuncFormatter(lambda value, _: amount(value))


def plots_of(result: Result) -> dict[str, Figure]:
    """Each figure that applies to one result, by the name of its file."""
    if isinstance(result, Replay):
        named = {result.status.experiment: result}
        figures = {"reward": reward(named), "rates": rates(result)} if result.used else {}
        return figures | ({"regret": regret(named)} if result.results[0].regret is not None else {})
    experiment = result.scenario.experiment
    simulations = {str(experiment.mode or experiment.policy): result}
    figures = {"regret": regret(simulations), "rates": rates(result)}
    if experiment.stopping.rule != "none":
        figures |= {"stopping": stopping_times(simulations), "calibration": calibration(simulations)}
    return figures


def regret(results: Mapping[str, Result]) -> Figure:
    """Cumulative regret over time."""
    return _over_time(results, "regret", "Reward lost so far", "Cumulative regret")


def reward(results: Mapping[str, Replay]) -> Figure:
    return _over_time(results, "mean_reward", "Mean reward so far", "Mean reward")


def regret_by_clusters(results: Mapping[str, Mapping[int, Replay]]) -> Figure:
    """Final regret against the number of clusters: a line for each series, of replays by that number."""
    with _plot("Final regret by the number of clusters (bars: ± SD over runs)") as (figure, axes):
        for number, replays in enumerate(results.values()):
            regrets = [np.array([one.regret for one in replay.results], float) for replay in replays.values()]
            require(not np.isnan(np.concatenate(regrets)).any(), "regret needs a replay with label or impute")
            axes.errorbar(
                np.array(list(replays)) + 0.08 * (number - (len(results) - 1) / 2),
                [values.mean() for values in regrets],
                [values.std(ddof=len(values) > 1) for values in regrets],
                marker="o",
                capsize=3,
                color=_colour(number),
            )
        axes.set(xlabel="Clusters", ylabel="Cumulative regret", xticks=sorted(set().union(*results.values())))
        _legend(axes, axes.containers, results, "Series")
    return figure


def stopping_times(results: Mapping[str, Simulation]) -> Figure:
    """Box plots of the time until every variant has a verdict: in days if every world has a clock."""
    in_days = all(result.days_to_finish for result in results.values())
    title = "Time until every variant has a verdict (whiskers: 10% and 90% of finished runs)"
    with _plot(title, height=1.8 + 0.55 * len(results)) as (figure, axes):
        stops = [
            [run.stop_days if in_days else run.stop_visits for run in result.results if run.finished]
            for result in results.values()
        ]
        boxes = axes.boxplot(
            stops,
            orientation="horizontal",
            whis=(10, 90),
            widths=0.5,
            patch_artist=True,
            medianprops={"color": COLOURS[1], "linewidth": 2},
            flierprops={"marker": ".", "markeredgecolor": FAINT},
        )
        for box in boxes["boxes"]:
            box.set(facecolor="#dbe7f2", edgecolor=COLOURS[0])
        shares = {name: result.finished_share for name, result in results.items()}
        labels = [_short(name) + f"\n{share:.0%} finished" * (share < 1) for name, share in shares.items()]
        axes.set_yticks(range(1, len(results) + 1), labels, parse_math=False)
        axes.set(xlabel="Days" if in_days else "Visitors", xlim=(0, None), ylim=(len(results) + 0.6, 0.4))
        axes.xaxis.set_major_formatter(_NUMBERS)
        if not any(stops):
            axes.text(0.5, 0.5, "No run finished: raise --visits", ha="center", transform=axes.transAxes)
            axes.set_xticks([])
    return figure


def calibration(results: Mapping[str, Simulation]) -> Figure:
    """At each level of risk, the share of runs that ever stated it for a mistaken recommendation."""
    decades = max(2, math.ceil(math.log10(max(result.runs for result in results.values()))))
    ticks = np.logspace(-decades, 0, decades + 1)
    levels, zero = np.geomspace(ticks[0], 0.99, 200), ticks[0] / 2  # a log scale has no 0 of its own
    with _plot("Stated risk against observed error (sound below the diagonal)") as (figure, axes):
        lines = []
        for number, result in enumerate(results.values()):
            risks = [run.trace["risk_now"][run.trace["mistaken"]].min(initial=1) for run in result.results]
            errors = (np.array(risks)[:, None] <= levels).mean(axis=0)
            lines += axes.plot(levels, np.maximum(errors, zero), color=_colour(number))
        axes.plot(ticks, ticks, color=FAINT, linestyle="--", zorder=0)
        axes.set(xscale="log", yscale="log", xlim=(ticks[0], 1), ylim=(0.8 * zero, 1))
        axes.set(xlabel="Stated risk of the recommendation", ylabel="Runs that were ever wrong at that risk")
        labels = [f"{100 * tick:g}%" for tick in ticks]
        axes.set_xticks(ticks, labels)
        axes.set_yticks([zero, *ticks], ["0", *labels])
        axes.minorticks_off()
        _legend(axes, lines, results)
    return figure


def rates(result: Result) -> Figure:
    """Each arm's mean reward in each group or season."""
    if isinstance(result, Simulation):
        observed = np.array([run.rates for run in result.results])
        definition = result.scenario.definition
        groups, arms = list(definition.groups), list(definition.arms)
        kind = "season" if definition.experiment.seasons else "group"
        title = f"Each arm's mean reward by {kind} (lines: the middle 80% of runs)"
    else:
        # Runs that fit their own models have different groups.
        observed, cells = result.results[0].rates[None], result.status.cells
        groups, arms = [*dict.fromkeys(c.group for c in cells)], [*dict.fromkeys(c.arm for c in cells)]
        title = f"Each arm's mean reward by group{', in the first run' * (result.runs > 1)}"
    with _plot(title, width=min(max(8, 2 + 0.25 * len(groups) * len(arms)), 40)) as (figure, axes):
        seen = np.ma.masked_invalid(observed)
        low, high = np.nanquantile(np.where(seen.mask.all(axis=0), 0, observed), (0.1, 0.9), axis=0)
        width = 0.8 / len(arms)
        for arm in range(len(arms)):
            places = np.arange(len(groups)) - 0.4 + width * (arm + 0.5)
            axes.bar(places, seen.mean(axis=0).filled(0)[:, arm], 0.92 * width, color=_colour(arm))
            axes.vlines(places, low[:, arm], high[:, arm], color="black", linewidth=1)
        labels = list(map(_short, groups))
        crowded = len(labels) * max(map(len, labels)) > 8 * figure.get_figwidth()
        axes.set_xticks(range(len(groups)), labels, parse_math=False, rotation=90 if crowded else 0)
        axes.set(ylabel="Mean reward", xlim=(-0.7, len(groups) - 0.3))
        _legend(axes, axes.containers, arms, "Arm")
    return figure


def _over_time(results: Mapping[str, Result], figure_name: str, title: str, label: str) -> Figure:
    several = any(result.runs > 1 for result in results.values())
    with _plot(f"{title} ({_BAND})" if several else title) as (figure, axes):
        lines = []
        for number, result in enumerate(results.values()):
            visits, values = _on_one_grid([run.trace for run in result.results], figure_name)
            require(not np.isnan(values).any(), "regret needs a replay with label or impute")
            lines += axes.plot(visits, values.mean(axis=0), color=_colour(number))
            low, high = np.quantile(values, (0.1, 0.9), axis=0)
            axes.fill_between(visits, low, high, color=_colour(number), alpha=0.12, linewidth=0)
        axes.set(xlabel="Visitors", ylabel=label, xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(_NUMBERS)
        _legend(axes, lines, results)
    return figure


def _on_one_grid(traces: Sequence[np.ndarray], name: str) -> tuple[Floats, Floats]:
    """Visits, and each run's figure there. A run that has ended keeps its last."""
    traces = [trace for trace in traces if len(trace)]
    first, last = min(trace["visits"][0] for trace in traces), max(trace["visits"][-1] for trace in traces)
    visits = np.linspace(first, last, 200)
    return visits, np.array([np.interp(visits, trace["visits"], trace[name]) for trace in traces])


@contextmanager
def _plot(title: str, width: float = 8, height: float = 4.6) -> Iterator[tuple[Figure, Axes]]:
    with styled():
        figure = Plot(title, width, height)
        yield figure, figure.add_subplot()


def _legend(axes: Axes, marks: Sequence[Any], names: Collection[str], title: str = "") -> None:
    place: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1),
        "ncols": math.ceil(len(names) / 16),
    }
    legend = axes.legend(marks, ["-"] * len(names), title=title, frameon=False, **place)
    # Set afterwards, since matplotlib hides a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(_short(name))


def _short(name: str) -> str:
    """Both ends of a long name, since names often differ only at the last."""
    return name if len(name) <= 28 else f"{name[:14]}…{name[-13:]}"


def _colour(number: int) -> str:
    """The colours come round again in lighter shades."""
    return COLOURS[number % len(COLOURS)] + ("ff", "a8", "68", "38")[number // len(COLOURS) % 4]
