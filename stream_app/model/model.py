"""A fitted model: what it reads from a visitor, and the group that it puts them in."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_app import limits
from stream_app.arrays import Ints, Rows
from stream_app.errors import UserError
from stream_app.model import file, rules
from stream_app.model.context import Design
from stream_app.model.features import Categories, Column, Feature
from stream_app.model.inputs import Category, Clusters, Input
from stream_app.model.tree import Tree


class Encoding(NamedTuple):
    groups: Ints  # for each visitor, an index into `Model.groups`
    labels: NDArray[np.uint8]  # a row per visitor and a column for each of `Model.series`
    fallbacks: int  # visitors that took a fixed branch, for a missing value or an unseen category
    context: Rows | None  # if asked for: see context.py


@dataclass(frozen=True, slots=True)
class Coded:
    """A column of categories in which each distinct value is held, and so looked up, only once."""

    distinct: Categories
    codes: NDArray[np.integer]

    def __len__(self) -> int:
        return len(self.codes)


Columns = Mapping[str, Column | Coded]


class Model:
    """Made by `stream_app.fit` or `Model.load`."""

    def __init__(self, contents: file.Contents) -> None:
        self._contents = contents
        self.settings = contents.settings
        self.inputs = contents.inputs
        self.left_out = contents.left_out
        self.tree = Tree(contents.nodes, [source.levels for source in self.inputs])
        self.features = tuple(Feature(source.name, source.kind) for source in self.inputs)
        self.series = tuple(source.name for source in self.inputs if source.kind == "series")
        self.design = Design(self.inputs)

        leaves = [contents.nodes[leaf] for leaf in self.tree.leaves]
        self.rows = contents.nodes[0].rows  # this and the next three describe the training data
        self.sizes = tuple(leaf.rows for leaf in leaves)
        self.shares = tuple(leaf.rows / self.rows for leaf in leaves)
        self.means = tuple(leaf.mean for leaf in leaves)
        self.groups = tuple(f"g{number}" for number in range(1, len(leaves) + 1))

    def rules(self) -> dict[str, str]:
        """Who is in each group, in words."""
        paths = rules.paths(self.tree.nodes)
        leaves = zip(self.groups, self.tree.leaves, strict=True)
        return {group: rules.rule(paths[leaf], self.inputs) for group, leaf in leaves}

    def title(self) -> str:
        conditions = " and ".join(f"{name} is {value}" for name, value in self.settings.where.items())
        where = f" where {conditions}" if conditions else ""
        return f"Groups by {self.settings.reward}, fitted on {self.rows:,} rows{where}"

    def encode(self, columns: Columns, rows: int, *, with_context: bool = False) -> Encoding:
        """Label each series and find each visitor's group. An absent column is missing for everyone.

        A visitor's result never depends on the others in the batch. The mean encoder has the labels 0 for a
        series with points and 1 for an empty one.
        """
        values = np.empty((len(self.inputs), rows))
        labels = np.empty((rows, len(self.series)), np.uint8)
        labelled = 0
        for number, source in enumerate(self.inputs):
            if source.kind == "series":
                values[number] = read = _read(source, columns, rows)
                labels[:, labelled] = read if isinstance(source, Clusters) else np.isnan(read)
                labelled += 1
            elif with_context or number in self.tree.inputs:
                values[number] = _read(source, columns, rows)
        groups, fallbacks = self.tree.descend(values)
        return Encoding(groups, labels, fallbacks, self.design.rows(values) if with_context else None)

    def to_bytes(self) -> bytes:
        return file.pack(self._contents)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The model") -> Self:
        contents = file.unpack(data, name)
        try:
            return cls(contents)
        except ValueError as error:
            raise file.damaged(name, error) from None

    def save(self, path: str | PathLike[str]) -> None:
        try:
            Path(path).write_bytes(self.to_bytes())
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as stream:
                data = stream.read(limits.MODEL_BYTES + 1)
        except OSError as error:
            raise UserError(
                f"Cannot read the model {path}: {error.strerror}. "
                "Check the path, or make it with `stream-app fit`."
            ) from None
        return cls.from_bytes(data, str(path))

    def __repr__(self) -> str:
        lines = (
            f"  {group:<4}{share:>6}  mean {mean:<9}{rule}" for group, share, mean, rule in self._summary()
        )
        return "\n".join([self.title(), *lines])

    def _repr_html_(self) -> str:
        rows = [("group", "share", "mean reward", "rule"), *self._summary()]
        cells = ("".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in row) for row in rows)
        body = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<table><caption>{escape(self.title())}</caption>{body}</table>"

    def _summary(self) -> list[tuple[str, str, str, str]]:
        groups = zip(self.rules().items(), self.shares, self.means, strict=True)
        return [(group, f"{share:.1%}", f"{mean:.4g}", rule) for (group, rule), share, mean in groups]


def _read(source: Input, columns: Columns, rows: int) -> NDArray[Any]:
    column: Any = columns.get(source.name)
    if column is None:
        return np.full(rows, len(source.centroids) if isinstance(source, Clusters) else np.nan)
    if len(column) != rows:
        raise UserError(f"The column {source.name!r} has {len(column)} rows, not {rows}.")
    if isinstance(column, Coded) and isinstance(source, Category):
        return source.read(column.distinct).take(column.codes)
    return source.read(column)
