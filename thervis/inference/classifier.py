"""Classifying a photo, or a photo with its thermal frame."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from thervis.data.transforms import CROP, centre_square
from thervis.errors import ThervisError
from thervis.images.flir import is_pair, read_pair_photo
from thervis.images.photos import PhotoLike, as_photo
from thervis.images.thermal import FrameLike, as_frame
from thervis.inference.chain import InputChain, Upscaler, check_units
from thervis.inference.network import Network
from thervis.inference.precision import Precision
from thervis.inference.prediction import Prediction
from thervis.store.weights import Weights


class Classifier(Network):
    """Call it with a path, a PIL image or an array, and `thermal=` if it has two streams."""

    def __init__(
        self, weights: Weights, upscalers: Mapping[str, Upscaler], precision: Precision = "exact"
    ) -> None:
        if weights.card.backbone:  # A missing one should fail once, not for each photo.
            weights.card.backbone.locate()
        super().__init__(weights, precision)
        self.chain = InputChain(self.card, upscalers)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def __call__(
        self,
        photo: PhotoLike,
        thermal: FrameLike | None = None,
        *,
        deblur: Callable[[np.ndarray], np.ndarray] | None = None,
        explain: bool = False,
    ) -> Prediction:
        """Classify, after a `deblur` model if one is given. `explain` adds Grad-CAM maps."""
        images = self.read(photo, thermal)
        if deblur and "visible" in images:
            images["visible"] = deblur(centre_square(images["visible"], CROP))
        views = {stream: self.chain.view(stream, images[stream]) for stream in self.card.streams}
        inputs = [self.chain.arrange(view)[None] for view in views.values()]
        output = self.predict(inputs)[0]
        prediction = Prediction.of(output, self.classes, views)
        if not explain:
            return prediction
        heatmaps = self._grad_cam(self.scaled(inputs), self.classes.index(prediction.label))
        is_small = "visible" in views and len(views["visible"]) < CROP
        backdrop = centre_square(images["visible"], CROP) if is_small else None
        return replace(
            prediction, heatmaps=dict(zip(views, heatmaps, strict=True)), backdrop=backdrop
        )

    @cached_property
    def _grad_cam(self) -> Callable[[list[np.ndarray], int], list[np.ndarray]]:
        from thervis.inference.gradcam import GradCam, PatchGradCam

        if self.card.backbone:
            return PatchGradCam(self.model)
        return GradCam(self.model, self.card.tiled)

    def read(self, photo: PhotoLike, thermal: FrameLike | None = None) -> dict[str, np.ndarray]:
        """The image for each of this model's streams, checked but not yet resized."""
        streams = self.card.streams
        if len(streams) == 1 and thermal is not None:
            raise ThervisError(f"{self.source} takes one image. Leave out the thermal frame.")
        if streams == ("visible",):
            return {"visible": as_photo(photo)}
        if streams == ("thermal",):
            return {"thermal": self._frame(photo)}
        path = Path(photo) if isinstance(photo, str | os.PathLike) else None
        visible = read_pair_photo(path) if path else as_photo(photo)
        if thermal is None and not (path and is_pair(path)):
            raise ThervisError(
                f"{path or 'The photo'} needs its thermal frame too. "
                "Give it with --thermal, or thermal= in Python."
            )
        return {"visible": visible, "thermal": self._frame(photo if thermal is None else thermal)}

    def _frame(self, given: FrameLike) -> np.ndarray:
        frame = as_frame(given)
        assert self.card.thermal_window is not None
        name = given if isinstance(given, str | os.PathLike) else "The thermal frame"
        check_units(frame, self.card.thermal_window, name)
        return frame
