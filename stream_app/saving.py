"""Writing a file whole or not at all, so that a loader never picks up half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stream_app.errors import UserError, require


def require_place(path: Path) -> None:
    require(path.parent.is_dir(), f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    require(path.is_file() or not path.exists(), f"Cannot write {path}: it is not a file. Choose another.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    require_place(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from None
    finally:
        with suppress(OSError):
            partial.unlink()
