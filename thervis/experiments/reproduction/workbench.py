"""Images and trained models, each made on first need and kept on disk."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from zlib import crc32

import numpy as np

from thervis.data.index import Item
from thervis.data.transforms import CROP, SCALE, centre_square, enlarge
from thervis.experiments.reproduction.corpus import Corpus
from thervis.experiments.reproduction.plan import Images, Run
from thervis.experiments.scoring import blur_rng
from thervis.files import atomic, write_text
from thervis.images.outputs import Stamp, portable, write_image
from thervis.images.photos import read_image
from thervis.images.thermal import read_thermal
from thervis.inference.classifier import Classifier
from thervis.inference.loading import AnyRestorer, from_weights
from thervis.progress import track
from thervis.store.card import Stream
from thervis.store.runs import RunFolder
from thervis.store.weights import read_weights
from thervis.training.session import train


class Workbench:
    def __init__(self, corpus: Corpus, out: Path, tile: int) -> None:
        self.corpus, self.out, self._tile = corpus, out, tile
        self._model = lru_cache(4)(self._load)

    def folder(self, run: Run) -> RunFolder:
        return RunFolder(self.out / "work" / "runs" / run.name)

    def is_ready(self, run: Run) -> bool:
        return bool(run.given) or (self.folder(run).path / ".finished").exists()

    def prepare(self, run: Run) -> Path:
        """A run's weights, trained now if need be."""
        if run.given:
            return run.given.path
        folder = self.folder(run)
        if not self.is_ready(run):
            parts = self.corpus.for_training(run.images)
            jobs = [(role, item) for role, items in parts.items() for item in items]
            for role, item in track(jobs, "Preparing images", len(jobs)):
                self.files(run.images, item, role)
            data = list(dict.fromkeys(self._root(run.images, item, role) for role, item in jobs))
            train(run.network, folder.path, data=data, **dict(run.settings))
            with atomic(self.out / "curves" / f"{run.name}.csv") as draft:
                folder.history.copy(draft)
            write_text(folder.path / ".finished", "")
            folder.last.unlink(missing_ok=True)
        return folder.best

    def restorer(self, run: Run) -> AnyRestorer:
        model = self._model(run)
        assert not isinstance(model, Classifier)
        return model

    def classifier(self, run: Run) -> Classifier:
        model = self._model(run)
        assert isinstance(model, Classifier)
        return model

    def files(self, images: Images, item: Item, role: str = "test") -> dict[Stream, Path]:
        """An item's file for each stream, in a dataset folder that comes split."""
        is_pair = self.corpus.two_streams and len(images.upscalers) != 1
        streams: tuple[Stream, ...] = ("visible", "thermal") if is_pair else ("visible",)
        stem = f"{item.digest}-{crc32(ascii(item.name).encode()):08x}"
        paths = {
            stream: self._root(images, item, role)
            / role
            / (stream if is_pair else "")
            / label_of(item)
            / f"{stem}.{'png' if stream == 'visible' else 'tiff'}"
            for stream in streams
        }
        if not all(path.exists() for path in paths.values()):
            made, stamp = self._make(images, item), Stamp("reproduce", item.digest, item.origin)
            for stream, path in paths.items():
                write_image(path, made[stream], stamp)
        return paths

    def pixels(self, images: Images, item: Item) -> dict[Stream, np.ndarray]:
        return {
            stream: read_image(path) if stream == "visible" else read_thermal(path)
            for stream, path in self.files(images, item).items()
        }

    def _root(self, images: Images, item: Item, role: str) -> Path:
        # Test images stand apart, out of training's reach.
        purpose = "testing" if role == "test" else "training"
        return self.out / "work" / purpose / images.name / item.root.name

    def _make(self, images: Images, item: Item) -> dict[Stream, np.ndarray]:
        made = self.corpus.read(item)
        if images.blur:
            photo = images.blur.blur(centre_square(made["visible"], CROP), blur_rng(item, 0))
            made["visible"] = self.restorer(images.deblurrer)(photo) if images.deblurrer else photo
        for stream, run in zip(list(made), images.upscalers, strict=False):
            upscale: Callable[[np.ndarray], np.ndarray] = self.restorer(run) if run else enlarge
            made[stream] = upscale(centre_square(made[stream], self._tile))
        return made

    def _load(self, run: Run) -> AnyRestorer | Classifier:
        weights = read_weights(self.prepare(run))
        if (card := weights.card).upscalers and card.size:  # Its images arrive enlarged already.
            weights = replace(weights, card=replace(card, upscalers={}, size=card.size * SCALE))
        return from_weights(weights)


def label_of(item: Item) -> str:
    """The class as its folder is named on any system."""
    return portable(Path(str(item.label))).name
