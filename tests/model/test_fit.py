import numpy as np
import pandas as pd
import pytest

from stream_app.errors import UserError
from stream_app.model import Model
from stream_app.model.inputs import CONTEXT_LEVELS
from stream_app.offline.fit import fit, refit
from stream_app.tables.table import read_table


@pytest.fixture(scope="module")
def cluttered(shop):
    rows = np.arange(len(shop))
    return shop.drop(columns="activity").assign(
        visitor_id=rows // 3 * 7,
        line=rows,
        token=[f"{row * 2654435761:x}" for row in rows],
        comment=[f"it was order number {row % 40} for me" for row in rows],
        created_at=1_700_000_000_000 + rows * 977,
        site="shop",
        plan_id=rows % 4,
        paid=rows % 50 * 1.5,
        arm=np.where(rows % 3, "new", "control"),
    )


def test_ids_times_and_free_text_are_left_out(cluttered):
    model = fit(cluttered, reward="bought", where="arm=control")
    assert model.settings.features == ("device", "age", "plan_id", "paid")
    assert model.rows == 400
    assert fit(cluttered, reward="bought").left_out == {
        "visitor_id": "it looks like an id",
        "line": "it looks like an id",
        "token": "it looks like an id",
        "comment": "it looks like free text",
        "created_at": "it looks like a time",
        "site": "it has only one value",
    }


def test_a_spreadsheets_days_are_a_time_and_a_duration_is_not(shop):
    times = shop.assign(timestamp=45355.41 + shop.index / 100, load_time=20.5 + shop.index * 97)
    assert fit(times, reward="bought").left_out == {"timestamp": "it looks like a time"}


def test_named_features_are_always_kept(cluttered):
    model = fit(cluttered, reward="BOUGHT", features="Token, site,line")
    assert model.settings.features == ("token", "site", "line")
    assert model.design.width == CONTEXT_LEVELS + 2


def test_a_named_column_that_is_always_empty(shop):
    empty = shop.assign(activity=[[]] * len(shop), age=np.nan)
    model = Model.from_bytes(fit(empty, reward="bought", features="activity,age").to_bytes())
    assert model.encode({"activity": read_table(shop).series("activity")}, len(shop)).labels.max() == 0
    assert model.rules() == {"g1": "everyone"}


def test_a_label_as_the_reward(shop):
    model = fit(shop, reward="device=phone", clusters=2)
    assert model.settings.features == ("activity", "age", "bought")
    assert model.tree.nodes[0].mean == pytest.approx((shop.device == "phone").mean())


def test_refit_repeats_the_fit_and_takes_no_new_features(shop):
    model = fit(
        shop, reward="bought", where={"device": "phone"}, clusters={"activity": 3}, max_groups=2, seed=4
    )
    log = read_table(shop.assign(leak=shop.bought))
    assert refit(model.settings, log).to_bytes() == model.to_bytes()
    assert refit(model.settings, log.take(range(300))).rows == (shop.device[:300] == "phone").sum()


def test_progress_names_each_step(shop):
    steps = []
    fit(shop, reward="bought", clusters=2, progress=lambda step, done: steps.append((step, 0 <= done <= 1)))
    assert list(dict.fromkeys(steps)) == [
        ("Clustering activity", True),
        ("Labelling activity", True),
        ("Growing the tree", True),
    ]


def test_a_notebook_shows_users_text_as_text():
    model = fit(pd.DataFrame({"tag": ["<b>", "i"] * 20, "y": [0, 1] * 20}), reward="y")
    assert "tag is '<b>'" in repr(model)
    assert "&lt;b&gt;" in model._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": "bougth"}, "Did you mean 'bought'"),
        ({"reward": "device"}, "--reward 'device="),
        ({"reward": "device=fone"}, "no row where device is 'fone'. Did you mean 'phone'"),
        ({"where": "device"}, "Write it as COLUMN=VALUE"),
        ({"where": "device=dsk"}, "Did you mean 'desk'"),
        ({"features": "age,bought"}, "'bought' is the reward"),
        ({"features": ""}, "no features"),
        ({"clusters": 0}, "--clusters is 0. Give a whole number from 1 to 64"),
        ({"clusters": "many"}, "--clusters is 'many'"),
        ({"clusters": "activity=2.5"}, "--clusters is '2.5'"),
        ({"clusters": "age=3"}, "'age', which is not a series"),
        ({"clusters": 3, "encoder": "mean"}, "makes no clusters"),
        ({"encoder": "means"}, "Did you mean 'mean'"),
        ({"risk": float("nan")}, "--risk is nan"),
        ({"risk": 5}, "between 0 and 1"),
        ({"max_groups": -1}, "--max-groups is -1"),
        ({"seed": -1}, "--seed is -1"),
    ],
)
def test_mistakes_name_their_fix(shop, options, message):
    with pytest.raises(UserError, match=message):
        fit(shop, **{"reward": "bought"} | options)


def test_a_missing_reward_is_not_taken_for_zero(shop):
    with pytest.raises(UserError, match="bought"):
        fit(shop.assign(bought=shop.bought.where(shop.index != 5)), reward="bought")


def test_the_letter_case_of_the_header_does_not_change_the_clusters(shop):
    lower, upper = (fit(data, reward="bought", clusters=7) for data in (shop, shop.rename(columns=str.upper)))
    assert lower.inputs[0].centroids == upper.inputs[0].centroids


def test_categories_match_in_any_letter_case(shop):
    untidy = shop.device.mask(shop.index % 3 == 0, shop.device.str.upper() + " ")
    tidy, model = (
        fit(shop.assign(device=d), reward="bought", features="device") for d in (shop.device, untidy)
    )
    assert (model.rules(), model.sizes) == (tidy.rules(), tidy.sizes)
    seen, shouted = (model.encode({"device": each}, 2) for each in (["phone", "desk"], ["Phone", " DESK"]))
    assert (shouted.groups.tolist(), shouted.fallbacks) == (seen.groups.tolist(), 0)
    phones = fit(shop.assign(device=untidy), reward="bought", features="age", where="device=Phone")
    assert phones.rows == (shop.device == "phone").sum()
