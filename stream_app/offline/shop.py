"""A made-up shop, whose kinds of visitor have differently shaped histories and prefer different checkouts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_app.arrays import Ints

ARMS = ("classic", "one-page", "express")


class Kind(NamedTuple):
    name: str
    share: float
    minutes: tuple[float, float]  # spent in the first and in the latest of a visitor's recent sessions
    pages: tuple[float, float]
    conversion: tuple[float, float, float]  # for each arm


# Browsers and drifters spend equally long on average: only the shape of their histories tells them apart.
KINDS = (
    Kind("regulars, with short and steady sessions", 0.35, (3, 3), (4, 4), (0.20, 0.18, 0.48)),
    Kind("browsers, whose sessions keep growing", 0.35, (2, 16), (3, 20), (0.10, 0.38, 0.08)),
    Kind("drifters, whose sessions keep shrinking", 0.30, (16, 2), (20, 3), (0.04, 0.02, 0.02)),
)


class Shop:
    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)

    def visitors(self, count: int) -> tuple[Ints, list[dict[str, list[float]]]]:
        """Each visitor's kind, which a real shop would not know, and their features."""
        kinds = self.random.choice(len(KINDS), count, p=[kind.share for kind in KINDS])
        features = []
        for kind, sessions in zip(kinds, self.random.integers(3, 15, count), strict=True):
            trends = {"minutes": KINDS[kind].minutes, "pages": KINDS[kind].pages}
            noise = self.random.lognormal(0, 0.15, sessions)
            features.append(
                {
                    name: (np.linspace(*ends, sessions) * noise).round(1).tolist()
                    for name, ends in trends.items()
                }
            )
        return kinds, features

    def converts(self, kind: int, arm: str) -> bool:
        return bool(self.random.random() < KINDS[kind].conversion[ARMS.index(arm)])

    def history(self, count: int) -> tuple[Ints, pa.Table]:
        """Past visitors, who all saw the control."""
        kinds, features = self.visitors(count)
        rows = [
            {**row, "ordered": int(self.converts(kind, ARMS[0]))}
            for kind, row in zip(kinds, features, strict=True)
        ]
        return kinds, pa.Table.from_pylist(rows)
