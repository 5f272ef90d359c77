"""What every command prints with."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec
import typer
from rich.console import Console

QUIET_SECONDS = 3.0

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


def console(*, stderr: bool = False) -> Console:
    """A console that takes users' text as text, never as markup."""
    return Console(markup=False, emoji=False, highlight=False, stderr=stderr)


def print_json(result: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal. In a log, a line every few seconds, so that a quick fit prints nothing."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    screen = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=screen, transient=True)
    task = bar.add_task("")
    spoke = time.monotonic()

    def log(step: str, done: float) -> None:
        nonlocal spoke
        if time.monotonic() - spoke >= QUIET_SECONDS:
            screen.print(f"{step}: {done:.0%}" if done else step)
            spoke = time.monotonic()

    if screen.is_terminal:
        with bar:
            yield lambda step, done: bar.update(task, description=step, completed=99 * done)
    else:
        yield log
