"""The manual, as far as it needs no Kafka. tests_full/test_manual.py follows the rest."""

import json
import re
import shlex
import tomllib

import jsonschema
import pytest
import typer.main

from stream_app import Experiment
from stream_app.cli import application, reference
from stream_app.config import settings
from stream_app.config.sources import SourcesFile
from tests.manual import PAGES, ROOT, TUTORIAL, Reader, assert_shown, blocks

EVERY_BLOCK = [block for page in PAGES for block in blocks(page)]


def test_the_page_of_commands_is_up_to_date():
    assert (ROOT / "docs/commands.md").read_text() == reference.page(), "run `make docs`"


def test_every_command_shown_is_one_that_the_program_takes():
    commands = typer.main.get_command(application()).commands
    shown = [line for block in EVERY_BLOCK for line in block.commands if line.startswith("stream-app ")]
    assert shown
    for line in shown:
        _, name, *arguments = shlex.split(line)
        commands[name].make_context(name, arguments)


def test_every_file_shown_loads():
    tables = [tomllib.loads(block.text) for block in EVERY_BLOCK if block.language == "toml"]
    assert tables
    for table in tables:
        if "source" in table:
            settings.convert(table, SourcesFile)
        else:
            Experiment.from_dict({"name": "shown", "arms": ["a", "b", "c"], **table})


def test_the_events_shown_fit_their_schemas():
    for block, name in zip(blocks(ROOT / "docs/events.md", "In"), ["visit", "reward"], strict=True):
        jsonschema.validate(json.loads(block.text), json.loads((ROOT / f"schemas/{name}.json").read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], path


def test_the_tutorial_finds_which_variants_win_under_seasons(tmp_path):
    with Reader(tmp_path) as reader:
        reader.follow(blocks(TUTORIAL, "Four variants under weekly seasons"))
    assert sorted(re.findall(r"(\w+) beats control", reader.output)) == ["coupon", "video"]


def test_the_tutorials_notebook_shows_that_groups_earn_more():
    names = {}
    for cell in json.loads((ROOT / "examples/compare_policies.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    results = names["results"]
    sample = blocks(TUTORIAL, "Compare policies in a notebook")[-1].text
    assert_shown(sample, str(names["comparisons"].reward_table(results)))
    even = results.pop("even split")["no groups"].mean_reward
    for row in results.values():
        assert even < row["no groups"].mean_reward < row["with the model"].mean_reward
