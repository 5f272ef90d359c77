"""The one renderer of the live page and the report: HTML that needs nothing but itself."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2

from stream_app.config.seasons import DAYS, Season
from stream_app.definition import OTHER
from stream_app.durations import MINUTE, in_words
from stream_app.reports import charts, wording
from stream_app.reports.dossier import Dossier
from stream_app.status import CellStatus

GROUPS_DRAWN = 24  # the largest; the rest have their figures only, which keeps any page small
STALE = 3 * MINUTE  # a running learner writes at least once a minute


class GroupView(NamedTuple):
    name: str
    rule: str
    share: float
    cells: list[CellStatus]
    areas: list[str]
    shapes: list[charts.Shapes]


def report(dossier: Dossier) -> str:
    return _render(listed=[], shown=[dossier], live=False, now=dossier.status.as_of)


def live(*, listed: Sequence[Dossier], shown: Sequence[Dossier], now: int, root: str) -> str:
    """A line for each of `listed`, then all about each of `shown`. `root` is the way back to the list."""
    return _render(listed=listed, shown=shown, live=True, now=now, root=root)


def security_policy(*, live: bool) -> str:
    """Only our own style and script are allowed, by their hashes. A report has no script at all."""
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_hash('css')}"
    )
    return f"{policy}; script-src {_hash('js')}; connect-src 'self'" if live else policy


def _render(*, live: bool, **values: object) -> str:
    return _template().render(live=live, policy=security_policy(live=live), **values)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters["count"] = "{:,.0f}".format
    environment.filters["percent"] = "{:.0%}".format
    environment.globals.update(
        say=wording, charts=charts, groups=_groups, asset=_asset, in_words=in_words, STALE=STALE
    )
    return environment.get_template("page.html")


@cache
def _asset(suffix: str) -> str:
    return (files(__package__) / "templates" / f"page.{suffix}").read_text("utf-8")


def _hash(suffix: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(suffix).encode()).digest()).decode()}'"


def _groups(dossier: Dossier) -> Iterator[GroupView]:
    definition, status, timeline, model = dossier
    groups, arms = definition.shape
    cells = [status.cells[number * arms : (number + 1) * arms] for number in range(groups)]
    visitors = [sum(cell.visitors for cell in row) for row in cells]
    drawn = sorted(range(groups), key=lambda number: -visitors[number])[:GROUPS_DRAWN]
    for number, (name, rule) in enumerate(_rules(dossier).items()):
        yield GroupView(
            name,
            rule,
            visitors[number] / max(status.visitors, 1),
            cells[number],
            charts.allocation_areas(timeline, number) if number in drawn and len(timeline.points) > 1 else [],
            list(charts.group_shapes(model, number)) if model and number in drawn else [],
        )


def _rules(dossier: Dossier) -> dict[str, str]:
    """Who is in each group."""
    experiment = dossier.definition.experiment
    if dossier.model:
        return dossier.model.rules()
    if seasons := experiment.seasons:
        return {name: _season(season, seasons.timezone) for name, season in seasons.groups.items()}
    if experiment.group_by:
        return {
            name: f"{experiment.group_by} is {'anything else' if name.casefold() == OTHER else name}"
            for name in experiment.groups
        }
    return dict.fromkeys(dossier.definition.groups, "everyone")


def _season(season: Season, timezone: str) -> str:
    days = "" if set(season.days) == set(DAYS) else f" on {', '.join(day.title() for day in season.days)}"
    hours = "" if season.hours == (0, 24) else " from {}:00 to {}:00".format(*season.hours)
    return f"first visit{days}{hours} ({timezone})" if days or hours else "first visit at any other time"
