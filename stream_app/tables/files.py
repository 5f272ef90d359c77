"""Files → sheets, whatever their format and packing."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from stream_app.errors import UserError
from stream_app.tables import delimited, json_rows
from stream_app.tables.frames import read_frame
from stream_app.tables.sheet import Sheet

BLOCK_BYTES = 1 << 20  # of text, whose decoded rows then stay in the processor's cache
PARQUET_ROWS = 65_536  # decoded at once, which takes several times their size


def read_file(path: Path) -> Sheet:
    with opened(path) as file:
        if is_parquet(path):
            reader = parquet_reader(file)
            batches = reader.iter_batches(PARQUET_ROWS, use_threads=False)
            return read_frame(pa.Table.from_batches(batches, reader.schema_arrow), str(path))
        json, blocks = text_of(file, path)
        return (json_rows.read_sheet if json else delimited.read_sheet)(blocks, str(path))


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """A file, unzipped. Any failure to read it, here or in the block, is put in the user's terms."""
    if (suffix := _suffix(path)) in (".xlsx", ".xls", ".ods", ".zip"):
        raise UserError(f"{path}: {suffix} files cannot be read. Save it as CSV, JSON Lines or Parquet.")
    try:
        # Python opens the file, so that a name is never taken for a URL or a pattern.
        with path.open("rb") as file:
            zipped = path.suffix.lower() == ".gz"
            yield io.BufferedReader(pa.input_stream(file, compression="gzip")) if zipped else file
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UserError(
            f"{path} cannot be read: {cause}. Give a local CSV, JSON Lines or Parquet file."
        ) from None


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_parquet(path: Path) -> bool:
    return _suffix(path) in (".parquet", ".pq")


def parquet_reader(file: BinaryIO) -> pa.parquet.ParquetFile:
    return pa.parquet.ParquetFile(file if file.seekable() else pa.BufferReader(file.read()))


def text_of(file: BinaryIO, path: Path) -> tuple[bool, Iterator[bytes]]:
    """Whether it is JSON, and its blocks of whole lines. Archives often have no suffix to go by."""
    blocks = _blocks(file, path)
    first = next(blocks)
    json = (
        _suffix(path) in (".jsonl", ".ndjson", ".json")
        or first.startswith(b'{"')
        or json_rows.is_array(first)
    )
    return json, chain([first], blocks)


def _blocks(file: BinaryIO, path: Path) -> Iterator[bytes]:
    data = (file.read(BLOCK_BYTES) + file.readline()).removeprefix(codecs.BOM_UTF8)
    if not data or data.isspace():
        raise UserError(f"{path} is empty. Give a file that has rows.")
    lines = 0
    while data:
        try:
            data.decode()  # only to refuse other encodings, with a line number
        except UnicodeDecodeError as error:
            line = lines + data.count(b"\n", 0, error.start) + 1
            raise UserError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
        yield data
        lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        data = file.read(BLOCK_BYTES) + file.readline()
