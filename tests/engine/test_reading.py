"""Features that are read at one stroke are those that msgspec reads visit by visit."""

import json
import struct

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.engine.inbox.payloads import Payloads
from stream_app.engine.inbox.reading import FeatureReader
from stream_app.model.features import Feature

READER = FeatureReader([Feature("s", "series"), Feature("t", "series"), Feature("n", "number")])
ENCODERS = [
    lambda visit: json.dumps(visit).encode(),
    lambda visit: json.dumps(visit, indent="\t", separators=(" ,\r", " : ")).encode(),
    msgpack.packb,
    lambda visit: msgpack.packb(visit, use_single_float=True),
]
ordinary = st.floats(-1e30, 1e30).filter(lambda number: not 0 < abs(number) < 1e-30)
points = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**63), 2**64 - 1), st.integers(-300, 300), ordinary
)
plain = st.one_of(st.none(), st.lists(points, max_size=20))
odd = st.sampled_from([["1.5", 2], ["x"], [[1]], [{}], "[1]", 91, 5.5, {}, True, [1e-38, 1], ["null"]])


def joined(payloads):
    return Payloads.from_joined(bytearray().join(payloads), np.array(list(map(len, payloads))))


def visits(series):
    features = st.one_of(st.none(), st.dictionaries(st.sampled_from("stu"), series))
    return st.lists(
        st.fixed_dictionaries({"visitor_id": st.integers(0, 9)}, optional={"features": features}),
        min_size=1,
        max_size=5,
    )


def assert_alike(got, expected):
    assert got.visitor_ids == expected.visitor_ids
    assert {at: str(why) for at, why in got.refused.items()} == {
        at: str(why) for at, why in expected.refused.items()
    }
    for name in "st":
        assert got.columns[name].offsets.tolist() == expected.columns[name].offsets.tolist()
        np.testing.assert_allclose(got.columns[name].values, expected.columns[name].values, rtol=5e-16)


@pytest.fixture(scope="module")
def at_one_stroke():
    reader = FeatureReader([Feature("s", "series"), Feature("t", "series")])
    reader.read = None  # so that it cannot fall back
    return lambda payloads: reader.read_checked(joined(payloads))


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(events=visits(plain), encode=st.sampled_from(ENCODERS))
def test_plain_series_are_read_at_one_stroke(at_one_stroke, events, encode):
    payloads = list(map(encode, events))
    assert_alike(at_one_stroke(payloads), READER.read(payloads))


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(visits(st.one_of(plain, odd)), st.lists(st.sampled_from(ENCODERS), min_size=1, max_size=2))
def test_odd_series_and_mixed_formats_fare_as_they_would_alone(events, encoders):
    payloads = [encoders[number % len(encoders)](event) for number, event in enumerate(events)]
    assert_alike(READER.read_checked(joined(payloads)), READER.read(payloads))


def test_numbers_of_up_to_15_digits_are_exact(at_one_stroke):
    texts = [
        "0.1",
        "-23.57",
        "1E3",
        "2.5e-7",
        "1e+22",
        "-0",
        "123456789012345",
        "0.000000123456789012345",
        "0e0",
    ]
    read = at_one_stroke([b'{"visitor_id": 1, "features": {"s": [%s]}}' % ",".join(texts).encode()])
    assert read.columns["s"].values.tolist() == list(map(float, texts))


@pytest.mark.parametrize("number", ["1e999", "1e-320", "1e300", "1" + "0" * 200, "1e" + "9" * 30])
def test_extreme_numbers_are_left_to_msgspec(number):
    payloads = [b'{"visitor_id": 1, "features": {"s": [%s]}}' % number.encode()]
    assert_alike(READER.read_checked(joined(payloads)), READER.read(payloads))


def test_the_longest_messagepack_list_keeps_its_newest_points(at_one_stroke):
    series = struct.pack(">BI", 0xDD, 70_000) + bytes(n % 100 for n in range(70_000))
    payload = msgpack.packb({"visitor_id": 1, "features": {"s": None}})[:-1] + series
    assert at_one_stroke([payload]).columns["s"].values.tolist() == [n % 100 for n in range(70_000)][-1024:]
