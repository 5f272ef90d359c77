"""The experiments topic: a log of definitions and their models, in which the first writer wins."""

import uuid
from collections.abc import Iterable
from typing import Any

from stream_app import wire
from stream_app.definition import Definition
from stream_app.errors import UserError, suggestion
from stream_app.streaming.kafka.cluster import Message

CHUNK_BYTES = 512 * 1024
DEFINITION, MODEL = b"definition/", b"model/"
SOURCES = b"sources"  # workers announce their history settings here, so that `apply` can refuse a model


class Catalogue:
    def __init__(self) -> None:
        self._latest: dict[str, Definition] = {}  # by name, deleted ones too
        self._chunks: dict[bytes, bytes] = {}
        self.sources: bytes | None = None
        self.accepted: set[bytes] = set()  # the keys of the changes that won

    def read(self, records: Iterable[Any]) -> None:
        for record in records:
            if record.key == SOURCES:
                self.sources = record.value
                continue
            if record.key.startswith(MODEL):
                self._chunks[record.key] = record.value
                if record.value is None:
                    del self._chunks[record.key]
                continue
            definition = wire.unpack(record.value, Definition)
            if definition.revision == self.next_revision(definition.name):
                self._latest[definition.name] = definition
                self.accepted.add(record.key)

    def next_revision(self, name: str) -> int:
        return self._latest[name].revision + 1 if name in self._latest else 1

    @property
    def definitions(self) -> dict[str, Definition]:
        return {
            name: definition for name, definition in self._latest.items() if definition.state != "deleted"
        }

    def find(self, name: str) -> Definition:
        if name not in self.definitions:
            raise UserError(f"no experiment {name!r} has been applied. {suggestion(name, self.definitions)}")
        return self.definitions[name]

    def model_keys(self, definition: Definition) -> list[bytes]:
        return sorted(key for key in self._chunks if key.startswith(_model_prefix(definition)))

    def model(self, definition: Definition) -> bytes:
        return b"".join(self._chunks[key] for key in self.model_keys(definition))


def change(definition: Definition) -> Message:
    """Each change has a key of its own, so that compaction never replaces a winner with a loser."""
    return DEFINITION + uuid.uuid4().hex.encode(), wire.pack(definition)


def model_chunks(definition: Definition, model: bytes) -> list[Message]:
    return [
        (b"%s%04d" % (_model_prefix(definition), number), model[start : start + CHUNK_BYTES])
        for number, start in enumerate(range(0, len(model), CHUNK_BYTES))
    ]


def _model_prefix(definition: Definition) -> bytes:
    return MODEL + f"{definition.id}/{definition.experiment.model}/".encode()
