"""Compiles the kernels that an experiment needs, so that no visitor waits for them."""

from msgspec import structs

from stream_app.config.experiment import Experiment
from stream_app.engine.engine import Engine
from stream_app.model import Model

VISITORS = 40


def warm_up(experiment: Experiment, model: Model | None = None) -> None:
    """Run a few made-up visitors through a copy of the experiment."""
    engine = Engine(structs.replace(experiment, traffic=1.0), model)
    samples = {"series": [0.0, 1.0], "number": 0.0, "category": engine.definition.groups[0]}
    features = {feature.name: samples[feature.kind] for feature in engine.grouping.features}
    # To numba, a column of one row is another type than a column of many.
    for visitors in (range(VISITORS), range(VISITORS, 2 * VISITORS), [-1]):
        engine.assign_many({"visitor_id": visitor, "features": features} for visitor in visitors)
        engine.reward_many({"visitor_id": v, "event": experiment.reward.event} for v in visitors[::2])
        engine.close_all()
        engine.status()
