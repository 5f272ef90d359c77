"""A simulation in words: how long the test will take, what it will say, and what it will cost."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from stream_app.offline.simulation.truth import POWER
from stream_app.offline.summary import VERDICT_HEADINGS, Cells, Summary, amount, verdict_shares
from stream_app.policies import policy_class

if TYPE_CHECKING:
    from stream_app.offline.simulation.result import Simulation


def forecast(simulation: "Simulation") -> Summary:
    experiment = simulation.scenario.experiment
    policy = f"{experiment.policy} ({experiment.mode})" if experiment.mode else experiment.policy
    runs = f"{simulation.runs:,} runs" if simulation.runs > 1 else "1 run"
    tables = [] if experiment.stopping.rule == "none" else [_length(simulation), _verdicts(simulation)]
    return Summary(
        f"{experiment.name}: {runs} of {policy}, up to {simulation.visits:,} visitors each",
        list(_facts(simulation)),
        [*tables, *_shares(simulation)],
        [*simulation.scenario.notes, *_notes(simulation)],
    )


def _facts(simulation: "Simulation") -> Iterator[tuple[str, str]]:
    experiment = simulation.scenario.experiment
    unit = "conversions" if experiment.reward.kind == "binary" else "in reward"
    yield "Visitors", f"{simulation.mean_visits:,.0f} on average"
    yield "Regret", f"{amount(simulation.mean_regret)} {unit} lost, against giving each group its best arm"
    if experiment.stopping.rule != "none":
        yield "Finished", f"{simulation.finished_share:.1%} of runs gave every variant a verdict"
        yield (
            "Wrong verdict",
            f"{simulation.wrong_share:.1%} of runs, at a risk of {100 * experiment.stopping.risk:g}%",
        )
    if any(alert.kind == "best_in_group" for run in simulation.results for alert in run.alerts):
        yield "Wrong best in group", f"{simulation.wrong_group_share:.1%} of runs"
    if (time := simulation.characteristic_time) is not None:
        yield (
            "Characteristic time",
            f"{amount(time)} visitors" if time < math.inf else "infinite: a variant ties",
        )


def _length(simulation: "Simulation") -> Cells:
    visits, days = simulation.visits_to_finish, simulation.days_to_finish
    labels = "Half of runs finish within", "9 in 10 finish within", "A fixed-size even test needs"
    beyond = "not reached", "not reached", "no size"
    table = [["How long will it take?", ">Visitors", ">Days"]]
    for number, label in enumerate(labels):
        if visits[number] == math.inf:
            table.append([label, beyond[number], ""])
        else:
            table.append([label, f"{visits[number]:,.0f}", f"{days[number]:,.1f}" if days else ""])
    return table if days else [row[:2] for row in table]


def _verdicts(simulation: "Simulation") -> Cells:
    scenario, runs = simulation.scenario, simulation.results
    table = [["Variant", ">True lift", *VERDICT_HEADINGS]]
    overall = scenario.weights @ runs[0].means
    varies = bool(scenario.world.arm_spread or scenario.world.cell_spread)
    for number, arm in enumerate(scenario.definition.arms[1:], 1):
        lift = f"{(overall[number] - overall[0]) / abs(overall[0]):+z.1%}" if overall[0] else ""
        shares = verdict_shares([run.verdicts.get(arm) for run in runs])
        table.append([arm, "varies" if varies else lift, *shares])
    return table


def _shares(simulation: "Simulation") -> Iterator[Cells]:
    if (weights := simulation.optimal_weights) is not None:
        definition = simulation.scenario.definition
        groups = definition.groups if weights.ndim == 2 else ("all",)
        rows = zip(definition.arms, np.reshape(weights, (len(weights), -1)), strict=True)
        yield [
            ["Optimal shares", *(f">{group}" for group in groups)],
            *([arm, *(f"{share:.1%}" for share in shares)] for arm, shares in rows),
        ]


def _notes(simulation: "Simulation") -> Iterator[str]:
    stopping, length = simulation.scenario.experiment.stopping, simulation.visits_to_finish
    if stopping.rule == "none":
        return
    if length.fixed_size == math.inf:
        yield "A variant ties with the control, and a tie ends only with a margin under [stopping]."
        return
    yield f"The fixed-size test knows the true lifts, has {POWER:.0%} power, and looks only once."
    if length.percentile_90 == math.inf:
        limits = "--visits or the deadline" if stopping.deadline else "--visits"
        yield f"To see when the slower runs finish, raise {limits}."
    if length.median > length.fixed_size and policy_class(simulation.scenario.experiment).bandit:
        yield 'A bandit puts reward before verdicts. To finish sooner, try policy = "split".'
    if simulation.days_to_finish is None:
        yield "For days, add visits_per_day to [world]."
