"""Finding the images below a folder."""

from pathlib import Path

from thervis.errors import ThervisError
from thervis.images.photos import open_image

_IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".heic", ".heif", ".gif", ".pgm", ".ppm"),
}
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".asc"}
_NOT_TABLES = {"groups", "pairs", "readme", "license", "licence", "notes", "classes", "labels"}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def find_images(folder: Path, thermal: bool = False) -> list[Path]:
    """Every image below a folder, sorted. With `thermal`, temperature tables too."""
    return sorted(path for path in _files(folder, ()) if _is_image(path, thermal))


def entries(folder: Path) -> list[Path]:
    """A folder's contents, less what operating systems leave there."""
    try:
        found = sorted(folder.iterdir())
    except OSError as error:
        raise ThervisError(f"Cannot list {folder} ({error.strerror}). Check the path.") from error
    return [p for p in found if not p.name.startswith(".") and p.name not in _SYSTEM_FOLDERS]


def _files(folder: Path, ancestors: tuple[Path, ...]) -> list[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link that loops
        return []
    return [
        file
        for entry in entries(folder)
        for file in (_files(entry, (*ancestors, real)) if entry.is_dir() else [entry])
    ]


def _is_image(path: Path, thermal: bool) -> bool:
    # A file named as an image counts even if it is broken, so that it gets reported.
    suffix = path.suffix.lower()
    if suffix in _IMAGE_SUFFIXES:
        return True
    if suffix in _TABLE_SUFFIXES:
        return thermal and path.stem.lower() not in _NOT_TABLES
    try:
        with open_image(path):
            return True
    except ThervisError:
        return False
