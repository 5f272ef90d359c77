"""A visitor's row x of a linear model's design matrix.

Cluster labels and categories are one-hot, and numbers and series' means are standardised. So a row is mostly
zeros, and is held as one term for each input.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.errors import require
from stream_app.kernels import in_place
from stream_app.model.inputs import Input, Mean, Number

TERM = np.dtype([("column", "u1"), ("value", "<f8")])  # a missing input has the value 0
DEVIATIONS = 10.0  # standardised numbers are clipped here, so one wild value cannot swamp the rest

_PLACE = np.dtype([("first", "<i8"), ("width", "<i8"), ("mean", "<f8"), ("sd", "<f8")])  # one-hot if sd is 0


class Design:
    def __init__(self, inputs: Sequence[Input]) -> None:
        *firsts, end = accumulate((source.width for source in inputs), initial=0)
        scales = [(each.mean, each.sd) if isinstance(each, Number | Mean) else (0, 0) for each in inputs]
        places = zip(firsts, inputs, scales, strict=True)
        self._places = np.array([(first, source.width, *scale) for first, source, scale in places], _PLACE)
        # One-hot columns add up to a constant; without any, the regression needs one of its own.
        constant = not any(source.levels for source in inputs)
        self.width, self.terms = end + constant, len(inputs) + constant

    def rows(self, inputs: Floats) -> Rows:
        """TERM[visitor, term] for the values `inputs[input, visitor]`."""
        require(self.width <= 256, "A context has at most 256 columns. Fit with fewer features or clusters.")
        context = np.zeros((inputs.shape[1], self.terms), TERM)
        _fill(inputs, self._places, context)
        if self.terms > len(inputs):
            context[:, -1] = self.width - 1, 1.0
        return context


@in_place
def _fill(inputs: Floats, places: Rows, context: Rows) -> None:
    for number, place in enumerate(places):
        first, width, mean, sd = place["first"], place["width"], place["mean"], place["sd"]
        for visitor, value in enumerate(inputs[number]):
            term = context[visitor, number]
            if sd and not math.isnan(value):
                term["column"], term["value"] = first, min(max((value - mean) / sd, -DEVIATIONS), DEVIATIONS)
            elif value < width:
                term["column"], term["value"] = first + int(value), 1.0
