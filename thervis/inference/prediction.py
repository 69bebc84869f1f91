"""A classifier's answer, with the Grad-CAM maps behind it if they were asked for."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from thervis.images.gallery import Gallery, displayable
from thervis.store.card import Stream


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: dict[str, float]  # in class order
    views: dict[Stream, np.ndarray] = field(repr=False)  # what the network saw, in grey levels
    heatmaps: dict[Stream, np.ndarray] = field(default_factory=dict, repr=False)  # 0 to 1
    backdrop: np.ndarray | None = field(default=None, repr=False)  # a sharper copy of the photo

    @property
    def label(self) -> str:
        return self.top(1)[0][0]

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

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
        pictures = {f"{stream}\n{ranking}": self.overlay(stream) for stream in self.views}
        return Gallery(pictures)._repr_html_()
