"""Reads a TOML file into typed settings, with errors that name the key and the fix."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from stream_app.errors import UserError, suggestion

T = TypeVar("T")


def load(path: Path, kind: type[T]) -> T:
    try:
        # Accents pasted from a Mac's file names are separate characters, which no event would match.
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        return convert(tomllib.loads(text), kind)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = 'Text takes straight "quotes", and numbers a decimal point.'
        if place := re.search(r"at line (\d+)", str(error)):
            line = text.split("\n")[int(place[1]) - 1]
            hint = f"The line reads {line[:80]!r}. {hint}"  # the repr shows up invisible characters
        raise UserError(f"{path}: not valid TOML: {error}. {hint}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def convert(table: Mapping[str, Any], kind: type[T]) -> T:
    """Keys and fixed choices may come in any letter case; users' own names keep theirs."""
    try:
        return msgspec.convert(_respell(table, inspect.type_info(kind), ""), kind, strict=False)
    except msgspec.ValidationError as error:
        problem = re.sub(r"^Object missing required field `(\w+)`", r"\1 is missing; add it", str(error))
        raise UserError(re.sub(r"^(.*) - at `\$\.(.*)`$", r"\2: \1", problem)) from None


def _respell(value: Any, kind: inspect.Type, path: str) -> Any:
    match kind, value:
        case inspect.Metadata(type=inner), _:
            return _respell(value, inner, path)
        case inspect.UnionType(types=options), _:
            for option in options:
                value = _respell(value, option, path)
        case inspect.LiteralType(values=choices), str():
            return _choose(value, {str(choice) for choice in choices}, f"{path}: unknown value")
        case inspect.StructType(fields=fields), Mapping():
            return _respell_table(value, {field.name: field.type for field in fields}, path)
        case inspect.DictType(value_type=inner), Mapping():
            return {key: _respell(item, inner, f"{path}.{key}") for key, item in value.items()}
        case inspect.CollectionType(item_type=inner), list():
            return [_respell(item, inner, path) for item in value]
    return value


def _respell_table(table: Mapping[str, Any], fields: dict[str, inspect.Type], path: str) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for given, value in table.items():
        key = _choose(given, set(fields), f"[{path}]: unknown key" if path else "unknown key")
        name = f"{path}.{key}".lstrip(".")
        if key in result:
            raise UserError(f"{name} is given twice; remove one")
        result[key] = _respell(value, fields[key], name)
    return result


def _choose(given: str, known: set[str], problem: str) -> str:
    for name in known:
        if name.replace("-", "_") == given.strip().lower().replace("-", "_"):
            return name
    raise UserError(f"{problem} {given!r}. {suggestion(given, sorted(known))}")
