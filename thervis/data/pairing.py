"""Matching each photo with its thermal frame, by name and never by order."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path, PurePosixPath

from thervis.data.layout import File
from thervis.data.sheets import path_key, read_sheet
from thervis.errors import ThervisError, listed
from thervis.images.flir import is_pair

type _Key = tuple[str | None, PurePosixPath, str]


@dataclass
class Pairing:
    pairs: list[tuple[File, File]] = field(default_factory=list)  # photo, frame
    problems: list[str] = field(default_factory=list)
    spare_frames: bool = False


def match(files: Sequence[File], sheet: Path | None = None, spare_frames: bool = False) -> Pairing:
    """Pair files as `sheet` says, and the rest by stem. A lone FLIR file pairs with itself.

    With `spare_frames`, frames that no photo needs are passed over.
    """
    pairing = Pairing(spare_frames=spare_frames)
    photos = [file for file in files if file.stream == "visible"]
    frames = [file for file in files if file.stream != "visible"]
    if sheet is not None and sheet.is_file():
        pairing.pairs += _listed_pairs(sheet, photos, frames)
    taken = {file for pair in pairing.pairs for file in pair}
    _match_stems(
        pairing, [p for p in photos if p not in taken], [f for f in frames if f not in taken]
    )
    return pairing


def _listed_pairs(
    sheet: Path, photos: Sequence[File], frames: Sequence[File]
) -> list[tuple[File, File]]:
    def finder(files: Sequence[File]) -> Callable[[str, int], File]:
        known = {file.name: file for file in files}
        known |= {path_key(os.path.relpath(file.path, sheet.parent)): file for file in files}

        def find(name: str, line: int) -> File:
            if path_key(name) not in known:
                raise ThervisError(f"{sheet}, line {line}: there is no {name!r}. Fix or remove it.")
            return known[path_key(name)]

        return find

    find_photo, find_frame = finder(photos), finder(frames)
    pairs: dict[File, File] = {}
    for line, photo_name, frame_name in read_sheet(sheet, ("visible", "thermal")):
        photo, frame = find_photo(photo_name, line), find_frame(frame_name, line)
        if photo.label != frame.label or pairs.setdefault(photo, frame) != frame:
            raise ThervisError(
                f"{sheet}, line {line}: {photo_name!r} needs one frame, from its own class."
            )
    return list(pairs.items())


def _match_stems(pairing: Pairing, photos: Sequence[File], frames: Sequence[File]) -> None:
    # Of the ways to trim each stream's constant prefix and suffix, take the first that pairs most.
    by_photo, by_frame = max(
        product(_keyings(photos), _keyings(frames)),
        key=lambda keyed: len(keyed[0].keys() & keyed[1].keys()),
    )
    for key in {**by_photo, **by_frame}:
        its_photos, its_frames = by_photo.get(key, []), by_frame.get(key, [])
        if len(its_photos) == len(its_frames) == 1:
            pairing.pairs.append((its_photos[0], its_frames[0]))
        elif its_photos and its_frames:
            names = listed([file.path for file in its_photos + its_frames])
            pairing.problems.append(f"{names} share one stem. Remove one, or write a pairs.csv.")
        elif its_photos or not pairing.spare_frames:
            for file in its_photos + its_frames:
                if its_frames and is_pair(file.path):
                    pairing.pairs.append((file, file))
                else:
                    lacks = "photo" if its_frames else "thermal frame"
                    pairing.problems.append(
                        f"{file.path} is an orphan: no {lacks} has a matching name. "
                        "Add one, remove the file, or list the pair in pairs.csv."
                    )


def _keyings(files: Sequence[File]) -> list[dict[_Key, list[File]]]:
    """The files keyed by stem, once for each way of trimming what all the stems share."""
    stems = [PurePosixPath(file.name).stem.casefold() for file in files]
    # A digit belongs to the number that tells files apart, even if all of them share it.
    prefix = _shared_start(stems).rstrip("0123456789")
    suffix = _shared_start([stem[::-1] for stem in stems]).rstrip("0123456789")[::-1]
    keyings = []
    for start, end in dict.fromkeys(product(("", prefix), ("", suffix))):
        keyed: dict[_Key, list[File]] = defaultdict(list)
        for file, stem in zip(files, stems, strict=True):
            core = stem.removeprefix(start).removesuffix(end) or stem
            keyed[file.part, PurePosixPath(file.name).parent, core].append(file)
        keyings.append(keyed)
    return keyings


def _shared_start(texts: list[str]) -> str:
    first, last = min(texts, default=""), max(texts, default="")
    differs = (index for index, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return first[: next(differs, len(first))]
