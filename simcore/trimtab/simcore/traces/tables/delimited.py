"""Split delimited text into columns of strings.

Arrow does it when the rows are regular. Otherwise the csv module does, which also knows line numbers.
"""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trimtab.scoring.errors import InputError

MAX_COLUMNS = 1000
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 100
_HEADER_WITHIN_BYTES = 2**17 - 1  # the csv module's limit on a cell
_BATCH_ROWS = 100_000


class DelimitedText:
    """UTF-8 text whose header is the early line with the most titles that `is_known` accepts."""

    def __init__(self, content: bytes, path: Path, is_known: Callable[[str], bool]) -> None:
        self._path = path
        lines = content[:_HEADER_WITHIN_BYTES].splitlines(keepends=True)[:_HEADER_WITHIN_LINES]
        if not any(line.strip() for line in lines):
            raise InputError(f"{path}: is empty; it needs at least a line of column names")
        readings = [
            (number, delimiter, _split(line, delimiter))
            for number, line in enumerate(lines, 1)
            if line.strip()
            for delimiter in _DELIMITERS
        ]
        self.header_line, self.delimiter, self.titles = max(
            readings, key=lambda reading: sum(map(is_known, reading[2]))
        )
        if len(self.titles) > MAX_COLUMNS:
            raise InputError(f"{path}, line {self.header_line}: more than {MAX_COLUMNS:,} columns")
        self._content, self._body_start = content, sum(map(len, lines[: self.header_line]))

    def columns(self, max_rows: int) -> list[pa.ChunkedArray]:
        """One per title, without blank rows and comments."""
        if max(self._content.count(b"\n"), self._content.count(b"\r")) > max_rows + _HEADER_WITHIN_LINES:
            raise InputError(f"{self._path}: has more than the limit of {max_rows:,} rows")
        table = self._split_quickly()
        return list((self._split_carefully() if table is None else table).columns)

    def line_of(self, row: int) -> int:
        return next(islice(self._records(), row, None))[0]

    def _split_quickly(self) -> pa.Table | None:
        content = self._content
        # Arrow would swallow the rows after an unclosed quote, and keep a quote that follows a space.
        if b'"' in content and (content.count(b'"') % 2 or f'{self.delimiter} "'.encode() in content):
            return None
        schema = self._schema()
        try:
            table = pa.csv.read_csv(
                pa.BufferReader(pa.py_buffer(content).slice(self._body_start)),
                pa.csv.ReadOptions(column_names=schema.names),
                pa.csv.ParseOptions(delimiter=self.delimiter),
                pa.csv.ConvertOptions(column_types=schema),
            )
        except pa.ArrowInvalid:
            return None
        skipped = pc.match_substring_regex(table.column(0), r"^\s*(#|$)")
        if not pc.any(skipped).as_py():
            return table
        for column in table.columns[1:]:
            skipped = pc.and_(skipped, pc.match_substring_regex(column, r"^\s*$"))
        return None if b"#" in content else table.filter(pc.invert(skipped))

    def _split_carefully(self) -> pa.Table:
        schema, records = self._schema(), self._records()
        batches = []
        while rows := [cells for _, cells in islice(records, _BATCH_ROWS)]:
            batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema=schema))
        return pa.Table.from_batches(batches, schema)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line, and exactly one cell per title."""
        body = io.BytesIO(self._content)
        body.seek(self._body_start)
        text = io.TextIOWrapper(body, encoding="utf-8", newline="")
        reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        width, line = len(self.titles), self.header_line + 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells) and not self._is_comment(cells):
                    if any(cell.strip() for cell in cells[width:]):
                        raise InputError(
                            f"{self._path}, line {line}: has {len(cells)} cells under {width} column names; "
                            f"put quotes around a value that holds {self.delimiter!r}"
                        )
                    yield line, (cells + [""] * width)[:width]
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self._path}, line {line}: a quote or cell does not end ({error})") from None

    def _is_comment(self, cells: list[str]) -> bool:
        """A full row is data even if it starts with #, since a name may."""
        filled = sum(bool(cell.strip()) for cell in cells)
        return cells[0].lstrip().startswith("#") and (filled == 1 or len(cells) != len(self.titles))

    def _schema(self) -> pa.Schema:
        return pa.schema([(str(index), pa.string()) for index in range(len(self.titles))])


def _split(line: bytes, delimiter: str) -> list[str]:
    return next(csv.reader([line.decode(errors="replace")], delimiter=delimiter, skipinitialspace=True))
