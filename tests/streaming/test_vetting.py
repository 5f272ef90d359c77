"""What `send` refuses, or puts right, before a file's events leave."""

from types import SimpleNamespace

import pytest

from stream_app import Experiment, UserError, fit
from stream_app.definition import Definition
from stream_app.streaming import vetting
from stream_app.streaming.catalogue import Catalogue, change, model_chunks
from stream_app.tables.table import read_table

EXPERIMENTS = {
    "banner": {"group_by": "device", "groups": ["phone", "desk"], "reward": {"event": "click"}},
    "basket": {
        "model": "fitted",
        "reward": {"kind": "amount", "event": "order"},
        "guardrails": [{"event": "refund"}],
    },
}


@pytest.fixture(scope="module")
def vetted(tmp_path_factory):
    file, catalogue = tmp_path_factory.mktemp("vetting") / "rows.csv", Catalogue()
    file.write_text("spend,bought\n" + "".join(f"{row}.5,{row // 50}\n" for row in range(100)))
    model = fit(file, reward="bought")
    for name, settings in EXPERIMENTS.items():
        experiment = Experiment.from_dict({"name": name, "arms": ["a", "b"], **settings})
        definition = Definition(experiment=experiment, groups=("g",), started_at=0, created=1, revision=1)
        messages = [*model_chunks(definition, model.to_bytes()), change(definition)]
        catalogue.read(SimpleNamespace(key=key, value=value) for key, value in messages)

    def vet(kind, experiment, text):
        file.write_text(text)
        return list(kind(read_table(file), catalogue, experiment))

    return vet


@pytest.mark.parametrize(
    ("kind", "experiment", "text", "message"),
    [
        (vetting.visits, "baner", "visitor_id\n7", "Did you mean 'banner'"),
        (vetting.visits, None, "visitor_id,experiment\n7,baner", "Did you mean 'banner'"),
        (vetting.visits, "banner", "user,device\n7,phone", "Rename the one of 'user', 'device'"),
        (vetting.visits, "banner", "visitor_id,device\n7,desk\n,phone", "event 2: visitor_id ''"),
        (vetting.visits, "banner", "visitor_id,screen\n7,phone", "groups visitors by 'device'"),
        (vetting.visits, "basket", "visitor_id,spend\n7,1.5\n8,2\n9,#DIV/0!", "row 4, column 'spend'"),
        (vetting.rewards, None, "visitor_id,event,total\n7,order,59.90", "one of 'total'"),
        (vetting.rewards, None, "visitor_id,event,value\n7,order,59.90\n8,order,", "row 3, column 'value'"),
        (vetting.rewards, None, "visitor_id,event\n7,Order", "Did you mean 'order'"),
        (vetting.rewards, "banner", "visitor_id\n7", "Add a column 'event'"),
    ],
)
def test_what_would_be_lost_or_miscounted_is_refused(vetted, kind, experiment, text, message):
    with pytest.raises(UserError, match=message):
        vetted(kind, experiment, text)


def test_a_column_takes_the_spelling_of_its_feature(vetted):
    [visit] = vetted(vetting.visits, "basket", "Visitor_ID;SPEND\n0;12,5")
    assert visit == {"experiment": "basket", "visitor_id": 0, "features": {"spend": 12.5}}


def test_a_file_of_only_a_guardrails_events_is_sent(vetted):
    assert vetted(vetting.rewards, None, "visitor_id,event\n7,refund") == [
        {"visitor_id": 7, "event": "refund"}
    ]
