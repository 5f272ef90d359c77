"""An experiment for data that has no clock."""

from msgspec import structs

from stream_app.config.experiment import Experiment


def without_durations(experiment: Experiment, because: str) -> tuple[Experiment, list[str]]:
    """The experiment without the rules that count days, and a note for the user if it had any."""
    keys = [key for key in ("min_duration", "deadline") if getattr(experiment.stopping, key)]
    stopping = structs.replace(experiment.stopping, min_duration=None, deadline=None)
    notes = [f"Ran without {' and '.join(keys)}, since {because}."] if keys else []
    return structs.replace(experiment, stopping=stopping), notes
