from pathlib import Path

from stream_app.schemas import schemas


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text() for path in (Path(__file__).parents[1] / "schemas").iterdir()}
    assert published == schemas(), "run `make schemas`"
