"""A classifier's answer, with the Grad-CAM maps behind it if they were asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from thervis.images.gallery import Gallery, displayable
from thervis.store.card import Stream

UNFAMILIAR = "unlike any class"
FLAGS = ("unfamiliar", "novelty")  # the columns that a table gains if the model measures novelty
_UNFAMILIAR_TRUST = 0.25  # how much of its lead over even odds an unfamiliar image's label keeps


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: dict[str, float]  # in class order
    views: dict[Stream, np.ndarray] = field(repr=False)  # what the network saw, in grey levels
    heatmaps: dict[Stream, np.ndarray] = field(default_factory=dict, repr=False)  # 0 to 1
    backdrop: np.ndarray | None = field(default=None, repr=False)  # a sharper copy of the photo
    novelty: float | None = None  # distance from the training images, if the model measures it

    @staticmethod
    def of(
        output: np.ndarray, classes: Sequence[str], views: dict[Stream, np.ndarray]
    ) -> Prediction:
        """From a network's probabilities, which its novelty may follow."""
        shares, rest = np.split(output, [len(classes)])
        novelty = float(rest[0]) if rest.size else None
        if novelty is not None and novelty > 1:
            shares = _UNFAMILIAR_TRUST * shares + (1 - _UNFAMILIAR_TRUST) / len(classes)
        return Prediction(dict(zip(classes, shares.tolist(), strict=True)), views, novelty=novelty)

    @property
    def unfamiliar(self) -> bool:
        """Whether the image is unlike any class, so that `label` is only the least unlikely."""
        return self.novelty is not None and self.novelty > 1

    @property
    def label(self) -> str:
        return self.top(1)[0][0]

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

    def flags(self) -> dict[str, bool | float]:
        return {} if self.novelty is None else {name: getattr(self, name) for name in FLAGS}

    def top(self, count: int = 5) -> list[tuple[str, float]]:
        """The likeliest classes with their probabilities."""
        return sorted(self.probabilities.items(), key=lambda entry: -entry[1])[:count]

    def overlay(self, stream: Stream = "visible") -> np.ndarray:
        """A stream's view as uint8 RGB, under its heatmap if there is one."""
        sharper = self.backdrop if stream == "visible" else None
        picture = displayable(self.views[stream] if sharper is None else sharper)
        if stream not in self.heatmaps:
            return picture
        heat = cv2.resize(self.heatmaps[stream], picture.shape[1::-1])
        colours = cv2.applyColorMap(np.rint(255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
        return cv2.addWeighted(picture, 0.5, cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), 0.5, 0)

    def _repr_html_(self) -> str:
        ranking = "\n".join(f"{name}: {probability:.1%}" for name, probability in self.top())
        ranking = f"{UNFAMILIAR}\n{ranking}" if self.unfamiliar else ranking
        pictures = {f"{stream}\n{ranking}": self.overlay(stream) for stream in self.views}
        return Gallery(pictures)._repr_html_()
