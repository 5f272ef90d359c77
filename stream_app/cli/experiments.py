"""Commands that start and change experiments on Kafka."""

from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.arguments import AsJson, ExperimentFile, Name, Partitions
from stream_app.cli.kafka import Kafka, note_missing_worker, run
from stream_app.cli.output import answer

if TYPE_CHECKING:
    from collections.abc import Callable

    from stream_app.definition import Definition


def apply(kafka: Kafka, file: ExperimentFile, partitions: Partitions = None, as_json: AsJson = False) -> None:
    """Create missing topics, then start or update an experiment."""
    from stream_app.config.experiment import Experiment
    from stream_app.streaming import control

    cluster, experiment = kafka(), Experiment.load(file)
    definition, changes = run(control.apply(cluster, experiment, partitions))
    if changes is None:
        ways = [f"the event {experiment.visits.event!r}"] if experiment.visits else []
        ways += [cluster.topic("visits"), "a worker's /v1/assign"]
        message = f"Started {definition.name}. Visitors enrol through {', '.join(ways[:-1])} or {ways[-1]}."
    elif changes:
        message = "\n  ".join([f"Updated {definition.name}:", *changes])
    else:
        message = f"{definition.name} is unchanged."
    _report(definition, message, as_json, created=changes is None, changes=changes or [])
    note_missing_worker(cluster, needs_sources=experiment.visits is not None)


def pause(kafka: Kafka, name: Name, as_json: AsJson = False) -> None:
    """Serve the control to everyone, and enrol nobody, until resumed."""
    definition = _revise(kafka, name, lambda current: current.after("pause"))
    _report(definition, f"Paused {name}: everyone gets {definition.arms[0]}.", as_json)


def resume(kafka: Kafka, name: Name, as_json: AsJson = False) -> None:
    """Carry on after a pause. Visitors get their arms back."""
    definition = _revise(kafka, name, lambda current: current.after("resume"))
    _report(definition, f"Resumed {name}.", as_json)


def stop(
    kafka: Kafka,
    name: Name,
    serve: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[GROUP=]ARM",
            help="What to serve, to everyone or to one group. Repeat it for several.",
            show_default="the control",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """End the test and serve fixed arms. Repeat it to roll back."""

    def act(current: "Definition") -> "Definition":
        choices: dict[str | None, str] = {}
        for text in serve or []:
            group, equals, arm = text.partition("=")
            # An arm's own name may hold an equals sign.
            choices |= {group: arm} if equals and text not in current.arms else {None: text}
        return current.stopped(choices)

    definition = _revise(kafka, name, act)
    serving = ", ".join(f"{group} gets {arm}" for group, arm in definition.serve.items())
    _report(definition, f"Stopped {name}: {serving}.", as_json, serve=definition.serve)


def delete(kafka: Kafka, name: Name, as_json: AsJson = False) -> None:
    """Forget a stopped experiment and its visitors."""
    definition = _revise(kafka, name, lambda current: current.after("delete"))
    _report(definition, f"Deleted {name}.", as_json)


def _revise(kafka: Kafka, name: str, act: "Callable[[Definition], Definition]") -> "Definition":
    from stream_app.streaming import control

    return run(control.revise(kafka(), name, act))


def _report(definition: "Definition", message: str, as_json: bool, **more: object) -> None:
    data = {"experiment": definition.name, "state": definition.state, "revision": definition.revision}
    answer(data | more, message, as_json=as_json)
