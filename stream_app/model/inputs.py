"""How each feature becomes one input of the tree and some columns of a linear model.

An input is a float a row, NaN where missing. It is a quantity if `levels` is 0, and otherwise the number of
one of that many levels.
"""

import math
from collections import Counter
from functools import cached_property
from typing import ClassVar, Self

import msgspec
import numpy as np

from stream_app import limits
from stream_app.arrays import Floats, Ints
from stream_app.model import dtw
from stream_app.model.features import Categories, Kind, Series, folded

LEVELS = 256  # a category's commonest values are learnt, and the rest count as never seen
CONTEXT_LEVELS = 32  # of which this many get a column: a linear model's cost grows with the square


class _Input(msgspec.Struct, frozen=True, tag=str.lower, dict=True):
    name: str


class _Quantity(_Input, frozen=True):
    mean: float
    sd: float
    binary: bool = False  # only 0 and 1 were seen, which rules can then name

    levels: ClassVar[int] = 0
    width: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.sd < math.inf):
            raise ValueError(f"the scale of {self.name!r} is not valid")

    @classmethod
    def fitted(cls, name: str, values: Floats) -> Self:
        known = values[np.isfinite(values)]
        if not len(known):
            return cls(name, 0.0, 1.0)
        unit = np.abs(known).max() or 1.0  # keeps the squares of huge values finite
        mean, sd = (known / unit).mean() * unit, (known / unit).std() * unit
        return cls(name, float(mean), float(sd) or 1.0, binary=bool(np.isin(known, (0, 1)).all()))


class Number(_Quantity, frozen=True):
    kind: ClassVar[Kind] = "number"

    def read(self, column: Floats) -> Floats:
        return np.where(np.isfinite(column), column, np.nan)


class Mean(_Quantity, frozen=True):
    """A series, as its mean."""

    kind: ClassVar[Kind] = "series"

    def read(self, column: Series) -> Floats:
        return column.means()


class Category(_Input, frozen=True):
    values: tuple[str, ...]  # commonest first, each in its commonest spelling

    kind: ClassVar[Kind] = "category"

    @classmethod
    def fitted(cls, name: str, column: Categories) -> Self:
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for value, count in _commonest_first(Counter(filter(None, column))):
            if key := folded(value):
                counts[spellings.setdefault(key, value)] += count
        return cls(name, tuple(value for value, _ in _commonest_first(counts)[:LEVELS]))

    @property
    def levels(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return min(self.levels, CONTEXT_LEVELS)

    @cached_property
    def _numbers(self) -> dict[str, float]:
        return {folded(value): float(number) for number, value in enumerate(self.values)}

    def read(self, column: Categories) -> Floats:
        numbers = {value: self._numbers.get(folded(value), math.nan) for value in set(column)}
        return np.fromiter(map(numbers.__getitem__, column), np.float64, len(column))


class Clusters(_Input, frozen=True):
    """A series, as the label of its nearest centroid. The last label is for an empty series."""

    centroids: tuple[tuple[float, ...], ...]
    silhouettes: dict[int, float]  # by the number of clusters tried
    sizes: tuple[int, ...]  # training rows with each label

    kind: ClassVar[Kind] = "series"

    def __post_init__(self) -> None:
        whole = all(self.centroids) and len(self._centroids.values) == sum(map(len, self.centroids))
        if not whole or len(self.centroids) > limits.CLUSTERS or len(self.sizes) != self.levels:
            raise ValueError(f"the centroids of {self.name!r} are not valid")

    @property
    def levels(self) -> int:
        return len(self.centroids) + 1

    @property
    def width(self) -> int:
        return self.levels

    @cached_property
    def _centroids(self) -> Series:
        return Series.from_lists(self.centroids)

    def read(self, column: Series) -> Ints:
        return dtw.nearest(column, self._centroids)[0]


Input = Number | Mean | Category | Clusters


def _commonest_first(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))
