"""What restoration and classification each bring to the loop: examples and validation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol
from zlib import crc32

import numpy as np

from thervis.data.cache import cached
from thervis.data.examples import ClassificationExamples, Example, Order, RestorationExamples
from thervis.data.index import Item
from thervis.data.splits import Split
from thervis.data.transforms import CROP, SCALE, enlarge, fit_short_side, resize
from thervis.images.flir import read_pair_photo
from thervis.images.levels import Window, repair
from thervis.images.photos import read_image, to_uint8
from thervis.images.thermal import read_thermal
from thervis.inference.chain import InputChain
from thervis.inference.loading import load_upscalers
from thervis.metrics.quality import psnr
from thervis.progress import track
from thervis.store.card import Card, Stream
from thervis.training.settings import Settings

# Larger photos are shrunk to this short side, which bounds the cache and sharpens soft ones.
_LARGEST_SHORT_SIDE = 1024
_SAMPLES = 6

# A validation example followed by the network's output for it.
type Outcome = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Verdict:
    scores: dict[str, float]
    rank: list[float]  # higher is better; later entries break ties
    picture: np.ndarray


class TrainingTask(Protocol):
    order: Order
    validation: list[Item]

    def example(self, position: int) -> Example: ...
    def validation_example(self, position: int) -> Example: ...
    def judge(self, outcomes: Iterable[Outcome]) -> Verdict: ...


class Restoration:
    def __init__(self, settings: Settings, card: Card, split: Split, cache: Path) -> None:
        self._card, self._cache, self._train = card, cache, split.train
        self.validation = spread(split.validation, settings.validation_images)
        recipe = card.task, settings.degradation, settings.size
        self._examples = RestorationExamples(*recipe, settings.variety)
        self._plain_examples = RestorationExamples(*recipe)
        # Small patches come from each photo in proportion to its area, within limits.
        areas = np.array([item.pixels for item in split.train]) / CROP**2
        repeats = np.clip(np.rint(areas), 1, 4 if settings.recipe == "tuned" else 1)
        self.order = Order(repeats.astype(int).tolist(), settings.seed)

    def example(self, position: int) -> Example:
        item, variant, rng = self.order.at(position)
        return self._arrange(self._examples.make(self._image(self._train[item]), variant, rng))

    def validation_example(self, position: int) -> Example:
        position %= len(self.validation)
        image, rng = self._image(self.validation[position]), np.random.default_rng(position)
        return self._arrange(self._plain_examples.make(image, 0, rng))

    def judge(self, outcomes: Iterable[Outcome]) -> Verdict:
        floors, scores = [], []
        columns: list[np.ndarray] = []
        for degraded, target, output in outcomes:
            if self._card.task == "upscale":
                degraded = np.atleast_3d(enlarge(degraded))
            restored = self._card.from_network(output)
            if target.dtype == np.uint8:
                restored = to_uint8(restored)
            floors.append(psnr(target, degraded))
            scores.append(psnr(target, restored))
            if len(columns) < _SAMPLES:
                columns.append(np.vstack([to_uint8(one) for one in (degraded, restored, target)]))
        score, picture = float(np.mean(scores)), self._card.reorder(np.hstack(columns))
        return Verdict(
            {"psnr": score, "floor_psnr": float(np.mean(floors))}, [score], picture.squeeze()
        )

    def _arrange(self, example: Example) -> Example:
        return tuple(self._card.reorder(np.atleast_3d(image)) for image in example)

    def _image(self, item: Item) -> np.ndarray:
        def prepare() -> np.ndarray:
            if item.frame:
                frame = repair(read_thermal(item.frame))[0]
                return Window.of(frame).to_levels(frame)
            least = CROP if self._card.task == "deblur" else 1
            return fit_short_side(read_image(item.path), least, _LARGEST_SHORT_SIDE)

        return cached(self._cache / f"{item.digest}.npy", prepare)


class Classification:
    def __init__(self, settings: Settings, card: Card, split: Split, cache: Path) -> None:
        assert card.size is not None
        self._card, self._cache = card, cache
        self._chain = InputChain(card, load_upscalers(card))
        self.validation = spread(split.validation, settings.validation_images)
        self.order = Order([1] * len(split.train), settings.seed)
        side = card.size * (SCALE if card.upscalers else 1)
        # Zooming and blurring need more pixels than the network takes.
        needs_more = len(card.streams) == 1 and (settings.least_area < 1 or settings.blurred_share)
        source = max(CROP, card.size * 2) if needs_more else card.size

        def examples(items: Sequence[Item], size: int, **options: float) -> ClassificationExamples:
            return ClassificationExamples(
                lambda at: self._views(items[at], size),
                [card.classes.index(str(item.label)) for item in items],
                len(card.classes),
                side,
                settings.degradation,
                **options,
            )

        self._examples = examples(
            split.train,
            source,
            blurred_share=settings.blurred_share,
            least_area=settings.least_area,
            relight=settings.relight,
            mixed_share=settings.mixed_share,
            label_smoothing=settings.label_smoothing,
        )
        # A classifier of blurred photos is chosen on blurred photos.
        all_blurred = settings.blurred_share == 1
        self._plain_examples = examples(
            self.validation, source if all_blurred else card.size, blurred_share=all_blurred
        )
        if card.upscalers:  # Ahead of time, so that no network runs inside the pipeline.
            items = [*split.train, *self.validation]
            for item in track(items, "Upscaling", len(items)):
                self._views(item, card.size)

    def example(self, position: int) -> Example:
        return self._arrange(self._examples.make(*self.order.at(position)))

    def validation_example(self, position: int) -> Example:
        position %= len(self.validation)
        return self._arrange(
            self._plain_examples.make(position, 0, np.random.default_rng(position))
        )

    def judge(self, outcomes: Iterable[Outcome]) -> Verdict:
        hits, losses = [], []
        thumbnails: list[np.ndarray] = []
        for *images, target, probabilities in outcomes:
            hits.append(probabilities.argmax() == target.argmax())
            losses.append(-np.log(max(probabilities[target.argmax()], 1e-12)))
            if len(thumbnails) < 4 * _SAMPLES:
                thumbnails.append(self._thumbnail(images[-1], hits[-1]))
        top1, loss = 100 * float(np.mean(hits)), float(np.mean(losses))
        return Verdict({"top1": top1, "loss": loss}, [top1, -loss], np.hstack(thumbnails))

    def _thumbnail(self, image: np.ndarray, is_hit: bool) -> np.ndarray:
        """The image, or a stack's middle tile, framed in green if it was named rightly."""
        if self._card.tiled:
            image = np.split(image, 25, axis=2)[12]
        small = np.atleast_3d(resize(to_uint8(self._card.reorder(image)), 88, 88))
        framed = np.full((96, 96, 3), (0, 160, 0) if is_hit else (220, 0, 0), np.uint8)
        framed[4:-4, 4:-4] = small
        return framed

    def _arrange(self, example: Example) -> Example:
        return *map(self._chain.arrange, example[:-1]), example[-1]

    def _views(self, item: Item, size: int) -> list[np.ndarray]:
        # One photo may be paired with several frames, so a frame's path is part of the key.
        key = f"{item.digest}-{crc32(bytes(item.frame or item.path)):08x}-{size}"
        prepare = partial(read_view, self._chain, item, size=size)
        return [
            cached(self._cache / f"{key}-{stream}.npy", partial(prepare, stream))
            for stream in self._card.streams
        ]


def read_view(chain: InputChain, item: Item, stream: Stream, size: int) -> np.ndarray:
    if stream == "thermal":
        return chain.view(stream, read_thermal(item.frame or item.path), size)
    photo = read_pair_photo(item.path) if item.frame else read_image(item.path)
    return chain.view(stream, photo, size)


def make_task(settings: Settings, card: Card, split: Split, cache: Path) -> TrainingTask:
    kind = Classification if card.task == "classify" else Restoration
    return kind(settings, card, split, cache)


def spread[T](items: Sequence[T], most: int | None) -> list[T]:
    """At most `most` items, evenly from all the classes and folders."""
    count = min(len(items), most or len(items))
    return [items[at] for at in np.linspace(0, len(items), count, endpoint=False).astype(int)]
