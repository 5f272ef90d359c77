"""How traffic is shared among arms. A new policy is a file here, and its name in `PolicyName`."""

from importlib import import_module

from stream_app.config.experiment import Experiment
from stream_app.definition import Definition
from stream_app.policies.policy import Policy


def policy_for(definition: Definition) -> Policy:
    return policy_class(definition.experiment)(definition)


def policy_class(experiment: Experiment) -> type[Policy]:
    """The policy `track_and_stop` is the class `TrackAndStop` in track_and_stop.py, and so on."""
    name = experiment.policy
    kind: type[Policy] = getattr(import_module(f"{__name__}.{name}"), name.title().replace("_", ""))
    return kind
