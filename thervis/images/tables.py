"""Temperature tables, as camera software and spreadsheets export them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from thervis.errors import ThervisError

MAX_MEGABYTES = 200
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null"}
_MARKS = str.maketrans({",": ".", "\N{MINUS SIGN}": "-"})
_EXPORT_AGAIN = "Export the table again, with one row of temperatures on each line."


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]


def read_table(path: Path) -> np.ndarray:
    """The block of numbers in a text file, without any header lines or row and column numbers."""
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise ThervisError(
            f"{path} is over the {MAX_MEGABYTES} MB limit for tables. Export a TIFF."
        )
    # Only header lines can hold other than ASCII, so their encoding does not matter.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ThervisError(
            f"{path} is neither a readable image nor a UTF-8 table. "
            "Export the frame as TIFF, or as CSV in UTF-8 rather than UTF-16."
        )
    try:
        rows = _split(text.splitlines())
    except csv.Error as error:
        raise ThervisError(f"{path} is not a table ({error}). {_EXPORT_AGAIN}") from error
    empty_lines = [row.line for row in rows if not any(row.cells)]
    rows = _below_header([row for row in rows if any(row.cells)], path)
    # FLIR Tools puts "Frame 1" before the first row, and an empty cell before the others.
    if not any(_is_value(row.cells[0]) for row in rows):
        rows = [_Row(row.line, row.cells[1:]) for row in rows]
    values = _parse(rows, path)
    # In a masked frame, a row of empty cells is a masked row. In any other it is a spacer.
    if np.isnan(values[1:]).any():
        inside = [line for line in empty_lines if rows[0].line < line < rows[-1].line]
        values = np.insert(values, np.searchsorted([r.line for r in rows], inside), np.nan, axis=0)
    values = _without_numbering(values)
    if min(values.shape) < 2:
        raise ThervisError(f"{path} has a single row or column of numbers. {_EXPORT_AGAIN}")
    return values


def _split(lines: list[str]) -> list[_Row]:
    # The longest line is a row of temperatures; header lines may use any punctuation.
    longest = max(lines, key=lambda line: len(re.findall(r"\d+", line)), default="").strip()
    delimiter = next((mark for mark in "\t;|" if mark in longest), ",")
    if delimiter == "," and (re.search(r"\d +-?\d", longest) or "," not in longest):
        split = [line.split() for line in lines]
    else:
        split = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
    rows = [_Row(number, [cell.strip() for cell in cells]) for number, cells in enumerate(split, 1)]
    return [row for row in rows if len(row.cells) > 1 or any(row.cells)]


def _below_header(rows: list[_Row], path: Path) -> list[_Row]:
    """The rows from the first one that is mostly numbers across the table's width."""
    counts = [sum(map(_is_value, _trimmed(row.cells))) for row in rows]
    widest = max(counts, default=0)
    if widest < 2:
        raise ThervisError(
            f"{path} is neither a readable image nor a table of temperatures. "
            "Export the frame as TIFF or CSV."
        )
    start = next(index for index, count in enumerate(counts) if count > widest / 2)
    # A frame may begin with rows that are mostly masked out. Header lines have words in them.
    width = len(rows[start].cells)
    while start and len(rows[start - 1].cells) == width and _is_data(rows[start - 1]):
        start -= 1
    return rows[start:]


def _parse(rows: list[_Row], path: Path) -> np.ndarray:
    width = max(len(_trimmed(row.cells)) for row in rows)
    values = np.empty((len(rows), width), np.float32)
    for index, row in enumerate(rows):
        if len(row.cells) < width:
            raise ThervisError(
                f"{path}, line {row.line}: {len(row.cells)} values where other rows have {width}. "
                "Keep one whole frame in the file, with nothing below it."
            )
        for column, cell in enumerate(row.cells[:width]):
            if (value := _value(cell)) is None:
                raise ThervisError(
                    f"{path}, line {row.line}: {cell!r} is not a number. {_EXPORT_AGAIN}"
                )
            values[index, column] = value
    _refuse_ambiguous_commas(rows, values, path)
    return values


def _refuse_ambiguous_commas(rows: list[_Row], values: np.ndarray, path: Path) -> None:
    """Decimal commas in a comma-separated file read as whole degrees between their fractions."""
    if values.shape[1] % 2 or values.size < 32 or not (values == np.rint(values)).all():
        return
    if not all(cell.isdecimal() for cell in rows[0].cells[1 : values.shape[1] : 2]):
        return
    neighbours = np.abs(np.diff(values, axis=1)).mean()
    if neighbours > 5 * np.abs(np.diff(values[:, ::2], axis=1)).mean() + 1:
        raise ThervisError(
            f"{path}, line {rows[0].line}: commas seem to mark both decimals and columns. "
            "Export it with semicolons or decimal points."
        )


def _without_numbering(values: np.ndarray) -> np.ndarray:
    """Drop a first row or column that only counts 0, 1, 2 or 1, 2, 3."""

    def counts(line: np.ndarray) -> bool:
        return len(line) > 3 and line[0] in (0, 1) and bool((np.diff(line) == 1).all())

    if counts(values[0]) or counts(values[0, 1:]):
        values = values[1:]
    if len(values) and counts(values[:, 0]):
        values = values[:, 1:]
    return values


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _value(cell: str) -> float | None:
    try:
        return float(cell.translate(_MARKS))
    except ValueError:
        return np.nan if cell.lower() in _MISSING else None


def _is_value(cell: str) -> bool:
    return cell != "" and _value(cell) is not None


def _is_data(row: _Row) -> bool:
    return all(_value(cell) is not None for cell in row.cells)
