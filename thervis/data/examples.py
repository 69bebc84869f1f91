"""Training examples. Each depends only on the seed and its position, so a run can resume."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import get_args

import cv2
import numpy as np

from thervis.data import transforms
from thervis.data.degradation import Degradation, Task
from thervis.data.transforms import CROP, VARIANTS, Filter

type Example = tuple[np.ndarray, ...]

_BLUR_MARGIN = 16  # real surroundings for a patch's blur to draw on
# Only the nearest filter leaves aliasing, which must be smoothed where the others need sharpening.
_FILTERS = (*get_args(Filter.__value__), "nearest", "nearest")


class Order:
    """Shuffled epochs, each of which holds every turn and flip of every item `repeats` times."""

    def __init__(self, repeats: Sequence[int], seed: int) -> None:
        self._items = np.repeat(np.arange(len(repeats)), repeats)
        self._seed = seed
        self._shuffle = lru_cache(2)(self._shuffle_epoch)
        self.epoch = len(self._items) * VARIANTS

    def at(self, position: int) -> tuple[int, int, np.random.Generator]:
        """An item's index, its variant, and the source of the example's other random choices."""
        epoch, place = divmod(position, self.epoch)
        slot, variant = divmod(int(self._shuffle(epoch)[place]), VARIANTS)
        return int(self._items[slot]), variant, np.random.default_rng((self._seed, 1, position))

    def _shuffle_epoch(self, epoch: int) -> np.ndarray:
        return np.random.default_rng((self._seed, 0, epoch)).permutation(self.epoch)


@dataclass(frozen=True)
class RestorationExamples:
    """Pairs of a degraded patch and its target, whose side is `patch`."""

    task: Task
    degradation: Degradation
    patch: int
    variety: float = 0  # the share of examples that depart from the protocol, as real images do

    def make(self, image: np.ndarray, variant: int, rng: np.random.Generator) -> Example:
        varied = rng.random() < self.variety
        side = self._scene_side()
        zoom = rng.uniform(1, 2) if varied and rng.random() < 0.5 else 1
        seen = max(side, min(round(side * zoom), *image.shape[:2]))
        scene = transforms.resize(transforms.random_crop(image, rng, seen), side, side)
        scene = transforms.turn_and_flip(scene, variant)
        if self.task == "upscale":
            return self._shrunk(scene, rng, varied)
        blurred = self._blurred(scene, rng) if varied else self.degradation.blur(scene, rng)
        if self.degradation.style == "published":
            place = int(rng.integers(2**32))
            return tuple(transforms.random_crop(one, place, self.patch) for one in (blurred, scene))
        return tuple(
            transforms.centre_crop(one, self.patch, self.patch) for one in (blurred, scene)
        )

    def _scene_side(self) -> int:
        published = self.degradation.style == "published"
        if self.task == "upscale":
            return self.patch // 2 if published else self.patch
        # The published blur's black borders and contrast stretch belong to the whole crop.
        return max(CROP, self.patch) if published else self.patch + 2 * _BLUR_MARGIN

    def _blurred(self, scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Any length of blur, or none, with or without sensor noise and JPEG."""
        if rng.random() < 0.75:
            usual = self.degradation
            length = min(usual.length * 2 ** rng.uniform(-1.5, 1.2), 1000)
            shake = min(usual.shake * 2 ** rng.uniform(-2.5, 1), 1)
            scene = replace(usual, length=length, shake=shake).blur(scene, rng)
            noise = 0.8
        else:
            noise = 0.2
        if rng.random() < noise:
            scene = transforms.add_noise(scene, rng, rng.uniform(0, 4))
        if rng.random() < noise:
            scene = transforms.compress(scene, int(rng.integers(70, 99)))
        return scene

    def _shrunk(self, scene: np.ndarray, rng: np.random.Generator, varied: bool) -> Example:
        if not varied:
            return self.degradation.pair("upscale", scene, rng)
        is_thermal = scene.ndim == 2
        if is_thermal:
            # Other cameras have softer optics, less contrast, or hot as black.
            if rng.random() < 0.5:
                scene = cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.3, 1.5))
            scene = (scene - 127.5) * float(rng.choice((-1, 1)) * rng.uniform(0.4, 1.2)) + 127.5
        method = rng.choice(_FILTERS)
        small, target = replace(self.degradation, filter=method).pair("upscale", scene, rng)
        if is_thermal and rng.random() < 0.4:
            small = np.rint(small)  # as in an 8-bit file
        elif not is_thermal and rng.random() < 0.2:
            small = transforms.add_noise(small, rng, rng.uniform(0, 3))
            small = transforms.compress(small, int(rng.integers(75, 99)))
        return small, target


@dataclass(frozen=True)
class ClassificationExamples:
    """One square image for each stream, and the probabilities that the network should give."""

    views: Callable[[int], list[np.ndarray]]  # an item's square images, at least `side` across
    labels: Sequence[int]
    classes: int
    side: int
    degradation: Degradation
    blurred_share: float = 0
    least_area: float = 1
    relight: float = 0
    mixed_share: float = 0
    label_smoothing: float = 0

    def make(self, item: int, variant: int, rng: np.random.Generator) -> Example:
        images, target = self._single(item, variant, rng)
        if rng.random() < self.mixed_share:
            others, other_target = self._single(int(rng.integers(len(self.labels))), variant, rng)
            images, share = _mix(images, others, rng)
            target = (1 - share) * target + share * other_target
        return *images, target * (1 - self.label_smoothing) + self.label_smoothing / self.classes

    def _single(
        self, item: int, variant: int, rng: np.random.Generator
    ) -> tuple[list[np.ndarray], np.ndarray]:
        # Both streams of a pair get this one seed, and so the same view.
        view_seed = int(rng.integers(2**32))
        images = []
        for image in self.views(item):
            is_blurred = image.ndim == 3 and rng.random() < self.blurred_share
            side = CROP if is_blurred else self.side
            if self.least_area < 1:
                image = transforms.random_view(image, view_seed, side, self.least_area)
            image = transforms.turn_and_flip(transforms.resize(image, side, side), variant)
            if is_blurred:
                image = transforms.resize(self.degradation.blur(image, rng), self.side, self.side)
            if self.relight and image.ndim == 3:
                image = transforms.relight(image, rng, self.relight)
            images.append(image)
        target = np.zeros(self.classes, np.float32)
        target[self.labels[item]] = 1
        return images, target


def _mix(
    images: list[np.ndarray], others: list[np.ndarray], rng: np.random.Generator
) -> tuple[list[np.ndarray], float]:
    """Blend in another example or paste a square of it, and say how much of it shows."""
    share = rng.uniform(0, 0.5)
    pairs = list(zip(images, others, strict=True))
    if rng.random() < 0.5:
        return [cv2.addWeighted(one, 1 - share, other, share, 0) for one, other in pairs], share
    side = len(images[0])
    cut = round(side * share**0.5)
    top, left = rng.integers(side - cut + 1, size=2)
    square = slice(top, top + cut), slice(left, left + cut)
    mixed = [one.copy() for one in images]
    for one, other in zip(mixed, others, strict=True):
        one[square] = other[square]
    return mixed, share
