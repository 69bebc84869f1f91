"""A dataset as a checked list of items, each with its class and its group."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from thervis.data.duplicates import fingerprint, near_duplicates
from thervis.data.layout import File, Kind, list_files
from thervis.data.pairing import match
from thervis.data.sheets import path_key, read_sheet
from thervis.errors import ThervisError
from thervis.files import PathLike, digest
from thervis.images.flir import read_pair_photo
from thervis.images.levels import repair
from thervis.images.outputs import read_stamp
from thervis.images.photos import read_image
from thervis.images.thermal import read_thermal
from thervis.progress import track


@dataclass(frozen=True)
class Item:
    """One photo, one thermal frame, or a pair of them."""

    root: Path
    name: str
    label: str | None
    part: str | None  # where the folder's own split puts it, if it has one
    photo: Path | None
    frame: Path | None
    digest: str = ""
    origin: str = ""  # the digest of the image that thervis made this one from, or else its own
    group: str = ""
    pixels: int = 0

    @property
    def path(self) -> Path:
        path = self.photo or self.frame
        assert path is not None
        return path


@dataclass
class Dataset:
    items: list[Item] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # files that had to be left out, and why
    duplicates: list[tuple[Item, Item]] = field(default_factory=list)

    def require_sound(self) -> Dataset:
        if self.problems:
            raise ThervisError("\n".join(self.problems))
        return self


def index(folders: Sequence[PathLike], kind: Kind = "photo") -> Dataset:
    """Read every file once, and group the images that must share a fold."""
    dataset = Dataset()
    roots = dict.fromkeys(Path(folder) for folder in folders)
    listed = [item for root in roots for item in _list_items(root, kind, dataset.problems)]
    fingerprints = []
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8)) as pool:
        for outcome in track(pool.map(_inspect, listed), "Reading images", len(listed)):
            if isinstance(outcome, ThervisError):
                dataset.problems.append(str(outcome))
            else:
                dataset.items.append(outcome[0])
                fingerprints.append(outcome[1])

    items = dataset.items
    first_copy: dict[str, int] = {}
    copies = {(first_copy.setdefault(item.digest, at), at) for at, item in enumerate(items)}
    alike = sorted({*near_duplicates(fingerprints), *((a, b) for a, b in copies if a != b)})
    groups = DisjointSet(range(len(items)))
    first_relative: dict[str, int] = {}
    relatives = [(first_relative.setdefault(item.origin, at), at) for at, item in enumerate(items)]
    named = [link for root in roots for link in _sheet_links(root, items)]
    for first, second in alike + relatives + named:
        groups.merge(first, second)
    for members in groups.subsets():
        name = min(items[at].digest for at in members)
        for at in members:
            items[at] = replace(items[at], group=name)
    dataset.duplicates = [(items[first], items[second]) for first, second in alike]
    return dataset


def _list_items(root: Path, kind: Kind, problems: list[str]) -> list[Item]:
    def item(file: File, photo: Path | None, frame: Path | None) -> Item:
        return Item(root, file.name, file.label, file.part, photo, frame)

    files = list_files(root, kind)
    if kind == "photo":
        return [item(file, file.path, None) for file in files]
    if kind == "thermal":
        return [item(file, None, file.path) for file in files]
    pairing = match(files, root / "pairs.csv")
    problems += pairing.problems
    return [item(photo, photo.path, frame.path) for photo, frame in pairing.pairs]


def _inspect(item: Item) -> tuple[Item, np.ndarray] | ThervisError:
    try:
        if item.frame:
            image = repair(read_thermal(item.frame))[0]
        if item.photo:
            image = read_pair_photo(item.photo) if item.frame else read_image(item.photo)
    except ThervisError as error:
        return error
    pixels = image.shape[0] * image.shape[1]
    own, stamp = digest(item.path), read_stamp(item.path)
    origin = stamp.origin if stamp else own
    return replace(item, digest=own, origin=origin, pixels=pixels), fingerprint(image)


def _sheet_links(root: Path, items: list[Item]) -> Iterator[tuple[int, int]]:
    """The index pairs that the folder's groups.csv joins."""
    sheet = root / "groups.csv"
    if not sheet.is_file():
        return
    places: dict[str, set[int]] = defaultdict(set)
    for at, item in enumerate(items):
        for path in (item.photo, item.frame):
            if item.root == root and path:
                parts = Path(path_key(path.relative_to(root).as_posix())).parts
                # A row may give the path from the top, or from below a part's or stream's folder.
                for skipped in range(len(parts) - item.name.count("/")):
                    places["/".join(parts[skipped:]).casefold()].add(at)
    rows = read_sheet(sheet, ("path", "group"))
    if any(path_key(name).casefold() not in places for _, name, _ in rows):
        places = _other_spellings(root, items) | places
    first_member: dict[str, int] = {}
    unmatched, listed = [], set()
    for line, name, group in rows:
        members = places.get(path_key(name).casefold())
        if members is None:
            unmatched.append(f"line {line}: {root} has no image {name!r}")
        listed |= members or set()
        for at in (members or ()) if group else ():
            yield first_member.setdefault(group, at), at
    # A row for a deleted image is harmless. With an image unlisted, it may be that one misspelt.
    if unmatched and len(listed) < sum(item.root == root for item in items):
        raise ThervisError(f"{sheet}, {unmatched[0]}. Fix or remove that line.")


def _other_spellings(root: Path, items: list[Item]) -> dict[str, set[int]]:
    """Names of files that are not items: unreadable ones, and a single stream's partners."""
    at_path = {item.path: at for at, item in enumerate(items)}
    files = list_files(root, "pairs")
    partners: dict[Path, Path] = {}
    for photo, frame in match(files, root / "pairs.csv").pairs:
        partners |= {photo.path: frame.path, frame.path: photo.path}
    return {
        path_key(name).casefold(): {at_path[partner]} if partner in at_path else set()
        for file in files
        for partner in [partners.get(file.path, file.path)]
        for name in (file.name, file.path.relative_to(root).as_posix())
    }
