"""LinUCB's share of the ledger: each open window's context, and the sums that its regressions need."""

import numpy as np

from stream_app.arrays import Floats, Rows
from stream_app.engine.enrolling import NEW
from stream_app.kernels import in_place, subroutine
from stream_app.tallies import BY_REWARD, PLAIN

# A context is mostly zeros, so it is kept as one of these for each feature. A missing one has the value 0.
TERM = np.dtype([("column", "u1"), ("value", "<f8")])


@in_place
def keep(context: Floats, choices: Rows, kept: Rows, moments: Floats) -> None:
    """Write the new visitors' contexts to the rows of `kept`, and add them to their arms' Σxxᵀ and Σx."""
    position = 0
    for number, choice in enumerate(choices):
        if choice["reason"] != NEW:
            continue
        terms, used = kept[position], 0
        for column, value in enumerate(context[number]):
            if value and used < len(terms):
                terms[used]["column"], terms[used]["value"] = column, value
                used += 1
        for term in terms[used:]:
            term["column"], term["value"] = 0, 0.0
        for term in terms[:used]:
            row = moments[choice["arm"], term["column"]]
            row[PLAIN] += term["value"]
            for other in terms[:used]:
                row[other["column"]] += term["value"] * other["value"]
        position += 1


@subroutine
def credit(terms: Rows, reward: float, moments: Floats) -> None:
    """Add to one arm's Σrx."""
    for term in terms:
        moments[term["column"], BY_REWARD] += reward * term["value"]
