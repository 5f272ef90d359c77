"""A tree's branches and groups, in words."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_app.model.inputs import Category, Clusters, Input, Mean
from stream_app.model.tree import Node, Split

_VALUES_LISTED = 8


class Turn(NamedTuple):
    split: Split
    left: bool


def paths(nodes: Sequence[Node]) -> list[tuple[Turn, ...]]:
    """The turns that lead to each node."""
    found: list[tuple[Turn, ...]] = [()] * len(nodes)
    for number, node in enumerate(nodes):
        if node.split:
            for child, left in zip(node.children, (True, False), strict=True):
                found[child] = (*found[number], Turn(node.split, left))
    return found


def rule(path: Sequence[Turn], inputs: Sequence[Input]) -> str:
    """Who takes this path, with one condition for each input that it asks about."""
    asked: dict[int, list[Turn]] = {}
    for turn in path:
        asked.setdefault(turn.split.input, []).append(turn)
    conditions = [f"{subject(inputs[number])} {condition(inputs[number], asked[number])}" for number in asked]
    if len(conditions) > 1:  # "a or b and c" reads two ways
        conditions = [f"({each})" if " or " in each else each for each in conditions]
    return " and ".join(conditions) or "everyone"


def subject(source: Input) -> str:
    return f"the mean of {source.name}" if isinstance(source, Mean) else source.name


def condition(source: Input, turns: Sequence[Turn]) -> str:
    """What successive turns on one input say about it, such as "is above 2 and at most 5"."""
    split, left = turns[-1]
    levels = split.left_levels if left else split.right_levels
    if isinstance(source, Category):
        words = _either([_quoted(value) for value in sorted(source.values[level] for level in levels)])
    elif isinstance(source, Clusters):
        words = " or ".join(_shapes(levels, empty=len(source.centroids)))
    elif source.binary:
        words = "0" if left else "1"
    else:
        bounds = {turn.left: turn.split.threshold for turn in turns}  # a later cut is always the tighter
        sides = (False, "above"), (True, "at most")
        words = " and ".join(f"{word} {bounds[side]:.10g}" for side, word in sides if side in bounds)
    takes_missing = all(turn.split.missing and turn.left == turn.split.larger_is_left for turn in turns)
    return f"is {words} (or missing)" if takes_missing else f"is {words}"


def _shapes(levels: Sequence[int], empty: int) -> Iterator[str]:
    if clusters := [str(level) for level in levels if level != empty]:
        yield f"in cluster {_either(clusters)}"
    if empty in levels:
        yield "empty"


def _quoted(value: str) -> str:
    """In quotes, if it could be mistaken for part of the sentence."""
    return value if re.fullmatch(r"[\w.+-]+", value) else repr(value)


def _either(names: Sequence[str]) -> str:
    if len(names) > _VALUES_LISTED + 1:
        names = [*names[:_VALUES_LISTED], f"{len(names) - _VALUES_LISTED} others"]
    return f"{', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else names[0]
