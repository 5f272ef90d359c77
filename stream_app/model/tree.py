"""A fitted tree, and the way down it."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_app.arrays import Floats, Ints
from stream_app.kernels import kernel


class Split(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A quantity goes left if it is at most `threshold`; a level goes to the side that lists it.

    A missing value, or a level that neither side lists, takes the side that had more rows.
    """

    input: int
    threshold: float | None = None
    left_levels: tuple[int, ...] = ()
    right_levels: tuple[int, ...] = ()
    larger_is_left: bool
    missing: int  # training rows that had no value here
    p_value: float  # of the input's independence from the reward, adjusted for the inputs tested


class Node(msgspec.Struct, frozen=True, omit_defaults=True):
    rows: int
    mean: float  # of the reward
    split: Split | None = None
    children: tuple[int, ...] = ()  # left and right, if it is split


class Tree:
    """Nodes in depth-first order, left first. Its leaves, in that order, are the groups."""

    def __init__(self, nodes: Sequence[Node], levels: Sequence[int]) -> None:
        _check(nodes, levels)
        self.nodes = tuple(nodes)
        self.leaves = tuple(number for number, node in enumerate(nodes) if node.split is None)
        self.inputs = frozenset(node.split.input for node in nodes if node.split)

        # What `_descend` reads. A node's row of `_branches` holds the next node for each level, or for
        # at most and above the threshold; 0, which is no node's child, means the fixed branch.
        self._thresholds = np.full(len(nodes), np.nan)
        self._links = np.full((len(nodes), 2), -1)  # (input, fixed branch), or for a leaf (−1, group)
        self._links[self.leaves, 1] = range(len(self.leaves))
        self._branches = np.zeros((len(nodes), max([2, *levels])), np.int64)
        for number, node in enumerate(nodes):
            if split := node.split:
                left, right = node.children
                self._links[number] = split.input, left if split.larger_is_left else right
                if split.threshold is None:
                    self._branches[number, split.left_levels] = left
                    self._branches[number, split.right_levels] = right
                else:
                    self._thresholds[number] = split.threshold
                    self._branches[number, :2] = left, right

    def descend(self, inputs: Floats) -> tuple[Ints, int]:
        """The group of each column of `inputs`, and how many took a fixed branch on the way."""
        groups = np.empty(inputs.shape[1], np.int64)
        return groups, _descend(inputs, self._links, self._thresholds, self._branches, groups)


@kernel
def _descend(inputs: Floats, links: Ints, thresholds: Floats, branches: Ints, groups: Ints) -> int:
    fallbacks = 0
    for row in range(len(groups)):
        node, fell_back = 0, False
        while links[node, 0] >= 0:
            value, threshold, child = inputs[links[node, 0], row], thresholds[node], 0
            if not math.isnan(value):
                child = branches[
                    node, np.int64(value) if math.isnan(threshold) else np.int64(value > threshold)
                ]
            fell_back |= child == 0
            node = child if child else links[node, 1]
        groups[row] = links[node, 1]
        fallbacks += fell_back
    return fallbacks


def _check(nodes: Sequence[Node], levels: Sequence[int]) -> None:
    """The kernel trusts every index, and a tree can come from a file."""
    children = sorted(child for node in nodes for child in node.children)
    if not nodes or children != list(range(1, len(nodes))):
        raise ValueError("its nodes do not form a tree")
    for number, node in enumerate(nodes):
        later = sum(child > number for child in node.children)
        valid = (
            later == len(node.children) == 2 and _fits(node.split, levels)
            if node.split
            else not node.children
        )
        if not valid or node.rows < 1:
            raise ValueError(f"node {number} of its tree is not valid")


def _fits(split: Split, levels: Sequence[int]) -> bool:
    if not 0 <= split.input < len(levels):
        return False
    if split.threshold is not None:
        return levels[split.input] == 0 and math.isfinite(split.threshold)
    sides = split.left_levels, split.right_levels
    return all(side and min(side) >= 0 and max(side) < levels[split.input] for side in sides)
