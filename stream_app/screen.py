"""Tables for the terminal."""

from typing import Literal

from rich.box import Box
from rich.table import Column, Table
from rich.text import Text


def table(*headings: str, box: Box | None = None) -> Table:
    """A heading that starts with > is aligned right."""
    columns = (Column(Text(each.removeprefix(">")), justify=side(each), overflow="fold") for each in headings)
    return Table(*columns, box=box, pad_edge=False, collapse_padding=bool(box), show_header=any(headings))


def side(heading: str) -> Literal["left", "right"]:
    return "right" if heading.startswith(">") else "left"
