"""An experiment's status on the screen."""

from itertools import groupby

from rich.box import SIMPLE_HEAD
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from stream_app import screen
from stream_app.reports import wording as say
from stream_app.status import ArmStatus, Status

BAR = 20
VERDICT_STYLES = {"better": "bold green", "worse": "bold red"}


def render(status: Status) -> RenderableType:
    lines = [
        Text.assemble((status.experiment, "bold"), f" is {status.state}, as of {say.moment(status.as_of)}"),
        Text(),
        Text(say.headline(status), "bold"),
        *(Text(caveat, "yellow") for caveat in say.caveats(status)),
        Text(),
    ]
    return Group(*lines, _facts(status), _arms(status), _cells(status))


def _facts(status: Status) -> Table:
    facts = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    facts.add_row("Visitors", f"{status.visitors:,}, of whose windows {status.closed:,} have closed")
    facts.add_row("Rewards", say.rewards(status))
    if status.closed:
        facts.add_row("Gained", f"about {status.gained:+z,.0f} in reward, over an even split")
    if any(arm.verdict_in is not None for arm in status.arms) and (wait := say.time_to_verdict(status)):
        facts.add_row("Time to a verdict", wait)
    problems = [Text.assemble((say.spaced(a.kind), "bold red"), f": {a.message}") for a in status.health]
    facts.add_row("Health", Text("\n").join(problems) or Text("no alerts", "green"))
    return facts


def _arms(status: Status) -> Table:
    table = screen.table("arm", ">mean reward", ">lift", ">interval", ">risk now", "verdict", box=SIMPLE_HEAD)
    table.add_row(Text(status.control), say.mean(status.control_rate), "", "", "", Text("control", "dim"))
    for arm in status.arms:
        figures = say.mean(arm.rate), say.lift(arm.lift), say.interval(arm.interval), say.risk(arm.risk_now)
        table.add_row(Text(arm.arm), *figures, Text(say.standing(arm), _style(arm)))
    return table


def _cells(status: Status) -> Table:
    table = screen.table(
        "group", "arm", ">visitors", ">closed", ">reward", "share of new visitors", box=SIMPLE_HEAD
    )
    for group, cells in groupby(status.cells, lambda cell: cell.group):
        for number, cell in enumerate(cells):
            share = Text.assemble(
                (f"{'█' * round(cell.probability * BAR):<{BAR}}", "cyan"), f"{cell.probability:5.0%}"
            )
            counts = (f"{count:,.0f}" for count in (cell.visitors, cell.closed, cell.reward_sum))
            table.add_row(Text("" if number else group), Text(cell.arm), *counts, share)
    return table


def _style(arm: ArmStatus) -> str:
    if arm.closed_by:
        return "bold red"
    return VERDICT_STYLES.get(arm.verdict, "bold yellow") if arm.verdict and not arm.dropped else "dim"
