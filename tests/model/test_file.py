import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest

from stream_app.errors import UserError
from stream_app.model import Model
from stream_app.model.features import Series
from stream_app.offline.fit import fit

GOLDEN = Path(__file__).parent / "version-1.model"


def test_a_version_1_file_opens_and_gives_the_same_groups():
    model = Model.load(GOLDEN)
    columns = {
        "activity": Series.from_lists([[0, 2, 5], [0, 2, 5], [5, 2, 0], [5, 2, 0]]),
        "device": ["phone", "desk", "phone", "tablet"],
        "age": np.full(4, 40.0),
    }
    assert model.encode(columns, 4).groups.tolist() == [0, 1, 2, 3]
    assert (model.settings.reward, model.settings.risk, model.rows) == ("bought", 0.001, 1200)


def test_saving_and_loading_lose_nothing(model, tmp_path):
    model.save(tmp_path / "shop.model")
    loaded = Model.load(tmp_path / "shop.model")
    assert (loaded.settings, loaded.inputs, loaded.tree.nodes) == (
        model.settings,
        model.inputs,
        model.tree.nodes,
    )
    assert loaded.to_bytes() == model.to_bytes()


def test_the_seed_decides_the_file(shop):
    first, again, other = (fit(shop, reward="bought", clusters=5, seed=seed) for seed in (1, 1, 2))
    assert first.to_bytes() == again.to_bytes()
    assert first.inputs != other.inputs


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", b"\x80\x04\x95", msgpack.packb({"format": "other"})])
def test_a_foreign_file(data):
    with pytest.raises(UserError, match="is not a stream-app model"):
        Model.from_bytes(data)


def test_a_newer_file():
    with pytest.raises(UserError, match=r"format version 2.*Upgrade"):
        Model.from_bytes(msgpack.packb({"format": "stream-app model", "version": 2, "layout": "new"}))


def test_every_truncation_and_flipped_bit_is_noticed():
    data = GOLDEN.read_bytes()
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            with pytest.raises(UserError):
                Model.from_bytes(damaged)


@pytest.mark.parametrize(
    "edit",
    [
        lambda contents: contents["nodes"].clear(),
        lambda contents: contents["nodes"][0].update(children=[0, 1]),
        lambda contents: contents["nodes"][0].update(rows=0),
        lambda contents: contents["nodes"][0]["split"].update(input=9),
        lambda contents: contents["nodes"][0]["split"].update(left_levels=[99]),
        lambda contents: contents["nodes"][0]["split"].update(threshold=1.0),
        lambda contents: contents["inputs"][0]["centroids"][0].clear(),
        lambda contents: contents["inputs"][0]["centroids"][0].append(float("nan")),
        lambda contents: contents["inputs"][2].update(sd=0.0),
        lambda contents: contents["settings"].update(risk=2.0),
    ],
)
def test_contents_are_checked_even_with_a_right_checksum(edit):
    file = msgpack.unpackb(GOLDEN.read_bytes(), strict_map_key=False)
    edit(file["contents"])
    file["checksum"] = zlib.crc32(msgpack.packb(file["contents"]))
    with pytest.raises(UserError, match=r"is damaged \((?!its checksum)"):
        Model.from_bytes(msgpack.packb(file))


def test_paths_that_cannot_be_used(model, tmp_path):
    with pytest.raises(UserError, match=r"Cannot read the model .*none\.model"):
        Model.load(tmp_path / "none.model")
    with pytest.raises(UserError, match="Cannot write"):
        model.save(tmp_path)
