"""Puts visitors in groups: by a model, by one feature's value, by the season, or all in one."""

import math
from typing import NamedTuple, cast

import numpy as np

from stream_app import limits
from stream_app.arrays import Ints, Rows
from stream_app.config.experiment import Experiment
from stream_app.definition import EVERYONE, OTHER
from stream_app.engine.assigner.enrolling import NO_GROUP
from stream_app.errors import require
from stream_app.model import Model
from stream_app.model.features import Categories, Feature, category, folded
from stream_app.model.model import Coded, Columns
from stream_app.policies import policy_class


class Profiles(NamedTuple):
    """All that the assigner needs to know of some visitors' features."""

    groups: Ints
    fallbacks: int = 0
    context: Rows | None = None  # TERM[visitor, term]; None stands for the one-hot of the group

    def take(self, rows: slice | Ints) -> "Profiles":
        """Some of the visitors. `fallbacks` is not known by row, so it is left out."""
        if (context := self.context) is not None:  # indexing is slow to copy records, and `take` is not
            context = context[rows] if isinstance(rows, slice) else context.take(rows, axis=0)
        return Profiles(self.groups[rows], 0, context)


class Grouping:
    def __init__(self, experiment: Experiment, model: Model | None = None) -> None:
        self.model = model
        self.features: tuple[Feature, ...] = ()
        self.groups = experiment.named_groups or (EVERYONE,)
        self._seasons = experiment.seasons
        # How many columns a contextual policy's context has, and how many can be non-zero at once.
        self.context_width = self.context_terms = 0
        if model and policy_class(experiment).contextual:
            self.context_width, self.context_terms = model.design.width, model.design.terms
            widest = math.isqrt(limits.LINEAR_TERMS // len(experiment.arms))
            require(
                self.context_width <= widest,
                f"the model gives {experiment.policy} {self.context_width} columns, and the limit "
                f"with {len(experiment.arms)} arms is {widest}; fit with fewer --features or --clusters",
            )
        if model:
            self.features, self.groups = model.features, model.groups
        elif experiment.group_by:
            self.features = (Feature(experiment.group_by, "category"),)
        self._numbers = {folded(category(group)): number for number, group in enumerate(self.groups)}

    def profiles(self, columns: Columns, timestamps: Ints) -> Profiles:
        rows = len(timestamps)
        if self.model:
            encoding = self.model.encode(columns, rows, with_context=self.context_width > 0)
            return Profiles(encoding.groups, encoding.fallbacks, encoding.context)
        if self._seasons:
            return Profiles(self._seasons.at(timestamps))
        if not self.features:
            return Profiles(np.zeros(rows, np.int64))
        column = cast("Categories | Coded", columns[self.features[0].name])
        groups = (
            self._named(column.distinct).take(column.codes)
            if isinstance(column, Coded)
            else self._named(column)
        )
        if unknown := int(np.count_nonzero(groups == NO_GROUP)):
            groups[groups == NO_GROUP] = self._numbers.get(OTHER, NO_GROUP)
        return Profiles(groups, unknown)

    def _named(self, values: Categories) -> Ints:
        numbers = {value: self._numbers.get(folded(value), NO_GROUP) for value in set(values)}
        return np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))
