import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from stream_app.errors import UserError
from stream_app.events import Reward, Visit
from stream_app.tables import cells, delimited, files
from stream_app.tables.events import events_of
from stream_app.tables.json_rows import LINES_AT_ONCE
from stream_app.tables.table import read_table

RECORDS = [
    {"id": "007", "device": "phone", "spend": 1234.5, "pages": [1, None, 0.5], "member": True},
    {"id": "010", "device": None, "spend": None, "pages": [], "member": False},
    {"id": "123", "device": "télé", "spend": -2, "pages": None, "member": True},
]
CLEAN = """id,device,spend,pages,member
007,phone,1234.5,"[1, null, 0.5]",true
010,,,[],false
123,télé,-2,,true
"""
SEMICOLONS = (
    "id;device;spend;pages;member\n007;phone;1234,5;[1, null, 0.5];TRUE\n010;;;[];FALSE\n123;télé;-2;;TRUE"
)
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
MARCH_14 = datetime(2024, 3, 14, tzinfo=UTC).timestamp() * 1000
HOUR = 3_600_000


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="visits.csv"):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return read_table(tmp_path / name)

    return save_and_read


@pytest.fixture
def column(read):
    """A file whose column `x` holds these cells."""
    return lambda *cells, sep=",": read(f"n{sep}x\n" + "".join(f'1{sep}"{cell}"\n' for cell in cells))


def assert_is_the_sample(table):
    assert [table.kind(n) for n in RECORDS[0]] == ["category", "category", "number", "series", "category"]
    assert table.categories("id") == ["007", "010", "123"]
    assert table.column("device", "category") == ["phone", None, "télé"]
    assert_array_equal(table.column("spend", "number"), [1234.5, np.nan, -2])
    pages = table.column("pages", "series")
    assert (list(pages.values), list(pages.offsets)) == ([1, 0.5], [0, 2, 2, 2])
    assert list(table.numbers("member", required=True)) == [1, 0, 1]
    assert table.categories("member") == ["true", "false", "true"]
    assert [list(r.values()) for r in table.records()] == [list(r.values()) for r in RECORDS]


SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234,5", "1.234,50 €"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"'),
    "title": "Visitors, March\n\n" + CLEAN,
    "padded title": "Visitors;;;;\nExported:;2024-03-14;;;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "header case": CLEAN.replace("id,device", " ID , Device"),
    "null spellings": CLEAN.replace("010,,", "010,NULL,NA").replace("-2,", "-2,#N/A").replace("null", "nan"),
    "space before quotes": CLEAN.replace("phone", ' "phone"'),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "postgresql": CLEAN.replace("[", "{").replace("]", "}"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_csv_reads_alike_however_it_was_saved(read, way):
    assert_is_the_sample(read(SAVED_AS[way]))


@pytest.mark.parametrize("packing", ["", ".gz"])
def test_every_format_reads_alike_even_with_a_pattern_for_a_name(read, packing):
    parquet = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(RECORDS), parquet, row_group_size=2)
    texts = {"CSV": CLEAN, "jsonl": JSON_LINES, "json": json.dumps(RECORDS, indent=1)}
    for suffix, content in {**texts, "parquet": bytes(parquet.getvalue())}.items():
        assert_is_the_sample(read(content, f"visits [1]*.{suffix}{packing}"))


def test_a_file_read_in_many_parts_is_judged_whole(read, monkeypatch):
    for module, size in ((files, "BLOCK_BYTES"), (delimited, "PART_BYTES"), (cells, "BYTES_AT_ONCE")):
        monkeypatch.setattr(module, size, 200)
    rows = "".join(f'1.234;"two\nlines";[{n}, 1]\n' for n in range(100))
    table = read(f"x;note;s\n{rows}\n0,5;;[oops]\n")
    assert list(table.numbers("x")) == [1234] * 100 + [0.5]
    assert table.categories("note") == ["two\nlines"] * 100 + [None]
    series = table.take(range(99, -1, -1)).series("s")
    assert [list(series[row]) for row in range(100)] == [[n, 1] for n in range(99, -1, -1)]
    with pytest.raises(UserError, match="row 103, column 's'"):
        table.series("s")


def test_a_named_pandas_index_is_read_as_columns():
    frame = pd.DataFrame(RECORDS)
    table = read_table(frame.set_index(["id", "device"]))
    assert (table.names, table.categories("id")) == (list(frame), ["007", "010", "123"])
    assert read_table(frame.set_index("id", drop=False)).names == list(frame)


def test_data_frames_read_alike():
    arrow = pa.Table.from_pylist(RECORDS)
    # Polars hands its columns over as views and large lists.
    polars_types = [pa.string_view(), pa.string_view(), pa.float32(), pa.large_list(pa.float32()), pa.bool_()]
    as_polars = arrow.cast(pa.schema(zip(arrow.column_names, polars_types, strict=True)))
    for frame in (arrow, as_polars, pd.DataFrame(RECORDS), arrow.to_pandas(), read_table(arrow)):
        assert_is_the_sample(read_table(frame))


def test_the_types_that_frames_and_warehouses_use():
    frame = {"bin": pd.cut([1, 9], [0, 5, 10]), "tier": pd.Categorical([1, 2]), "odd": [np.int8(1), "a"]}
    table = read_table(pd.DataFrame(frame))
    assert [table.categories(name) for name in frame] == [["(0, 5]", "(5, 10]"], ["1", "2"], ["1", "a"]]
    assert table.kind("tier") == "category"
    row = {"id": Decimal(2**63 - 1), "price": Decimal("1.10"), "on": date(2024, 3, 14), "key": b"\xff"}
    table = read_table(pa.Table.from_pylist([row]))
    assert list(table.records()) == [{"id": 2**63 - 1, "price": 1.1, "on": MARCH_14, "key": "/w=="}]
    assert table.kind("key") == "category"


def test_names_are_found_in_any_case_and_mistakes_get_a_suggestion(read):
    table = read("Reward,xy,XY\n1,2,3\n")
    assert (table.find(" reward "), table.find("XY")) == ("Reward", "XY")
    assert (table.has("REWARD"), table.has("z")) == (True, False)
    with pytest.raises(UserError, match=r"visits.csv has no column 'rewrd'. Did you mean 'Reward'"):
        table.find("rewrd")
    with pytest.raises(UserError, match="both 'xy' and 'XY'"):
        table.find("Xy")


def test_a_stray_word_is_an_error_only_where_it_is_used(read):
    table = read("Title\nx,y\n1,5\n\noops,6\n3,\n")
    assert table.kind("x") == "number"
    assert list(table.take([2, 0]).numbers("x")) == [3, 1]
    with pytest.raises(UserError, match="row 5, column 'x': 'oops' is not a number"):
        table.take([False, True, True]).numbers("x")
    with pytest.raises(UserError, match="row 6, column 'y': the empty cell must be a finite number"):
        table.numbers("y", required=True)


@pytest.mark.parametrize("cell", ["[1, oops]", "[1 2]", "[1, 2", "3", "[[1], [2]]"])
def test_a_broken_series_is_named(column, cell):
    table = column("[1]", cell, "[2, 3]")
    assert table.kind("x") == "series"
    with pytest.raises(UserError, match=r"row 3, column 'x': .* is not a series"):
        table.series("x")


@pytest.mark.parametrize(
    "cells", [("007", "7"), ("12345678901234567890", "1"), ("9007199254740993", "2"), ("[0,5)", "[5,9)")]
)
def test_labels_that_resemble_numbers_stay_exact(column, cells):
    table = column(*cells)
    assert table.kind("x") == "category"
    assert table.categories("x") == [record["x"] for record in table.records()] == list(cells)


@pytest.mark.parametrize("distinct", [3, 2000])
def test_categories_are_spelled_alike_however_many_there_are(distinct):
    numbers = [float(n % distinct) for n in range(2000)]
    table = read_table(pa.table({"float": [*numbers, None], "text": [*map(str, numbers), None]}))
    expected = [*(str(n % distinct) for n in range(2000)), None]
    assert table.categories("float") == table.categories("text") == expected


def test_na_is_missing_except_among_other_codes(column):
    assert column("phone", "NA", "none").categories("x") == ["phone", None, "none"]
    assert column("EU", "NA", "APAC").categories("x") == ["EU", "NA", "APAC"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("1,234", "0,5"), [1.234, 0.5]),
        (("1,234", "1,234,567"), [1234, 1234567]),
        (("1.234", "2,5"), [1234, 2.5]),
        (("1.234", "2.345"), [1.234, 2.345]),
        (("1 234,5", "−3"), [1234.5, -3]),
        (("12.5%", "1e-3"), [0.125, 0.001]),
        (("Yes", "no"), [1, 0]),
    ],
)
def test_numbers_as_spreadsheets_show_them(column, cells, expected):
    assert list(column(*cells).numbers("x")) == expected


def test_an_ambiguous_number_is_settled_by_other_columns_or_refused(read, column):
    assert list(read("x\ty\n1.234\t0,5\n").numbers("x")) == [1234]
    assert list(read('x,y\n"1,234",0.5\n').numbers("x")) == [1234]
    for table in (column("1,234", "5"), column("1.234", "5", sep=";")):
        with pytest.raises(UserError, match=r"row 2, .* decimal mark or a thousands separator"):
            table.numbers("x")


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        *[
            (day, 0)
            for day in ("2024-03-14", "2024/03/14", "14/03/2024", "3/14/24", "14.03.2024", "14-Mar-24")
        ],
        *[(f"2024-03-14{at}", 15.5) for at in ("T15:30:00Z", " 15:30", "T17:30:00.000+02:00", " 3:30 PM")],
        *[
            (f"2024-03-14 {at}", 15.5)
            for at in ("15:30:00 UTC", "08:30:00.000 -0700", "21:00+05:30", "16:30+01")
        ],
        ("3/14/2024 12:30 AM", 0.5),
        ("14 March 2024, 12:30\u202fpm", 12.5),
        ("March 14, 2024 3:30 PM", 15.5),
        ("Thu, 14 Mar 2024 15:30:00 GMT", 15.5),
        *[(int(MARCH_14 / 1000) * per_second, 0) for per_second in (1, 10**3, 10**6, 10**9)],
    ],
)
def test_times_in_their_usual_spellings(column, cell, hours):
    assert_array_equal(column(cell, "").times("x"), [MARCH_14 + hours * HOUR, np.nan])


def test_a_placeholder_of_zero_does_not_turn_seconds_into_milliseconds(column):
    seconds = int(MARCH_14 / 1000)
    assert list(column(seconds, 0, seconds + 1).times("x")) == [MARCH_14, 0, MARCH_14 + 1000]


def test_typed_times_keep_their_zone():
    times = pd.to_datetime(["2024-03-14 01:00", None]).tz_localize("Europe/Paris")
    assert_array_equal(read_table(pd.DataFrame({"at": times})).times("at"), [MARCH_14, np.nan])


def test_one_clear_date_settles_the_order_for_its_column(column):
    assert column("03/01/2024", "03/14/2024").take([0]).times("x") == MARCH_14 - 13 * 24 * HOUR


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/01/2024", "01/02/2024"), "row 3, .* day first or month first"),
        (("14/03/2024", "03/14/2024"), "row 3, .* not a time like the others"),
        (("2024-03-14", "2024-02-30"), "row 3, .* not a time"),
        (("2024-03-14", "2024-03-14 10:00 soon"), "row 3, .* not a time"),
        (("2024-03-14", "2024-03-14 25:00"), "row 3, .* not a time"),
        (("14/03/2024", "14/03/202"), "row 3, .* not a time"),
        (("45365", "45366.5"), "a day or a count of milliseconds"),
        (("20240314",), "a day or a count of milliseconds"),
    ],
)
def test_doubtful_times_are_refused(column, cells, message):
    with pytest.raises(UserError, match=message):
        column(*cells).times("x")


def test_json_lines_lose_nothing(read):
    early = {"id": 1, "mixed": 1.5, "about": {"a": 1}}
    late = {"id": 2**70, "mixed": True, "about": {"b": [None, "2024-03-14"]}, "late": "2024-03-14"}
    table = read((json.dumps(early) + "\n") * 30_000 + json.dumps(late), "events.jsonl")
    first, last = table.take([0, -1]).records()
    assert json.dumps([first, last]) == json.dumps([early | {"late": None}, late])
    assert table.categories("id")[-1] == str(2**70)


@pytest.mark.parametrize(
    ("early", "late"), [(1, 0.5), (2**53 + 1, 0.5), (1, True), (1, "a"), ([], [0.5]), (None, {"a": 1})]
)
def test_a_json_field_may_change_its_type_late_in_the_file(read, early, late):
    lines = (json.dumps({"x": early}) + "\n") * LINES_AT_ONCE + json.dumps({"x": late})
    first, last = read(lines, "events.jsonl").take([0, -1]).records()
    assert (first["x"], repr(last["x"])) == (early, repr(late))


def test_json_lines_with_pythons_nan_and_a_stray_word(read):
    table = read('{"x": 1, "s": [1, NaN]}\n\n{"x": "oops"}\n{"x": 3}\n', "visits.jsonl")
    assert list(table.series("s").values) == [1]
    assert table.kind("x") == "number"
    with pytest.raises(UserError, match="row 3, column 'x': 'oops'"):
        table.numbers("x")


def test_a_reward_with_no_value_is_not_taken_for_1(read):
    with pytest.raises(UserError, match="row 3, column 'value': the empty cell"):
        events_of(read("visitor_id,value\na,12.5\nb,\n"), Reward)


def test_a_visits_features_take_the_spelling_that_the_groups_use(read):
    [visit] = events_of(read("VISITOR_ID,SPEND,Other\na,12.5,x\n"), Visit, "shop", ["spend", "absent"])
    assert visit == {"visitor_id": "a", "experiment": "shop", "features": {"spend": 12.5, "Other": "x"}}


def test_a_header_alone_is_an_empty_table(read):
    for table in (read("x,y"), read("x,y\n1,2\n").take([])):
        assert (len(table), table.names, list(table.records())) == (0, ["x", "y"], [])
        assert [len(table.column("x", kind)) for kind in ("series", "number", "category")] == [0, 0, 0]
        assert len(table.times("x")) == 0


def test_long_rows_and_cells_of_several_lines(read):
    series = json.dumps([0.123456789] * 1000)
    table = read(",".join(f"s{n}" for n in range(12)) + "\n" + ",".join([f'"{series}"'] * 12))
    assert len(table.series("s11").values) == 1000
    assert read('x,note\n1,"two\nlines"\n#2,b\n').categories("note") == ["two\nlines", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "x,y\n1,2\n\n3\n", r"row 4: the header \(row 1\) has 2 cells, but '3' has 1"),
        ("a.csv", "x,s\n1,[1, 2, 3, 4]\n2,[5, 6, 7, 8]\n", "row 2: .* double quotes around"),
        ("a.csv", 'x,y\n1,"a\n2,b\n3,c\n', "row 2: a double quote is never closed"),
        ("a.csv", 'x,y\n1,"a\n2,"b\n3,c\n', "row 2: a double quote is never closed"),
        ("a.csv", 'x,y\n1,a\n2,"b\n', "row 3: a double quote is never closed"),
        ("a.csv", 'x,"y\n1,a\n', "row 1: a double quote is never closed"),
        ("a.csv", "id,y\na,1\nb,2\nTotal,3\n", "row 4: 'Total' looks like a sum"),
        ("a.csv", "x,x\n1,2\n", "two columns named 'x'"),
        ("a.csv", "x\né\n".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("a.csv", " \n", "is empty"),
        ("a.jsonl", '{"x": 1}\n{"x": \n', "row 2: .* is not a whole JSON object"),
        ("a.jsonl", '{"x": "\\ud800"}\n', "row 1: .* is not a whole JSON object"),
        ("a.json", '[{"x": 1},', "is not one JSON array"),
        ("a.parquet", "x,y\n", "cannot be read"),
        ("a.xlsx", "PK", "Save it as CSV"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(content, name)


def test_what_is_no_table_is_refused(tmp_path):
    cut = tmp_path / "cut.csv.gz"
    cut.write_bytes(gzip.compress(CLEAN.encode())[:-20])
    for source in (tmp_path / "missing.csv", tmp_path, cut):
        with pytest.raises(UserError, match=r"cannot be read: .* Give a local CSV"):
            read_table(source)
    with pytest.raises(UserError, match="list is not a table"):
        read_table([1, 2])
