"""All that a page or a report says of one experiment."""

from typing import NamedTuple

from stream_app.definition import Definition
from stream_app.model import Model
from stream_app.status import Status
from stream_app.timeline import Timeline


class Dossier(NamedTuple):
    definition: Definition
    status: Status
    timeline: Timeline
    model: Model | None
