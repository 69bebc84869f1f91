"""Cutting a dataset's images into overlapping crops, as the authors did for TherVisDb."""

import math
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

from thervis.data.index import Item, index
from thervis.data.layout import guess_kind
from thervis.errors import ThervisError
from thervis.files import write_csv
from thervis.images.flir import read_pair_photo
from thervis.images.folders import entries
from thervis.images.outputs import Stamp, portable, write_image
from thervis.images.photos import read_image
from thervis.images.thermal import read_thermal
from thervis.progress import track


def crop_dataset(
    folder: Path, out: Path, size: int, thermal: bool = False
) -> tuple[int, list[str]]:
    """Write the crops and their groups.csv. Returns their number, and the files left out."""
    if size < 1:
        raise ThervisError(f"The size must be 1 or more, not {size}.")
    if out.exists() and (out.is_file() or entries(out)):
        raise ThervisError(f"{out} is in use. Choose a new or empty folder with --out.")
    dataset = index([folder], guess_kind(folder, thermal))
    rows: list[tuple[str, str]] = []
    stems: Counter[str] = Counter()
    for item in track(dataset.items, "Cropping", len(dataset.items)):
        images = _images(item)
        if min(side for image in images.values() for side in image.shape[:2]) < size:
            dataset.problems.append(f"{item.path} is under {size} pixels a side. Lower --size.")
            continue
        stem = portable(Path(item.name).with_suffix("")).as_posix()
        stems[key := f"{item.part}/{stem}".casefold()] += 1
        # Both images of a pair get the smaller one's grid, spread over their own size.
        height, width = np.min([image.shape[:2] for image in images.values()], axis=0)
        grid = _count(height, size, overlap=0.25), _count(width, size, overlap=0.5)
        for stream, image in images.items():
            stamp = Stamp.of("crop", item.path)
            corners = (np.linspace(0, image.shape[axis] - size, grid[axis]) for axis in (0, 1))
            for number, corner in enumerate(product(*corners), 1):
                top, left = map(round, corner)
                copy = f"_copy{stems[key]}" if stems[key] > 1 else ""
                name = f"{stem}{copy}_crop{number:02}.{'png' if image.ndim == 3 else 'tiff'}"
                path = Path(item.part or "", stream if len(images) > 1 else "", name)
                write_image(out / path, image[top : top + size, left : left + size], stamp)
                rows.append((path.as_posix(), f"group-{item.group}"))
    write_csv(out / "groups.csv", ("path", "group"), rows)
    return len(rows), dataset.problems


def _images(item: Item) -> dict[str, np.ndarray]:
    images = {"thermal": read_thermal(item.frame)} if item.frame else {}
    if item.photo:
        images["visible"] = read_pair_photo(item.photo) if item.frame else read_image(item.photo)
    return images


def _count(length: int, size: int, overlap: float) -> int:
    """How many crops span a side. These overlaps cut 640x512 into TherVisDb's presumed 4 x 2."""
    return math.ceil((length - size) / (size * (1 - overlap))) + 1
