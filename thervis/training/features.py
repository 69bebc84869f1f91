"""What a frozen backbone sees in a dataset's images, within a budget and kept for resuming."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from thervis.data.examples import ClassificationExamples
from thervis.data.index import Item
from thervis.data.splits import Split
from thervis.data.transforms import CROP, VARIANTS
from thervis.inference.chain import InputChain
from thervis.progress import bar, say
from thervis.store.card import Card
from thervis.store.runs import FORMAT_VERSION
from thervis.store.tensors import read_tensors, write_tensors
from thervis.training.settings import Settings
from thervis.training.tasks import read_view, spread

_TURNS = (0, 2, 4, 6, 1, 3, 5, 7)  # Upright first, because the backbone knows which way is up.
_LEAST_IMAGES = 3  # of each class, however small the budget


@dataclass(frozen=True)
class View:
    item: Item
    turn: int | None  # how many views of this training image came before; None for validation
    is_blurred: bool


@dataclass(frozen=True, eq=False)
class Features:
    """One row of each array for each view."""

    values: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    is_blurred: np.ndarray
    seconds: np.ndarray  # spent by the time that the view was done

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | np.ndarray) -> Features:
        return Features(*(array[rows] for array in vars(self).values()))


class Extractor:
    def __init__(
        self,
        settings: Settings,
        card: Card,
        forward: Callable[[Sequence[np.ndarray]], np.ndarray],
        cache: Path,
    ) -> None:
        self._settings, self._card, self._forward, self._cache = settings, card, forward, cache
        self._chain = InputChain(card, {})
        self._blurred_share = settings.blurred_share if "visible" in card.streams else 0
        self._seconds = 0.0

    def __call__(self, split: Split) -> tuple[Features, Features]:
        """The features of the training views and of the validation views."""
        settings, share = self._settings, self._blurred_share
        checks = [
            View(item, None, is_blurred)
            for is_blurred in sorted({share == 1, share > 0})
            for item in spread(split.validation, settings.validation_images)
        ]
        validation = self._extract("validation", checks, len(checks))
        views = self._training_views(split.train)
        least = _LEAST_IMAGES * len(self._card.classes)
        if settings.steps:
            views = views[: max(settings.steps * settings.batch, least)]
        elif settings.epochs:
            views = views[: max(math.ceil(settings.epochs * len(views)), least)]
        return self._extract("training", views, least), validation

    def _training_views(self, items: Sequence[Item]) -> list[View]:
        """One epoch, in an order of which any start has the classes, and blur, in fair shares."""
        counts: Counter[str | None] = Counter()
        ranked = []
        for at in np.random.default_rng(self._settings.seed).permutation(len(items)):
            ranked.append((counts[items[at].label], items[at]))
            counts[items[at].label] += 1
        ranked.sort(key=lambda entry: entry[0])
        share = self._blurred_share
        return [
            View(item, turn, int((rank + turn + 1) * share) > int((rank + turn) * share))
            for turn in range(VARIANTS)
            for rank, item in ranked
        ]

    def _extract(self, name: str, views: Sequence[View], least: int) -> Features:
        values: list[np.ndarray] = []
        seconds: list[float] = []
        limit, said_at = 60 * (self._settings.minutes or math.inf), time.monotonic()
        with bar() as progress:
            meter = progress.add_task(f"Looking at the {name} images", total=len(views))
            for batch in batched(views, self._settings.batch, strict=False):
                if len(values) >= least and self._seconds >= limit:
                    break
                values += list(self._batch(batch))
                seconds += [self._seconds] * len(batch)
                progress.update(meter, completed=len(values))
                if progress.disable and time.monotonic() - said_at >= 60:  # A log has no bar.
                    say(f"Looked at {len(values)} of {len(views)} {name} views.")
                    said_at = time.monotonic()
        done, by_group = views[: len(values)], self._settings.split_by == "group"
        return Features(
            np.array(values),
            np.array([self._card.classes.index(str(view.item.label)) for view in done]),
            np.array([view.item.group if by_group else view.item.digest for view in done]),
            np.array([view.is_blurred for view in done]),
            np.array(seconds),
        )

    def _batch(self, views: Sequence[View]) -> np.ndarray:
        # Named by its views, since images may have moved between classes before a run resumes.
        path = self._cache / f"{hashlib.sha256(repr(views).encode()).hexdigest()}.safetensors"
        if not path.exists():
            start = time.monotonic()
            streams = zip(*map(self._images, views), strict=True)
            found = self._forward([self._card.to_network(np.array(x, "f4")) for x in streams])
            note = {"format_version": FORMAT_VERSION, "seconds": time.monotonic() - start}
            write_tensors(path, {"features": found}, note)
        tensors, note = read_tensors(path, FORMAT_VERSION)
        self._seconds += note["seconds"]
        return tensors["features"]

    def _images(self, view: View) -> list[np.ndarray]:
        settings, size = self._settings, self._card.size
        assert size is not None
        # An image's first view is exactly what the classifier would be given.
        varied = {"least_area": settings.least_area, "relight": settings.relight}
        varied = varied if view.turn else {}
        source = CROP if view.is_blurred else size
        if view.turn and settings.least_area < 1:
            source = 2 * size
        squares = [read_view(self._chain, view.item, one, source) for one in self._card.streams]
        examples = ClassificationExamples(
            lambda _: squares, [0], 1, size, settings.degradation, view.is_blurred, **varied
        )
        turn = view.turn or 0
        rng = np.random.default_rng((settings.seed, 2, turn, int(view.item.digest, 16)))
        return [self._chain.arrange(one) for one in examples.make(0, _TURNS[turn], rng)[:-1]]
