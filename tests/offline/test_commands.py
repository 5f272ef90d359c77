import json
import runpy
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from matplotlib.text import Text
from typer.testing import CliRunner

from stream_app import Experiment, UserError, simulate
from stream_app.cli import application
from stream_app.reports import run_plots

EXAMPLES = Path(__file__).parents[2] / "examples"
ODD = ["_$5 or $10", "[/b] <i>$\\x$"]  # a hidden label, formulas, markup and HTML
FILE = f"""
name = "café"
arms = {json.dumps(ODD)}
policy = "split"
group_by = "device"
groups = {json.dumps(ODD)}

[world]
means = [[0.1, 0.2], [0.5, 0.4]]
visits_per_day = 100
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("test.toml").write_text(FILE)
    rng = np.random.default_rng(0)
    arms, devices = rng.choice(ODD, (2, 1000))
    pd.DataFrame({"arm": arms, "device": devices, "paid": arms == ODD[1]}).to_csv("log.csv", index=False)
    return lambda line: CliRunner().invoke(
        application(), line, catch_exceptions=False, env={"COLUMNS": "200"}
    )


def drawn(folder):
    return {path.stem for path in Path(folder).glob("*.png") if imread(path)[..., :3].std() > 0.05}


def test_simulate_prints_json_alone_and_writes_its_files(run):
    result = json.loads(run("simulate test.toml --runs 3 --json --trace trace.csv --plot plots").stdout)
    figures = [result[name] for name in ("runs", "finished_share", "wrong_share", "wrong_group_share")]
    assert figures == [3, 1, 0, 0]
    ends = pd.read_csv("trace.csv").groupby("run").last()
    assert [result["mean_visits"], result["mean_regret"]] == pytest.approx(ends[["visits", "regret"]].mean())
    assert result["days_to_finish"]["median"] > 1
    assert drawn("plots") == {"regret", "rates", "stopping", "calibration"}


def test_replay_prints_json_alone_and_writes_its_files(run):
    line = "replay test.toml log.csv --arm arm --reward paid --json --plot plots"
    result = json.loads(run(f"{line} --trace trace.parquet").stdout)
    assert result["rows"] == 1000
    assert [alert["kind"] for alert in result["alerts"]][-1] == "finished"
    last = pd.read_parquet("trace.parquet").iloc[-1]
    assert (last.visits, last.mean_reward) == pytest.approx((result["used"], result["mean_reward"]))
    assert drawn("plots") == {"reward", "rates"}
    run(f"{line} --impute nearest --runs 2")
    assert "regret" in drawn("plots")


def test_names_stay_text_everywhere(run):
    assert ODD[1] in run("simulate test.toml --runs 1").stdout
    assert ODD[1] in run("replay test.toml log.csv --arm arm --reward paid").stdout
    result = simulate("test.toml", runs=2)
    assert "[/b] &lt;i&gt;" in result._repr_html_()
    figure = run_plots.rates(result)
    assert figure._repr_png_().startswith(b"\x89PNG")
    labels = [text for text in figure.findobj(Text) if text.get_text() in ODD and text.get_visible()]
    assert len(labels) == 4
    assert not any(label.get_parse_math() for label in labels)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate test.toml --trace trace.xlsx", "end its name in"),
        ("simulate test.toml --trace nowhere/trace.csv", "no folder"),
        ("simulate test.toml --plot log.csv", "Name a folder"),
        ("replay test.toml log.csv --label arm --trace log.csv", "would overwrite an input"),
        ("replay test.toml log.csv --label arm --runs 2 --live", "--runs works only in memory"),
    ],
)
def test_options_are_checked_before_the_work(run, line, message):
    with pytest.raises(UserError, match=message):
        run(line)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name =", "name =\u00a0", r"The line reads 'name =\\xa0"),
        ("means =", "sd =", r"^test.toml: world: means is missing"),
        ("0.5", "50", r"^test.toml: world.means are rates"),
    ],
)
def test_a_mistake_in_the_file_is_shown(run, old, new, message):
    Path("test.toml").write_text(FILE.replace(old, new))
    with pytest.raises(UserError, match=message):
        run("simulate test.toml")


def test_accents_may_be_separate_characters(run):
    Path("test.toml").write_text(unicodedata.normalize("NFD", FILE))
    assert Experiment.load("test.toml").name == "café"


@pytest.mark.parametrize(
    ("script", "options", "printed", "figures"),
    [
        (
            "claeys.py",
            "--rows 120 --clusters 2 3 --runs 2",
            "DBA-LinUCB",
            {"centroids", "silhouettes", "alignment", "tree", "regret", "regret_by_clusters"},
        ),
        (
            "russac.py",
            "--runs 2 --visits 500",
            "1,750",
            {"stopping_by_mode", "calibration", "rates_by_season"},
        ),
    ],
)
def test_the_papers_examples_draw_their_figures(
    script, options, printed, figures, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "argv", [script, "-o", str(tmp_path), *options.split()])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert printed in capsys.readouterr().out
    assert drawn(tmp_path) == figures
