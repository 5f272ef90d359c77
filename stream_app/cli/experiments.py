"""Commands that start, change and show experiments on Kafka."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from stream_app.cli.kafka import DEFAULT_BROKER, DEFAULT_PREFIX, Broker, Partitions, Prefix, cluster, run
from stream_app.cli.output import AsJson, console, print_json
from stream_app.config.experiment import Experiment
from stream_app.definition import Definition

Name = Annotated[str, typer.Argument(metavar="NAME", help="The experiment's name.")]


def apply(
    file: Annotated[Path, typer.Argument(metavar="EXPERIMENT.toml")],
    partitions: Partitions = None,
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Create missing topics, then start or update an experiment."""
    from stream_app.streaming import control

    kafka = cluster(broker, prefix)
    definition, changes = run(control.apply(kafka, Experiment.load(file), partitions))
    if changes is None:
        message = f"Started {definition.name}. Send its visits to {kafka.topic('visits')}."
    elif changes:
        message = "\n  ".join([f"Updated {definition.name}:", *changes])
    else:
        message = f"{definition.name} is unchanged."
    _report(definition, message, as_json, created=changes is None, changes=changes or [])
    _note_missing_worker(broker, prefix)


def status(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: every experiment.")] = None,
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """Show state, counts, estimates and verdicts."""
    from stream_app.reports.status import render
    from stream_app.streaming import control

    found = run(control.statuses(cluster(broker, prefix), name))
    if as_json:
        print_json(found if name is None else found[0])
        return
    console().print(*map(render, found) if found else ["No experiments. Start one with `stream-app apply`."])
    _note_missing_worker(broker, prefix)


def pause(
    name: Name, broker: Broker = DEFAULT_BROKER, prefix: Prefix = DEFAULT_PREFIX, as_json: AsJson = False
) -> None:
    """Serve the control to everyone, and enrol nobody, until resumed."""
    definition = _revise(broker, prefix, name, lambda current: current.after("pause"))
    _report(definition, f"Paused {name}: everyone gets {definition.arms[0]}.", as_json)


def resume(
    name: Name, broker: Broker = DEFAULT_BROKER, prefix: Prefix = DEFAULT_PREFIX, as_json: AsJson = False
) -> None:
    """Carry on after a pause. Visitors get their arms back."""
    _report(
        _revise(broker, prefix, name, lambda current: current.after("resume")), f"Resumed {name}.", as_json
    )


def stop(
    name: Name,
    serve: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[GROUP=]ARM",
            help="What to serve, to everyone or to one group.",
            show_default="the control",
        ),
    ] = None,
    broker: Broker = DEFAULT_BROKER,
    prefix: Prefix = DEFAULT_PREFIX,
    as_json: AsJson = False,
) -> None:
    """End the test and serve fixed arms. Repeat it to roll back."""

    def act(current: Definition) -> Definition:
        choices: dict[str | None, str] = {}
        for text in serve or []:
            group, equals, arm = text.partition("=")
            # An arm's own name may hold an equals sign.
            choices |= {group: arm} if equals and text not in current.arms else {None: text}
        return current.stopped(choices)

    definition = _revise(broker, prefix, name, act)
    serving = ", ".join(f"{group} gets {arm}" for group, arm in definition.serve.items())
    _report(definition, f"Stopped {name}: {serving}.", as_json, serve=definition.serve)


def delete(
    name: Name, broker: Broker = DEFAULT_BROKER, prefix: Prefix = DEFAULT_PREFIX, as_json: AsJson = False
) -> None:
    """Forget a stopped experiment and its visitors."""
    _report(
        _revise(broker, prefix, name, lambda current: current.after("delete")), f"Deleted {name}.", as_json
    )


def _revise(broker: str, prefix: str, name: str, act: Callable[[Definition], Definition]) -> Definition:
    from stream_app.streaming import control

    return run(control.revise(cluster(broker, prefix), name, act))


def _report(definition: Definition, message: str, as_json: bool, **more: object) -> None:
    if as_json:
        print_json(
            {
                "experiment": definition.name,
                "state": definition.state,
                "revision": definition.revision,
                **more,
            }
        )
    else:
        console().print(message, soft_wrap=True)


def _note_missing_worker(broker: str, prefix: str) -> None:
    from stream_app.streaming import control

    if not run(control.worker_count(cluster(broker, prefix))):
        console(stderr=True).print(
            "No worker is running. Start one with `stream-app worker`.", style="yellow"
        )
