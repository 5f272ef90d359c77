"""Fills numba's cache while the image is built, so that no experiment waits for the compiler."""

from itertools import product
from typing import get_args

from stream_app import Experiment, fit
from stream_app.config.experiment import Mode, PolicyName
from stream_app.engine.warm_up import warm_up
from stream_app.offline.shop import Shop
from stream_app.streaming import mapped

POLICIES = [
    *({"policy": policy} for policy in get_args(PolicyName)),
    *({"policy": "track_and_stop", "track_and_stop": {"mode": mode}} for mode in get_args(Mode)),
]
RULES = [
    {},
    {"reward": {"kind": "amount"}},
    {"stopping": {"rule": "glr"}},
    {"stopping": {"rule": "glr", "threshold": "proven", "sd": 1.0}, "reward": {"kind": "amount"}},
]


def main() -> None:
    model = fit(Shop().history(3000)[1], reward="ordered")
    for policy, rule in product(POLICIES, RULES):
        settings = {"name": "warm-up", "arms": ["a", "b", "c"], **policy, **rule}
        warm_up(Experiment.from_dict(settings))
        warm_up(Experiment.from_dict({**settings, "model": "fitted"}), model)
    mapped.warm_up()


if __name__ == "__main__":
    main()
