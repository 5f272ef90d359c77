"""The manual's page of commands, from their own help: `python -m stream_app.cli.reference`."""

from collections.abc import Iterable
from typing import Any

import typer.main

from stream_app.cli import COMMANDS, application
from stream_app.cli.kafka import PANEL

PREFACE = """\
<!-- Written by `make docs` from stream_app/cli. -->

# Commands

`stream-app COMMAND --help` says the same. With `--json`, a command prints JSON alone on standard output. A
mistake exits 2, with one message that names the fix. Durations look like `500ms`, `2s`, `30m`, `24h` or `7d`.
The [Kafka options](#kafka-options) are at the end.
"""
KAFKA = """\
## Kafka options

Each is also a variable: `--tls-ca` is `STREAM_APP_TLS_CA`. Secrets have
[only variables](operations.md#managed-kafka).
"""


def page() -> str:
    commands = vars(typer.main.get_command(application()))["commands"]
    parts = [PREFACE]
    for panel, functions in COMMANDS.items():
        parts.append(f"## {panel}\n")
        parts += [_section(commands[function.__name__]) for function in functions]
    kafka = (each for each in commands["status"].params if each.rich_help_panel == PANEL)
    return "\n".join([*parts, KAFKA, _table(kafka)])


def _section(command: Any) -> str:
    own = [each for each in command.params if each.rich_help_panel != PANEL]
    listed = [each for each in own if each.name != "as_json"]
    usage = [command.name]
    for each in own:
        if each.required:
            usage.append(_spelling(each))
        elif each.param_type_name == "argument" or each not in listed:
            usage.append(f"[{_spelling(each)}]")
    if own != command.params:
        usage.append("[KAFKA OPTIONS]")
    return f"### {command.name}\n\n`stream-app {' '.join(usage)}`\n\n{command.help}\n\n{_table(listed)}"


def _table(parameters: Iterable[Any]) -> str:
    rows = [(f"`{_spelling(each)}`", _default(each), each.help) for each in parameters]
    cells = [("", "Default", "Meaning"), ("---",) * 3, *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in cells)


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    names = ", ".join([min(parameter.opts, key=len), *parameter.secondary_opts])
    return f"{names} {parameter.metavar}" if parameter.metavar else names


def _default(parameter: Any) -> str:
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    return "" if parameter.default is None or parameter.default is False else str(parameter.default)


if __name__ == "__main__":
    print(page(), end="")
