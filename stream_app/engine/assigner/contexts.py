"""A contextual policy's share of the ledger: each open window's context, and its regressions' sums."""

from stream_app.arrays import Floats, Rows
from stream_app.engine.assigner.enrolling import NEW
from stream_app.kernels import in_place, subroutine
from stream_app.tallies import BY_REWARD, PLAIN


@in_place
def keep(context: Rows, choices: Rows, kept: Rows, moments: Floats) -> None:
    """Write the new visitors' contexts to the rows of `kept`, and add them to their arms' Σxxᵀ and Σx."""
    position = 0
    for number, choice in enumerate(choices):
        if choice["reason"] != NEW:
            continue
        terms, sums = context[number], moments[choice["arm"]]
        for place, term in enumerate(terms):
            kept[position, place] = term
            sums[term["column"], PLAIN] += term["value"]
            for other in terms:
                sums[term["column"], other["column"]] += term["value"] * other["value"]
        position += 1


@subroutine
def credit(terms: Rows, reward: float, moments: Floats) -> None:
    """Add to one arm's Σrx."""
    for term in terms:
        moments[term["column"], BY_REWARD] += reward * term["value"]
