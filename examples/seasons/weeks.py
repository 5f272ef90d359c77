"""Plays banner.toml hour by hour on an engine in memory, with made-up visitors, until its last verdict."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from stream_app import Engine, Experiment

VISITS_AN_HOUR = 333
RATES = {  # the truth, which differs from the guesses in banner.toml
    "weekend": {"control": 0.08, "coupon": 0.10, "video": 0.13, "countdown": 0.04, "reviews": 0.07},
    "weekday": {"control": 0.05, "coupon": 0.06, "video": 0.05, "countdown": 0.06, "reviews": 0.04},
}

HOUR = 3_600_000  # the engine's clock counts milliseconds
START = int(datetime(2025, 1, 6, tzinfo=ZoneInfo("Europe/Paris")).timestamp()) * 1000

engine = Engine(Experiment.load(Path(__file__).with_name("banner.toml")), time=START)
visitors, rng = np.arange(VISITS_AN_HOUR), np.random.default_rng(0)

while engine.status().state != "finished":
    served = engine.assign_many(visitors)
    rates = [RATES[group][arm] for group, arm in zip(served.group, served.arm, strict=True)]
    engine.reward_many(visitors[rng.random(len(visitors)) < rates])
    engine.advance(engine.time + HOUR)
    visitors = visitors + VISITS_AN_HOUR

for alert in engine.alerts:
    print(f"Day {(alert.timestamp - START) // (24 * HOUR) + 1}: {alert.message}")
