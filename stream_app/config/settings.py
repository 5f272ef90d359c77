"""Reads a TOML file into typed settings, with errors that name the key and the fix."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from stream_app.errors import UserError, suggestion

T = TypeVar("T")

# msgspec's names for types, as someone who writes TOML knows them.
KINDS = {
    "str": 'text in "quotes"',
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}


class _UnknownKey(Exception):
    def __init__(self, path: str, key: str, known: Iterable[str]) -> None:
        super().__init__(f"[{path}]: unknown key {key!r}." if path else f"unknown key {key!r}.")
        self.key, self.known = key, sorted(known)


def load(path: Path, kind: type[T]) -> T:
    try:
        # Accents pasted from a Mac's file names are separate characters, which no event would match.
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        return convert(tomllib.loads(text), kind)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Give the path of a TOML file.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. If it is a TOML file, save it as UTF-8.") from None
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
    except _UnknownKey as error:
        raise UserError(f"{error} {_hint(error, inspect.type_info(kind))}") from None
    except msgspec.ValidationError as error:
        problem = re.sub(r"^Object missing required field `(\w+)`", r"\1 is missing; add it", str(error))
        problem = re.sub(r"^Expected `([\w |]+)`, got `\w+`", _wanted, problem)
        raise UserError(re.sub(r"^(.*) - at `\$\.(.*)`$", r"\2: \1", problem)) from None


def _wanted(expected: re.Match[str]) -> str:
    kinds = [KINDS.get(name, name) for name in expected[1].split(" | ") if name != "null"]
    return f"must be {' or '.join(kinds)}"


def _hint(error: _UnknownKey, top: inspect.Type) -> str:
    """A key in the wrong place is a commoner slip in TOML than a misspelt one."""
    places = [
        f"under [{table}]" if table else "at the top, above every [table]"
        for table, key in _keys(top, "")
        if _plain(key) == _plain(error.key)
    ]
    return f"It belongs {' or '.join(places)}." if places else suggestion(error.key, error.known)


def _keys(kind: inspect.Type, path: str) -> Iterator[tuple[str, str]]:
    """Every key that a file may have, with its table."""
    match kind:
        case inspect.Metadata(type=inner):
            yield from _keys(inner, path)
        case inspect.CollectionType(item_type=inner):
            yield from _keys(inner, f"[{path}]")
        case inspect.UnionType(types=options):
            for option in options:
                yield from _keys(option, path)
        case inspect.StructType(fields=fields):
            for field in fields:
                yield path, field.name
                yield from _keys(field.type, f"{path}.{field.name}".lstrip("."))


def _respell(value: Any, kind: inspect.Type, path: str) -> Any:
    match kind, value:
        case inspect.Metadata(type=inner), _:
            return _respell(value, inner, path)
        case inspect.UnionType(types=options), _:
            for option in options:
                value = _respell(value, option, path)
        case inspect.LiteralType(values=choices), str():
            known = sorted(map(str, choices))
            if (choice := _choose(value, known)) is None:
                raise UserError(f"{path}: unknown value {value!r}. {suggestion(value, known)}")
            return choice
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
        if (key := _choose(given, fields)) is None:
            raise _UnknownKey(path, given, fields)
        name = f"{path}.{key}".lstrip(".")
        if key in result:
            raise UserError(f"{name} is given twice; remove one")
        result[key] = _respell(value, fields[key], name)
    return result


def _choose(given: str, known: Iterable[str]) -> str | None:
    return next((name for name in known if _plain(name) == _plain(given)), None)


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")
