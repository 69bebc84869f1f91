"""Writing files whole or not at all, and tables that spreadsheets open safely."""

import csv
import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from thervis.errors import ThervisError

type PathLike = str | os.PathLike[str]

# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden name to write to, then rename it to `path`.

    `durable` also flushes it to the disk first, so that it survives a power cut.
    """
    draft = path.with_name(f".{secrets.token_hex(4)}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if durable:
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ThervisError(
            f"Cannot write {path} ({error.strerror or error}). Choose another place or free space."
        ) from error


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run gets a leading apostrophe."""
    with (
        atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_as_cell, row) for row in (header, *rows))


def _as_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def cell_text(cell: str) -> str:
    """Undo the apostrophe that `write_csv` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def require_file(path: PathLike) -> Path:
    """The path, if it is a file with something in it."""
    path = Path(path)
    if path.is_dir():
        raise ThervisError(f"{path} is a folder. Give one file.")
    if not path.is_file():
        raise ThervisError(f"{path} does not exist. Check the path.")
    if path.stat().st_size == 0:
        raise ThervisError(f"{path} is empty (0 bytes). Copy it again or remove it.")
    return path


def refuse_web_page(path: Path) -> None:
    """A failed download often leaves the host's error page under the file's name."""
    try:
        with path.open("rb") as file:
            start = file.read(512).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    except OSError as error:
        raise ThervisError(f"{path} may not be read. Check its permissions.") from error
    if start.startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise ThervisError(
            f"{path} is an HTML page, not the file itself. Download it in a browser."
        )


def digest(path: Path) -> str:
    """A short name for a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
