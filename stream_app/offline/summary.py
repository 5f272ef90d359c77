"""A result in words and small tables, which shows alike on a terminal and in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from rich.console import Console, Group, RenderableType
from rich.text import Text

from stream_app import screen

Cells = Sequence[Sequence[str]]  # the first row has the headings, as `screen.table` takes them

VERDICT_HEADINGS = ">Better", ">Worse", ">Not better", ">No verdict"


@dataclass(frozen=True, repr=False)
class Summary:
    title: str
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[Cells] = ()
    notes: Sequence[str] = ()

    def __rich__(self) -> RenderableType:
        parts: list[RenderableType] = [Text(self.title, "bold")]
        for headings, *rows in self._tables():
            table = screen.table(*headings)
            for row in rows:
                table.add_row(*map(Text, row))
            parts += ["", table]
        return Group(*parts, *([""] if self.notes else []), *map(Text, self.notes))

    def __repr__(self) -> str:
        console = Console(width=110, color_system=None, force_jupyter=False)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(line.rstrip() for line in captured.get().splitlines())

    def _repr_html_(self) -> str:
        parts = [f"<p><strong>{escape(self.title)}</strong></p>"]
        for headings, *rows in self._tables():
            sides = list(map(screen.side, headings))
            head = (
                _html_row("th", [each.removeprefix(">") for each in headings], sides) if any(headings) else ""
            )
            parts.append(f"<table>{head}{''.join(_html_row('td', row, sides) for row in rows)}</table>")
        return "".join([*parts, *(f"<p>{escape(note)}</p>" for note in self.notes)])

    def _tables(self) -> Sequence[Cells]:
        return [[("", ""), *self.facts], *self.tables] if self.facts else self.tables


class Summarised:
    """Shows as its summary in a notebook."""

    __slots__ = ()

    def summary(self) -> Summary:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def amount(value: float) -> str:
    """Four significant digits, or a whole number where it has more."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def verdict_shares(verdicts: Sequence[str | None]) -> list[str]:
    """One variant's verdicts over the runs, as cells under `VERDICT_HEADINGS`."""
    counts = [verdicts.count(kind) for kind in ("better", "worse", "not_better")]
    return [f"{count / len(verdicts):.1%}" for count in (*counts, len(verdicts) - sum(counts))]


def _html_row(tag: str, cells: Sequence[str], sides: Sequence[str]) -> str:
    pairs = zip(cells, sides, strict=True)
    row = "".join(f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>' for cell, side in pairs)
    return f"<tr>{row}</tr>"
