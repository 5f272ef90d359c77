"""Adaptive A/B/n tests on Kafka, with verdicts that stay valid while you watch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_app.config.experiment import Experiment
    from stream_app.engine.library.engine import Engine
    from stream_app.errors import UserError
    from stream_app.model import Model
    from stream_app.offline.fit import fit
    from stream_app.offline.replay.replay import replay
    from stream_app.offline.simulation.simulate import simulate

__all__ = ["Engine", "Experiment", "Model", "UserError", "fit", "replay", "simulate"]


def __getattr__(name: str) -> object:
    # On first use, so that a command pays only for the imports it needs.
    homes = {
        "Engine": "engine.library.engine",
        "Experiment": "config.experiment",
        "Model": "model",
        "UserError": "errors",
        "fit": "offline.fit",
        "replay": "offline.replay.replay",
        "simulate": "offline.simulation.simulate",
    }
    if name not in homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{homes[name]}"), name)
