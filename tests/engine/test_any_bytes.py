"""No input can stop a worker: whatever the bytes, each record gets exactly one result."""

import json

import msgpack
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app import fit
from stream_app.durations import DAY
from tests.engine.pipeline import START, Pipeline, experiment

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(),
    st.text(max_size=4),
    st.sampled_from([START, "test", "12.5", "1e999", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z"]),
)
values = st.one_of(scalars, st.lists(scalars, max_size=3))
fields = ("experiment", "visitor_id", "timestamp", "event", "value", "reward_id", "features")
features = st.dictionaries(st.sampled_from(["series", "number", "category"]), values)
events = st.builds(
    lambda own, changed: {"experiment": "test", "visitor_id": "v", "features": own} | changed,
    features,
    st.dictionaries(st.sampled_from(fields), values, max_size=2),
)
encoded = st.builds(
    lambda e, as_json: json.dumps(e).encode() if as_json else msgpack.packb(e), events, st.booleans()
)
damaged = st.builds(
    lambda data, at, part: data[:at] + part + data[at + 1 :],
    encoded,
    st.integers(0, 60),
    st.binary(max_size=2),
)


def test_every_visit_is_assigned_or_rejected_and_the_totals_stay_finite():
    rows = [
        {"series": [n % 2, 5 * (n % 2)], "number": n % 7, "category": "xy"[n % 2], "y": n % 2}
        for n in range(60)
    ]
    model = fit(pd.DataFrame(rows), reward="y", clusters=2)

    @settings(max_examples=250, deadline=None, derandomize=True, database=None)
    @given(st.lists(st.one_of(encoded, damaged), min_size=1, max_size=8))
    def check(payloads):
        p = Pipeline(experiment(model="m", policy="linucb", reward={"kind": "amount"}), model=model)
        for payload in payloads:
            p.send("visits", payload)
            p.send("rewards", payload)
        p.run(after=DAY)
        assert len(p.assignments) + sum(each.topic == "visits" for each in p.rejected) == len(payloads)
        assert abs(sum(cell.probability for cell in p.status().cells) - len(model.groups)) < 1e-9
        assert all(abs(cell.reward_sum) < 1e17 for cell in p.status().cells)

    check()
