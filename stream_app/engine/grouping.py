"""Puts visitors in groups: by a model, by one feature's value, or all in one."""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from stream_app.arrays import Ints
from stream_app.definition import EVERYONE
from stream_app.engine.enrolling import NO_GROUP
from stream_app.experiment import Experiment
from stream_app.model import Model
from stream_app.model.features import Categories, Column, Feature, category

OTHER = "other"  # a group of this name takes every value that no group names


class Profiles(NamedTuple):
    """All that the assigner needs to know of some visitors' features."""

    groups: Ints
    fallbacks: int = 0


class Grouping:
    def __init__(self, experiment: Experiment, model: Model | None = None) -> None:
        self.model = model
        self.features: tuple[Feature, ...] = ()
        self.groups = experiment.groups or (EVERYONE,)
        if model:
            self.features, self.groups = model.features, model.groups
        elif experiment.group_by:
            self.features = (Feature(experiment.group_by, "category"),)
        self._numbers = {_spelling(category(group)): number for number, group in enumerate(self.groups)}

    def profiles(self, columns: Mapping[str, Column], timestamps: Ints) -> Profiles:
        rows = len(timestamps)
        if self.model:
            encoding = self.model.encode(columns, rows)
            return Profiles(encoding.groups, encoding.fallbacks)
        if not self.features:
            return Profiles(np.zeros(rows, np.int64))
        values = cast(Categories, columns[self.features[0].name])
        groups = np.array([self._numbers.get(_spelling(value), NO_GROUP) for value in values], np.int64)
        unknown = groups == NO_GROUP
        groups[unknown] = self._numbers.get(OTHER, NO_GROUP)
        return Profiles(groups, int(np.count_nonzero(unknown)))


def _spelling(value: str | None) -> str:
    return (value or "").strip().casefold()
