"""An experiment's status on the screen."""

from datetime import UTC, datetime
from itertools import groupby

from msgspec import structs
from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from stream_app.status import ArmStatus, Status

BAR = 20
VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "not_better": "bold yellow"}


def render(status: Status) -> RenderableType:
    moment = datetime.fromtimestamp(status.as_of / 1000, UTC)
    rewards = ", ".join(
        f"{count:,} {result}" for result, count in structs.asdict(status.rewards).items() if count
    )
    lines = [
        Text.assemble(
            (status.experiment, "bold"), f" is {status.state}, as of {moment:%Y-%m-%d %H:%M:%S} UTC"
        ),
        Text(f"{status.visitors:,} visitors, {status.closed:,} closed. Rewards: {rewards or 'none yet'}."),
    ]
    if status.closed:
        lines.append(Text(f"Reward gained over an even split: about {status.gained:+,.0f}."))
    notes = {
        "windows are void, because Kafka deleted rewards before they were read": status.void,
        "visitors' rewards were capped": status.capped,
        "visits had a missing or unknown feature": status.fallbacks,
    }
    lines += [Text(f"{count:,} {note}.", "yellow") for note, count in notes.items() if count]
    return Group(*lines, _arms(status), _cells(status))


def _arms(status: Status) -> Table:
    table = _table("arm", ">mean reward", ">lift", ">interval", ">risk now", "verdict")
    table.add_row(Text(status.control), _figure(status.control_rate), "", "", "", Text("control", "dim"))
    for arm in status.arms:
        lift = "" if arm.lift is None else f"{arm.lift:+.1%}"
        interval = "{:+.1%} to {:+.1%}".format(*arm.interval) if arm.interval else ""
        table.add_row(Text(arm.arm), _figure(arm.rate), lift, interval, _risk(arm.risk_now), _verdict(arm))
    return table


def _cells(status: Status) -> Table:
    table = _table("group", "arm", ">visitors", ">closed", ">reward", "share of new visitors")
    for group, cells in groupby(status.cells, lambda cell: cell.group):
        for number, cell in enumerate(cells):
            share = Text.assemble(
                (f"{'█' * round(cell.probability * BAR):<{BAR}}", "cyan"), f"{cell.probability:5.0%}"
            )
            counts = (f"{count:,.0f}" for count in (cell.visitors, cell.closed, cell.reward_sum))
            table.add_row(Text("" if number else group), Text(cell.arm), *counts, share)
    return table


def _table(*headers: str) -> Table:
    """A header that starts with > is aligned right."""
    columns = (
        Column(h.lstrip(">"), justify="right" if h[0] == ">" else "left", overflow="fold") for h in headers
    )
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def _verdict(arm: ArmStatus) -> Text:
    if arm.verdict:
        return Text(arm.verdict.replace("_", " "), VERDICT_STYLES[arm.verdict])
    return Text("dropped" if arm.dropped else "none yet", "dim")


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def _risk(risk: float | None) -> str:
    return "" if risk is None else "<0.1%" if risk < 0.001 else f"{risk:.1%}"
