"""A result in words and small tables, which shows alike on a terminal and in a notebook."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

Cells = Sequence[Sequence[str]]  # the first row has the headings; one that starts with > is aligned right

VERDICT_HEADINGS = ">Better", ">Worse", ">Not better", ">No verdict"


@dataclass(frozen=True, repr=False)
class Summary:
    title: str
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[Cells] = ()
    notes: Sequence[str] = ()

    def __rich__(self) -> RenderableType:
        parts: list[RenderableType] = [Text(self.title, "bold")]
        for columns, rows in self._blocks():
            table = Table(box=None, pad_edge=False, show_header=any(heading for heading, _ in columns))
            for heading, right in columns:
                table.add_column(Text(heading), justify="right" if right else "left", overflow="fold")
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
        for columns, rows in self._blocks():
            headings, sides = [h for h, _ in columns], ["right" if right else "left" for _, right in columns]
            head = _html_row("th", headings, sides) if any(headings) else ""
            parts.append(f"<table>{head}{''.join(_html_row('td', row, sides) for row in rows)}</table>")
        return "".join([*parts, *(f"<p>{escape(note)}</p>" for note in self.notes)])

    def _blocks(self) -> Iterator[tuple[list[tuple[str, bool]], Cells]]:
        """Each table's columns, as a heading and whether it is aligned right, and its rows."""
        if self.facts:
            yield [("", False), ("", False)], self.facts
        for headings, *rows in self.tables:
            yield [(heading.removeprefix(">"), heading.startswith(">")) for heading in headings], rows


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
