"""What every command prints with. Results go to standard output, and all else to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from rich.console import Console, RenderableType

QUIET_SECONDS = 3.0


def console(*, stderr: bool = False) -> Console:
    """A console that takes users' text as text, never as markup."""
    return Console(markup=False, emoji=False, highlight=False, stderr=stderr)


def say(*parts: RenderableType) -> None:
    for part in parts:
        console().print(part, soft_wrap=isinstance(part, str))  # so that a command in it can be copied


def note(*lines: str) -> None:
    for line in lines:
        console(stderr=True).print(line, style="yellow", soft_wrap=True)


def answer(data: object, *words: RenderableType, as_json: bool) -> None:
    """A command's result, for a program or for a person."""
    if as_json:
        print_json(data)
    else:
        say(*words)


def print_json(data: object) -> None:
    print_lines(msgspec.json.encode(data) + b"\n")


def print_lines(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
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
