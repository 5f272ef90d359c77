"""Secrets come from variables or files, never from flags, which every user of a machine can read."""

import os
from pathlib import Path

from stream_app.errors import UserError, require


def secret(variable: str) -> str | None:
    """The value of `variable`, or else the text of the file that `variable`_FILE names."""
    value, path = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    require(not (value and path), f"{variable} and {variable}_FILE are both set. Unset one.")
    if path:
        # No message shows the path: the secret itself may have been put there by mistake.
        try:
            value = Path(path).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            why = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
            raise UserError(f"cannot read the file that {variable}_FILE names: {why}") from None
        require(bool(value.strip()), f"the file that {variable}_FILE names is empty")
    return value.rstrip("\r\n") if value else None
