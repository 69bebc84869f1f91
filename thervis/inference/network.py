"""What restorers and classifiers share: a Keras model with its card."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from thervis.images.levels import mapped
from thervis.inference import engines
from thervis.inference.precision import Precision
from thervis.store.weights import Weights

if TYPE_CHECKING:
    import keras


class Network:
    def __init__(self, weights: Weights, precision: Precision = "exact") -> None:
        self.card = weights.card
        self.source = weights.source
        self.precision = precision
        self._weights = weights
        self.engine = engines.start(weights, precision, lambda: self.model, self._facts)

    @cached_property
    def model(self) -> keras.Model:
        """The float32 Keras model. It is built on first use, which imports Keras."""
        return self._weights.build()

    def _facts(self) -> dict[str, Any]:
        """What to read off the Keras model and keep in `engine.facts`."""
        return {}

    def predict(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """The model's output for one batch of grey levels for each of its inputs."""
        return self.engine.forward(self.scaled(levels))

    def scaled(self, levels: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [mapped(one, self.card.to_network, cv2.CV_32F) for one in levels]

    def __repr__(self) -> str:
        return f"<thervis {type(self).__name__}: {self.card.task}, from {self.source}>"
