"""What restorers and classifiers share: a Keras model with its card."""

from collections.abc import Sequence

import numpy as np

from thervis import backend
from thervis.store.weights import Weights


class Network:
    def __init__(self, weights: Weights) -> None:
        self.card = weights.card
        self.source = weights.source
        self.model = weights.build()
        self._forward = backend.compile_forward(self.model)

    def predict(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """The model's output for one batch of grey levels for each of its inputs."""
        return self._forward([self.card.to_network(one.astype(np.float32)) for one in levels])

    def __repr__(self) -> str:
        return f"<thervis {type(self).__name__}: {self.card.task}, from {self.source}>"
