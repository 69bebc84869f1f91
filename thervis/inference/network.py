"""What restorers and classifiers share: a Keras model with its card."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from thervis.inference.precision import Precision
from thervis.store.weights import Weights

if TYPE_CHECKING:
    import keras


class Network:
    def __init__(self, weights: Weights, precision: Precision = "exact") -> None:
        from thervis import backend  # Late, so that a wrong name fails without waiting for it.

        self.card = weights.card
        self.source = weights.source
        self.precision = precision
        self._weights = weights
        self._forward = backend.compile_forward(self.model)

    @cached_property
    def model(self) -> keras.Model:
        """The float32 Keras model. It is built on first use, which imports Keras."""
        return self._weights.build()

    def predict(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """The model's output for one batch of grey levels for each of its inputs."""
        return self._forward(self.scaled(levels))

    def scaled(self, levels: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.card.to_network(one.astype(np.float32)) for one in levels]

    def __repr__(self) -> str:
        return f"<thervis {type(self).__name__}: {self.card.task}, from {self.source}>"
