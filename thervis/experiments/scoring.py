"""Running a model over test images, under each condition, beside its floor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thervis.data.degradation import Degradation, paper_crop
from thervis.data.index import Item
from thervis.data.transforms import CROP, Filter, add_noise, centre_square, compress, enlarge
from thervis.errors import ThervisError, listed
from thervis.images.flir import read_pair_photo
from thervis.images.levels import repair
from thervis.images.photos import read_image, to_uint8
from thervis.images.thermal import read_thermal
from thervis.inference.classifier import Classifier
from thervis.inference.loading import AnyRestorer
from thervis.metrics.quality import SSIM_WINDOW, psnr, ssim
from thervis.progress import track

type Row = dict[str, Any]


@dataclass(frozen=True)
class Condition:
    """How the test images are degraded."""

    name: str
    degradation: Degradation | None
    camera: bool = False  # noise of 2 grey levels, then JPEG at quality 90


def restoration_conditions(task: str, usual: Degradation, stress: bool) -> list[Condition]:
    if task == "deblur":
        others = [
            Condition("twice the length", replace(usual, length=2 * usual.length)),
            Condition("with noise and JPEG", usual, camera=True),
            Condition("sharp", None),
        ]
    else:
        filters: tuple[Filter, ...] = ("area", "nearest", "bilinear", "bicubic", "lanczos")
        others = [
            Condition(f"{name} filter", replace(usual, filter=name))
            for name in filters
            if name != usual.filter
        ]
    return [Condition(usual.style, usual), *(others if stress else ())]


@dataclass(frozen=True, eq=False)
class Restoration:
    target: np.ndarray
    floor: np.ndarray
    restored: np.ndarray
    peak: float

    def scores(self) -> dict[str, float]:
        return {
            prefix + metric.__name__: metric(self.target, image, self.peak)
            for metric in (psnr, ssim)
            for prefix, image in (("", self.restored), ("floor_", self.floor))
        }


def restore(
    restorer: AnyRestorer, image: np.ndarray, condition: Condition, rng: np.random.Generator
) -> Restoration:
    """Degrade an image and restore it. What was 8-bit is rounded at each stage, as a file is."""
    task, is_8_bit = restorer.card.task, np.array_equal(image, to_uint8(image))
    quantise: Callable[[np.ndarray], np.ndarray] = to_uint8 if is_8_bit else np.asarray
    degraded = target = image
    if condition.degradation:
        degraded, target = map(quantise, condition.degradation.pair(task, image, rng))
    if condition.camera:
        degraded = compress(add_noise(degraded, rng, 2), 90)
    floor = enlarge(degraded) if task == "upscale" else degraded
    peak = 255 if is_8_bit else float(np.ptp(target)) or 1
    return Restoration(target, floor, quantise(restorer(degraded)), peak)


def score_restorer(
    restorer: AnyRestorer, items: Sequence[Item], conditions: Sequence[Condition], seed: int
) -> list[Row]:
    rows = []
    for item in track(items, "Scoring", len(items)):
        whole = repair(read_thermal(item.path))[0] if item.frame else read_image(item.path)
        image = paper_crop(restorer.card.task, whole)
        if min(image.shape[:2]) <= SSIM_WINDOW:
            raise ThervisError(f"{item.path} is too small to score. Give 12 pixels a side or more.")
        for condition in conditions:
            result = restore(restorer, image, condition, blur_rng(item, seed))
            rows.append(_about(item, condition.name) | result.scores())
    return rows


def score_classifier(
    classifier: Classifier,
    items: Sequence[Item],
    degradation: Degradation,
    deblur: AnyRestorer | None,
    seed: int,
) -> list[Row]:
    labels = model_labels(classifier.classes, items)
    rows = []
    for item in track(items, "Scoring", len(items)):
        predictions = {"sharp": classifier(item.path, item.frame if item.photo else None)}
        if item.photo and (deblur or not item.frame):
            photo = read_pair_photo(item.photo) if item.frame else read_image(item.photo)
            blurred = degradation.blur(centre_square(photo, CROP), blur_rng(item, seed))
            predictions["blurred"] = classifier(blurred, item.frame)
            if deblur:
                predictions["deblurred"] = classifier(blurred, item.frame, deblur=deblur)
        rows += [
            _about(item, condition)
            | {"class": labels[item.label], "label": one.label, "probability": one.probability}
            | one.flags()
            | {"probabilities": list(one.probabilities.values())}
            for condition, one in predictions.items()
        ]
    return rows


def model_labels(classes: Sequence[str], items: Sequence[Item]) -> dict[str | None, str]:
    """The model's name for each class folder. Case and separators may differ."""
    if loose := [item.path for item in items if item.label is None]:
        raise ThervisError(f"No class folder holds {listed(loose)}. Use DIR/<class>/<image>.")
    plains = [plain_name(name) for name in classes]
    known = {key: name for key, name in zip(plains, classes, strict=True) if plains.count(key) == 1}
    folders = sorted({str(item.label) for item in items})
    if unknown := [
        name for name in folders if name not in classes and plain_name(name) not in known
    ]:
        raise ThervisError(
            f"This model has no class {listed(unknown)}. Rename or remove those folders. "
            f"Its classes are {listed(classes, 30)}."
        )
    return {name: name if name in classes else known[plain_name(name)] for name in folders}


def plain_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def blur_rng(item: Item, seed: int) -> np.random.Generator:
    """Tied to the file's contents, so that every model meets the same blur."""
    return np.random.default_rng((seed, int(item.digest, 16)))


def _about(item: Item, condition: str) -> Row:
    path = item.path.relative_to(item.root).as_posix()
    return {"dataset": item.root.resolve().name, "condition": condition, "path": path}
