"""JSON Schemas of the events and the experiment file. `python -m stream_app.schemas DIR` writes them."""

import json
import sys
from pathlib import Path

import msgspec

from stream_app.config.experiment import Experiment
from stream_app.events import Alert, Assignment, Outcome, Rejected, Reward, Visit
from stream_app.status import Status


def schemas() -> dict[str, str]:
    """Each file's name and text."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{kind.__name__.lower()}.json": json.dumps(dialect | msgspec.json.schema(kind), indent=2) + "\n"
        for kind in (Visit, Reward, Assignment, Outcome, Alert, Rejected, Status, Experiment)
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(sys.argv[1], name).write_text(text)
