import json

import pandas as pd
import pytest
import typer
from matplotlib.image import imread
from typer.testing import CliRunner

from stream_app.cli import model as commands
from stream_app.errors import UserError


@pytest.fixture
def run(tmp_path, monkeypatch, shop, model):
    monkeypatch.chdir(tmp_path)
    shop.to_csv("shop.csv", index=False)
    model.save("shop.model")
    app = typer.Typer()
    for command in commands.fit, commands.describe, commands.encode:
        app.command()(command)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False, env={"COLUMNS": "200"})


def test_fit_describe_and_encode_agree(run):
    fitted = json.loads(run("fit shop.csv --reward bought --clusters activity=2 -o new.model --json").stdout)
    assert json.loads(run("describe new.model --json").stdout) == fitted
    rows = pd.DataFrame(map(json.loads, run("encode new.model shop.csv").stdout.splitlines()))
    assert rows.group.value_counts().to_dict() == {
        group["group"]: group["rows"] for group in fitted["groups"]
    }
    labels = rows.clusters.str["activity"].value_counts().sort_index()
    assert labels.tolist() == fitted["series"]["activity"]["sizes"]


def test_describe_shows_groups_clusters_and_the_tree(run, model):
    text = run("describe shop.model").stdout
    for expected in *model.rules().values(), "activity: 2 clusters", "Silhouette", "everyone (1,200 rows":
        assert expected in text


def test_fit_says_what_it_left_out_and_how_many_clusters_it_found(run):
    table = pd.DataFrame({"id": range(101), "s": [[1, 0, 1]] * 96 + [[5, 5]] * 5, "y": 0})
    table.to_json("few.jsonl", orient="records", lines=True)
    text = run("fit few.jsonl --reward y --clusters 5 -o few.model").stdout
    assert "Left out id: it looks like an id" in text
    assert "s: found 2 clusters, not 5" in text
    assert "There is one group" in text


def test_a_long_fit_reports_on_standard_error(run, monkeypatch):
    monkeypatch.setattr("stream_app.cli.output.QUIET_SECONDS", 0)
    result = run("fit shop.csv --reward bought --clusters 2 -o new.model --json")
    assert "Clustering activity" in result.stderr
    assert json.loads(result.stdout)["rows"] == 1200


def test_encode_says_when_a_column_is_absent(run, shop):
    shop.drop(columns="device").to_csv("less.csv", index=False)
    result = run("encode shop.model less.csv")
    assert len(result.stdout.splitlines()) == 1200
    assert "lacks 'device'" in result.stderr
    assert "1,200 of 1,200 rows" in result.stderr


def test_plots_take_users_text_as_text(run, shop, tmp_path):
    awkward = shop.replace({"device": {"phone": r"$\nosuch$ [/bold]"}}).rename(columns={"activity": "$a^^$"})
    awkward.to_csv("awkward.csv", index=False)
    assert "[/bold]" in run("fit awkward.csv --reward bought --clusters 2 -o awkward.model").stdout
    run("describe awkward.model --plot figures/new")
    images = {path.stem: imread(path) for path in (tmp_path / "figures/new").iterdir()}
    assert images.keys() == {"centroids", "silhouettes", "alignment", "tree"}
    assert all(image.std() > 0 for image in images.values())


def test_a_model_with_one_group_and_no_series_is_drawn(run, tmp_path):
    run("fit shop.csv --reward bought --features age --max-groups 1 -o one.model")
    run("describe one.model --plot figures")
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["tree.png"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit shop.csv --reward bought -o shop.csv", "would overwrite an input"),
        ("fit shop.csv --reward bought -o none/shop.model", "there is no folder none"),
        ("describe shop.csv", "shop.csv is not a stream-app model"),
        ("describe shop.model --plot shop.csv", "Cannot write plots"),
        ("encode shop.model other.csv", "none of the columns"),
    ],
)
def test_mistakes(run, tmp_path, line, message):
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    with pytest.raises(UserError, match=message):
        run(line)
