"""The two-column sheets that describe a dataset: groups.csv and pairs.csv."""

import csv
import unicodedata
from pathlib import Path

from thervis.errors import ThervisError
from thervis.files import cell_text


def read_sheet(path: Path, columns: tuple[str, str]) -> list[tuple[int, str, str]]:
    """The line number and two named cells of each row, as a spreadsheet may have saved them."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except (UnicodeError, OSError) as error:
        raise ThervisError(f"Cannot read {path} ({error}). Save it as CSV in UTF-8.") from error
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            header = [cell.casefold() for cell in _rows([line], delimiter, path)[0]]
            if set(columns) <= set(header):
                first, second = (header.index(column) for column in columns)
                rows = _rows(lines[start + 1 :], delimiter, path)
                return [
                    (number, padded[first], padded[second])
                    for number, cells in enumerate(rows, start + 2)
                    if any(padded := _padded(cells, header, path, number))
                ]
    raise ThervisError(f"{path} has no header line. Start it with: {','.join(columns)}")


def _rows(lines: list[str], delimiter: str, path: Path) -> list[list[str]]:
    try:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return [[cell_text(cell.strip()) for cell in row] for row in rows]
    except csv.Error as error:
        raise ThervisError(f"{path} is not valid CSV ({error}). Save it again.") from error


def _padded(cells: list[str], header: list[str], path: Path, number: int) -> list[str]:
    if any(cells[len(header) :]):
        raise ThervisError(
            f"{path}, line {number}: more cells than the header has. "
            "Put quotes around names that contain the separator."
        )
    return cells + [""] * (len(header) - len(cells))


def path_key(name: str) -> str:
    """A relative path in one spelling, however Windows or macOS wrote it."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
