"""What every command prints with."""

import sys
from typing import Annotated

import msgspec
import typer
from rich.console import Console

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


def console(*, stderr: bool = False) -> Console:
    """A console that takes users' text as text, never as markup."""
    return Console(markup=False, emoji=False, highlight=False, stderr=stderr)


def print_json(result: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    sys.stdout.buffer.flush()
