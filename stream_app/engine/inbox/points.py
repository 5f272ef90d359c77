"""Series straight from their bytes. As Python lists of floats, they would be a third of a visit's cost.

The bytes are well formed, since msgspec has just skipped over them. Only plain lists of numbers, booleans
and nulls are read here. Whatever else a series may be is for msgspec to accept or refuse.
"""

from collections.abc import Iterable

import numpy as np
from msgspec import Raw

from stream_app.arrays import Bytes, Floats, Ints
from stream_app.kernels import in_place, subroutine
from stream_app.model.features import Series

NIL, FALSE, TRUE, FLOAT32, FLOAT64, UINT8, INT8, INT64, ARRAY16, ARRAY32 = (
    b"\xc0\xc2\xc3\xca\xcb\xcc\xd0\xd3\xdc\xdd"
)
OPEN, CLOSE, COMMA, MINUS, PLUS, POINT, ZERO, NINE, LOWER_E, UPPER_E, N, T, F = b"[],-+.09eEntf"
ABSENT = Raw(bytes([NIL]))  # no JSON starts so, which lets it stand for a missing series in both formats

_POWERS = 10.0 ** np.arange(100)


def plain_series(lists: Iterable[Raw], count: int, *, packed: bool) -> Series:
    """Raises ValueError unless every one is plain."""
    data = np.frombuffer(bytearray().join(lists), np.uint8)
    points, offsets = np.empty(len(data)), np.zeros(count + 1, np.int64)
    if not (_from_messagepack if packed else _from_json)(data, points, offsets):
        raise ValueError("not a plain list of numbers")
    return Series.from_arrays(points, offsets)


@in_place
def _from_json(data: Bytes, points: Floats, offsets: Ints) -> bool:
    at = count = 0
    for row in range(1, len(offsets)):
        if data[at] == OPEN:
            at += 1
            while data[at] != CLOSE:
                byte = data[at]
                if ZERO <= byte <= NINE or byte == MINUS:
                    points[count], at = _decimal(data, at)
                    if np.isnan(points[count]):
                        return False
                    count += 1
                elif byte <= COMMA and byte != ord('"'):  # a comma, or white space
                    at += 1
                elif byte in (N, T, F):
                    points[count] = np.nan if byte == N else byte == T
                    at, count = at + 4 + (byte == F), count + 1
                else:
                    return False
        elif data[at] == N:
            at += 3
        elif data[at] != NIL:
            return False
        offsets[row], at = count, at + 1
    return True


@subroutine
def _decimal(data: Bytes, at: int) -> tuple[float, int]:
    """A JSON number, or NaN if its exponent is extreme, and where it ends.

    Up to 15 digits and 10^±22 give the nearest float (Clinger, 1990). Others may miss it by a bit or two.
    """
    is_negative = data[at] == MINUS
    at += is_negative
    digits = scale = past_point = 0
    while ZERO <= data[at] <= NINE or data[at] == POINT:
        if data[at] == POINT:
            past_point = 1
        elif digits < 10**17:
            digits, scale = 10 * digits + data[at] - ZERO, scale - past_point
        else:
            scale += 1 - past_point
        at += 1
    if data[at] in (LOWER_E, UPPER_E):
        exponent, sign = 0, -1 if data[at + 1] == MINUS else 1
        at += 2 if data[at + 1] in (MINUS, PLUS) else 1
        while ZERO <= data[at] <= NINE:
            exponent, at = min(10 * exponent + data[at] - ZERO, 10**9), at + 1
        scale += sign * exponent
    if abs(scale) >= len(_POWERS):
        return np.nan, at
    size = digits / _POWERS[-scale] if scale < 0 else digits * _POWERS[scale]
    return -size if is_negative else size, at


@in_place
def _from_messagepack(data: Bytes, points: Floats, offsets: Ints) -> bool:
    at = count = 0
    for row in range(1, len(offsets)):
        kind, at = data[at], at + 1
        if kind in (ARRAY16, ARRAY32):
            length, at = _big_endian(data, at, 2 if kind == ARRAY16 else 4)
        elif kind >> 4 == 0x9 or kind == NIL:
            length = kind & 0xF
        else:
            return False
        for point in range(count, count + length):
            kind, at = data[at], at + 1
            if kind < 0x80 or kind >= 0xE0:
                points[point] = np.int8(kind)
            elif kind == FLOAT64:
                bits, at = _big_endian(data, at, 8)
                points[point] = np.int64(bits).view(np.float64)
            elif kind == FLOAT32:
                bits, at = _big_endian(data, at, 4)
                points[point] = np.int32(bits).view(np.float32)
            elif UINT8 <= kind <= INT64:
                size = 1 << (kind & 3)
                bits, at = _big_endian(data, at, size)
                spare = 64 - 8 * size
                points[point] = float(np.uint64(bits)) if kind < INT8 else bits << spare >> spare
            elif kind in (NIL, FALSE, TRUE):
                points[point] = np.nan if kind == NIL else kind == TRUE
            else:
                return False
        offsets[row] = count = count + length
    return True


@subroutine
def _big_endian(data: Bytes, at: int, size: int) -> tuple[int, int]:
    bits = 0
    for place in range(at, at + size):
        bits = bits << 8 | data[place]
    return bits, at + size
