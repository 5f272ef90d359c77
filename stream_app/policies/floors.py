"""The least traffic that each arm keeps, so that a policy cannot starve the verdicts."""

import math

import numpy as np

from stream_app.arrays import Bools, Floats, Rows
from stream_app.kernels import in_place, kernel, subroutine
from stream_app.policies.pooling import overall
from stream_app.stopping.history import scale_of

# How the search for a first `better` stands, and the reserves at each stage. Every verdict waits on the
# control, so it is hurried while one is in sight. Once there is a winner, earning matters more.
SEARCHING, IN_SIGHT, FOUND = range(3)
CONTROL_RESERVES = (2.0, 6.0, 1.0)
VARIANT_RESERVES = (1.5, 1.5, 1.0)
LEAST_DIVISOR = 10.0  # times the open arms: no reserve starts above 60% of an even share
MOST_COST = 0.04  # of the reward's scale: what one arm's reserve may be estimated to lose per visitor


@kernel
def add_floors(
    shares: Floats, live: Rows, binary: bool, floor: float, open_arms: Bools, reserved: Bools, stage: int
) -> None:
    """Turn `shares` into probabilities, with `floor` of each group spread evenly over the open arms.

    A bandit gives a losing arm too few visitors for any verdict. So an arm that one waits for keeps at
    least reserve/√I, where I = n × scale²/variance is the information so far: for a rare conversion, the
    number of them. That adds regret only as √n, and an arm that is far behind needs, and gets, less.
    """
    n, mean, variance = overall(live)
    scale = scale_of(mean, variance, 1.0, binary)
    information = n * scale * scale / variance if variance else 0.0
    choices = sum(open_arms)
    divisor = max(math.sqrt(information), LEAST_DIVISOR * choices)
    floors = np.empty(len(open_arms))
    for arm in range(len(floors)):
        reserve = VARIANT_RESERVES[stage] if arm else CONTROL_RESERVES[stage]
        share = reserve / divisor if reserved[arm] else 0.0
        loss = _loss(shares, live, arm)
        if loss * share > MOST_COST * scale * n:
            share = MOST_COST * scale * n / loss
        floors[arm] = max(floor / choices, share) if open_arms[arm] else 0.0
    raise_to(floors, shares)


@in_place
def raise_to(floors: Floats, shares: Floats) -> None:
    """Give each arm its floor, and the rest of each row by its shares."""
    free = max(1 - sum(floors), 0.0)
    for row in range(len(shares)):
        for arm, floor in enumerate(floors):
            shares[row, arm] = floor + free * shares[row, arm]


@subroutine
def _loss(shares: Floats, live: Rows, arm: int) -> float:
    """The reward that the visitors so far would lose, if given this arm in place of `shares`."""
    loss = 0.0
    for group, cells in enumerate(live):
        visitors = gap = 0.0
        for other, cell in enumerate(cells):
            visitors += cell["visitors"]
            if cell["visitors"] and cells[arm]["visitors"]:
                own = cells[arm]["reward"] / cells[arm]["visitors"]
                gap += shares[group, other] * (cell["reward"] / cell["visitors"] - own)
        loss += visitors * gap
    return loss
