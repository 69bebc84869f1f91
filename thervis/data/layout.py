"""How a dataset folder is arranged: its parts, streams and classes."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from thervis.errors import ThervisError
from thervis.images.folders import entries, find_images

type Kind = Literal["photo", "thermal", "pairs"]

_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    "db1": "db1",
    "db2": "db2",
}
# The authors keep sharp images in these, next to blurred copies that we make afresh instead.
_SHARP_FOLDERS = ("class_orig", "deblur_orig")


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # the path below the part's and the stream's folders
    part: str | None  # train, validation, test, db1 or db2, if the folder comes split
    stream: str | None  # visible or thermal, if the folder has them

    @property
    def label(self) -> str | None:
        folder, slash, _ = self.name.partition("/")
        return folder if slash else None


def list_files(root: Path, kind: Kind) -> list[File]:
    """The files of a dataset folder that a network of this kind reads."""
    if not root.is_dir():
        raise ThervisError(f"{root} is not a folder. Give a dataset as DIR/<class>/<image>.")
    unwanted = {"photo": "thermal", "thermal": "visible", "pairs": ""}[kind]
    files = [
        File(path, unicodedata.normalize("NFC", path.relative_to(folder).as_posix()), part, stream)
        for folder, part, stream in _image_folders(root, None, None)
        if stream != unwanted
        for path in find_images(folder, thermal=kind != "photo" and stream != "visible")
    ]
    if not files:
        raise ThervisError(f"{root} holds no images. Give a dataset as DIR/<class>/<image>.")
    return files


def kind_of(streams: Sequence[str]) -> Kind:
    """What a network with these streams reads."""
    return "pairs" if len(streams) > 1 else "thermal" if "thermal" in streams else "photo"


def guess_kind(root: Path, thermal: bool) -> Kind:
    return "thermal" if thermal else "pairs" if has_streams(root) else "photo"


def has_streams(root: Path) -> bool:
    return root.is_dir() and any(stream for *_, stream in _image_folders(root, None, None))


def _image_folders(
    folder: Path, part: str | None, stream: str | None
) -> Iterator[tuple[Path, str | None, str | None]]:
    inside = {entry.name.lower(): entry for entry in entries(folder) if entry.is_dir()}
    parts = {_PARTS[name] for name in inside if name in _PARTS}
    if part is None and (("train" in parts and len(parts) > 1) or {"db1", "db2"} <= parts):
        for name in sorted(inside.keys() & _PARTS.keys()):
            yield from _image_folders(inside[name], _PARTS[name], stream)
    elif stream is None and ({"visible", "thermal"} <= inside.keys() or [*inside] == ["thermal"]):
        for name in sorted(inside.keys() & {"visible", "thermal"}):
            yield from _image_folders(inside[name], part, name)
    else:
        yield (
            next((inside[name] for name in _SHARP_FOLDERS if name in inside), folder),
            part,
            stream,
        )
