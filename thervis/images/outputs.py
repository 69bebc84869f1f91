"""Writing results: one portable name for each input, replacing nothing but an earlier result."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from thervis.errors import ThervisError
from thervis.files import atomic, digest
from thervis.images.folders import find_images
from thervis.images.photos import open_image

_NOT_ON_WINDOWS = re.compile(r'[<>:"\\|?*\x00-\x1f]')
_PNG_HEADER = 33  # bytes, with the signature
_STAMP = re.compile(r"thervis (\S+) from (\w+) of (\w+)")


@dataclass(frozen=True)
class Stamp:
    """What an output file records about its making."""

    action: str
    source: str  # the digest of the file that it was made from
    origin: str  # the same, followed back through earlier outputs to the user's own file

    @staticmethod
    def of(action: str, source: Path) -> Stamp:
        own, earlier = digest(source), read_stamp(source)
        return Stamp(action, own, earlier.origin if earlier else own)

    def __str__(self) -> str:
        return f"thervis {self.action} from {self.source} of {self.origin}"


def read_stamp(path: Path) -> Stamp | None:
    try:
        with open_image(path) as image:
            software = getattr(image, "tag_v2", {}).get(305) or image.info.get("Software")
    except ThervisError:
        return None
    match = _STAMP.fullmatch(str(software))
    return Stamp(*match.groups()) if match else None


def write_image(path: Path, pixels: np.ndarray, stamp: Stamp | None = None) -> None:
    """Write a photo as PNG, or a frame's values as a float32 TIFF."""
    software = str(stamp or "thervis")
    with atomic(path) as draft:
        if pixels.dtype == np.uint8:
            # Three times as quick as Pillow, which tries every filter on each row.
            png = imagecodecs.png_encode(
                np.ascontiguousarray(pixels), level=1, filter=imagecodecs.PNG.FILTER.UP
            )
            with draft.open("wb") as file:
                file.write(png[:_PNG_HEADER])
                PngImagePlugin.putchunk(file, b"tEXt", f"Software\0{software}".encode())
                file.write(memoryview(png)[_PNG_HEADER:])
        else:
            import tifffile  # Late, so that commands on photos start sooner.

            tifffile.imwrite(draft, pixels, photometric="minisblack", software=software)


@dataclass(frozen=True)
class Input:
    path: Path
    relative: Path  # where its result goes, below the output folder


def list_inputs(
    given: Sequence[Path], out: Path | None = None, thermal: bool = False
) -> list[Input]:
    """Each file once, with folders read recursively. An output folder among them is skipped."""
    found: dict[Path, Input] = {}
    for place in given:
        if not place.is_dir():
            found.setdefault(place.absolute(), Input(place, Path(place.name)))
            continue
        paths = find_images(place, thermal)
        if out is not None and out.resolve().is_relative_to(place.resolve()):
            inside = out.resolve()
            paths = [p for p in paths if not (p.resolve().is_relative_to(inside) and read_stamp(p))]
        if not paths:
            raise ThervisError(f"{place} holds no images. Check the path.")
        for path in paths:
            found.setdefault(path.absolute(), Input(path, path.relative_to(place)))
    return list(found.values())


def portable(relative: Path) -> Path:
    """A relative path without the characters that Windows forbids."""
    return Path(*(_NOT_ON_WINDOWS.sub("_", part) for part in relative.parts))


class OutputFolder:
    """Hands out names that clash with no input, no other output and no file of the user's."""

    def __init__(self, folder: Path, inputs: Sequence[Input]) -> None:
        if folder.exists() and not folder.is_dir():
            raise ThervisError(f"{folder} is a file. Give a folder for the results.")
        self.folder = folder
        self._taken = {self._key(one.path) for one in inputs}
        self._stems = Counter(self._key(self._stem(one)) for one in inputs)

    def write(self, source: Input, pixels: np.ndarray, action: str, ending: str = "") -> Path:
        stamp = Stamp.of(action, source.path)
        stem = self._stem(source)
        if self._stems[self._key(stem)] > 1:  # a.jpg and a.png
            ending = _NOT_ON_WINDOWS.sub("_", source.path.suffix).replace(".", "-") + ending
        suffix = ".png" if pixels.dtype == np.uint8 else ".tiff"
        for number in count(1):
            path = Path(f"{stem}{ending}{f'-{number}' if number > 1 else ''}{suffix}")
            if self._key(path) not in self._taken and (
                not path.exists(follow_symlinks=False) or read_stamp(path) == stamp
            ):
                break
        self._taken.add(self._key(path))
        write_image(path, pixels, stamp)
        return path

    def _stem(self, source: Input) -> Path:
        return self.folder / portable(source.relative.parent / (source.relative.stem or "image"))

    @staticmethod
    def _key(path: Path) -> str:
        return str(path.resolve()).casefold()  # Some file systems ignore case.
