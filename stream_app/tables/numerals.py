"""Numbers and series written as text. Each reader leaves null in the cells that it cannot read."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_app.arrays import Bools

Mark = Literal[".", ","]

ABSENT = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
NO_NUMBER = (*ABSENT, "none", "nil", "n.a.", "-", "–", "—", "?", ".")  # fine names for a category
TRUE, FALSE = ("true", "yes"), ("false", "no")

PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"
SERIES = r'(?is)^[\[{]\s*(([-+.\d]|"[-.\d]+"\s*[,\]]|null|nan|none).*)?[\]}]$'  # braces are PostgreSQL's
_CURRENCY = r"^([-+]?)[$€£¥]\p{Zs}?|\p{Zs}?[$€£¥]$"
_GROUPING = {".": r"[,'’\p{Zs}]", ",": r"[.'’\p{Zs}]"}


def matches(text: pa.Array, pattern: str) -> Bools:
    return _mask(pc.match_substring_regex(text, pattern))


def among(text: pa.Array, words: tuple[str, ...]) -> Bools:
    found = _mask(pc.less_equal(pc.binary_length(text), max(len(word.encode()) for word in words)))
    found[found] = _mask(pc.is_in(pc.ascii_lower(text.filter(found)), pa.array(words)))
    return found


def present(values: pa.Array) -> Bools:
    return _mask(values.is_valid())


def without(text: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.if_else(found, None, text) if (found := among(text, words)).any() else text


def are_identifiers(text: pa.Array) -> bool:
    """Whether these are whole numbers of which some would lose leading zeros or last digits as floats."""
    return bool(matches(text, r"^(0\d+|-?\d{16,})$").any() and not matches(text, r"\d[.,]\d").any())


def plain_numbers(text: pa.Array) -> pa.Array:
    """Numbers as programs write them."""
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return pc.if_else(matches(text, PLAIN), text, None).cast(pa.float64())


def numbers(text: pa.Array, mark: Mark) -> pa.Array:
    """Numbers as spreadsheets show them: this decimal mark, grouped thousands, currency and percent signs."""
    if mark == "." and (plain := plain_numbers(text)).null_count == text.null_count:
        return plain
    percent = matches(text, "%$")
    text = pc.replace_substring(pc.utf8_rtrim(text, "% \xa0\u202f"), "−", "-")
    text = pc.replace_substring_regex(text, _CURRENCY, r"\1")
    grouped = matches(text, rf"^[-+]?[1-9]\d{{0,2}}({_GROUPING[mark]}\d{{3}})+([{mark}]\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, _GROUPING[mark], ""), text)
    if mark == ",":
        text = pc.replace_substring(pc.if_else(matches(text, r"\."), None, text), ",", ".")
    return pc.divide(plain_numbers(text), np.where(percent, 100.0, 1.0))


def decimal_mark(text: pa.Array) -> Mark | None:
    """The mark under which more of the cells are numbers, if there is one."""
    point, comma = numbers(text, ".").null_count, numbers(text, ",").null_count
    return None if point == comma else "." if point < comma else ","


def series(text: pa.Array) -> pa.Array:
    """Cells like `[1, null, 0.5]`."""
    inside = pc.ascii_trim(text, "[]{} \t\r\n")
    lists = pc.split_pattern(pc.if_else(pc.equal(inside, ""), None, inside), ",")  # `[]` has no gap in it
    points = pc.ascii_trim(lists.values, ' "\t\r\n')
    unread = ~matches(text, r"^[\[{][^\[{]*[\]}]$")
    try:
        values = points.cast(pa.float64())
    except pa.ArrowInvalid:
        values = plain_numbers(points := without(points, NO_NUMBER))
        unread[np.asarray(pc.list_parent_indices(lists))[present(points) & ~present(values)]] = True
    return pa.LargeListArray.from_arrays(lists.offsets, values, mask=pa.array(unread))


def _mask(flags: pa.Array) -> Bools:
    return np.array(flags.fill_null(False), np.bool_)
