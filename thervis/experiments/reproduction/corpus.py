"""Datasets as the experiments take them: split, thinned out, and cut to the papers' size."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from thervis.data.index import Item, index
from thervis.data.layout import has_streams, list_files
from thervis.data.splits import Split, class_names, split
from thervis.data.transforms import CROP, centre_square
from thervis.errors import ThervisError
from thervis.experiments.reproduction.plan import Images, Subset
from thervis.experiments.reproduction.scales import Scale
from thervis.images.flir import is_pair, read_pair_photo
from thervis.images.levels import repair
from thervis.images.photos import read_image
from thervis.images.thermal import read_thermal
from thervis.store.card import Stream
from thervis.store.weights import read_weights
from thervis.training.tasks import spread

_FRAME = 512  # the height of the frames from which TherVisDb's crops were cut
_OFFSET_SHARE = 0.8  # of the photo's side, for a simulated thermal view


class Corpus:
    def __init__(
        self, main: Path, open_data: Sequence[Path], two_streams: bool, scale: Scale, folds: int
    ) -> None:
        roots = [path.resolve() for path in (main, *open_data)]
        if len({root.name for root in roots}) < len(roots):
            raise ThervisError("The datasets' folders need different names. Rename one.")
        self.main, self.two_streams = roots[0].name, two_streams
        self._scale, self._folds = scale, folds
        has_frames = two_streams and (
            has_streams(main) or is_pair(list_files(main, "pairs")[0].path)
        )
        self.is_simulated = two_streams and not has_frames
        self._items = index(roots[:1], "pairs" if has_frames else "photo").require_sound().items
        class_names(self._items, scale.split_by == "group")
        # Indexed together, so that a photo that is in two datasets falls into one fold.
        self._together = index(roots).require_sound().items if open_data else self._items
        class_names(self._together, scale.split_by == "group")
        self._crop_numbers: dict[Item, int] = {}
        self._splits: dict[Images, Split] = {}
        self.digests = {
            root.name: _digest([one for one in items if one.root == root])
            for root in roots
            for items in [self._items if root == roots[0] else self._together]
        }

    def split(self, images: Images) -> Split:
        """A fold's items, before any are left out to fit the scale."""
        key = Images(images.fold, images.split_by, images.open_data, images.cropped)
        if key not in self._splits:
            items = self._together if images.open_data else self._items
            items = self._crops(items) if images.cropped else items
            by_group = images.split_by == "group"
            self._splits[key] = split(items, images.fold, self._folds, by_group=by_group)
        return self._splits[key]

    def for_training(self, images: Images) -> dict[str, list[Item]]:
        parts, most = self.split(images), self._scale.per_class
        return {
            "train": _thin(parts.train, lambda item: item.label, most),
            "validation": _thin(parts.validation, lambda item: item.label, most and -(-most // 3)),
        }

    def for_testing(self, images: Images, subset: Subset) -> list[Item]:
        items = self.split(images).test
        if images.open_data:
            items = [item for item in items if item.root.name != self.main]
        for given in subset.unseen_by:
            seen = set(read_weights(given.path).card.seen or ())
            groups = {one.group for one in (*self._items, *self._together) if one.origin in seen}
            items = [item for item in items if item.group not in groups]
        if not items:
            raise ThervisError(
                f"Fold {images.fold} has no test images that the models have not seen. "
                "Give more images, or leave out --weights."
            )
        return _thin(items, lambda item: item.root, subset.most)

    def read(self, item: Item) -> dict[Stream, np.ndarray]:
        """An item's squares, of at most the papers' side."""
        photo = read_pair_photo(item.path) if item.frame else read_image(item.path)
        if item in self._crop_numbers:
            row, column = divmod(self._crop_numbers[item], 4)
            photo = _window(photo, CROP / _FRAME, row, column / 3)
        images: dict[Stream, np.ndarray] = {"visible": photo}
        if item.frame:
            images["thermal"] = repair(read_thermal(item.frame))[0]
        elif self.is_simulated:
            down, right = np.random.default_rng(int(item.digest, 16)).random(2)
            view = _window(photo, _OFFSET_SHARE, down, right)
            images["thermal"] = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)
        squares = {
            stream: centre_square(image, min(CROP, *image.shape[:2]))
            for stream, image in images.items()
        }
        if "thermal" in squares:
            squares["thermal"] = squares["thermal"].astype(np.float32)
        return squares

    def _crops(self, items: Sequence[Item]) -> list[Item]:
        """Eight items for each photo, which stay in its group."""
        photos = items
        if most := self._scale.cropped_per_class:
            photos = _thin([*{one.group: one for one in items}.values()], lambda i: i.label, most)
        numbers = {
            replace(item, digest=f"{item.digest}{at}", name=f"{item.name}#{at}", part=None): at
            for item in photos
            for at in range(8)
        }
        self._crop_numbers |= numbers
        return list(numbers)


def _window(photo: np.ndarray, share: float, down: float, right: float) -> np.ndarray:
    """A square whose side is a share of the short one, placed from 0 to 1 along each side."""
    side = max(round(share * min(photo.shape[:2])), 1)
    top, left = round(down * (photo.shape[0] - side)), round(right * (photo.shape[1] - side))
    return photo[top : top + side, left : left + side]


def _thin(items: Sequence[Item], kind: Callable[[Item], object], most: int | None) -> list[Item]:
    kinds = defaultdict(list)
    for item in items:
        kinds[kind(item)].append(item)
    return [item for alike in kinds.values() for item in spread(alike, most)]


def _digest(items: Sequence[Item]) -> str:
    facts = sorted((item.digest, item.name, item.group, item.part or "") for item in items)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
