"""What restorers and classifiers share: a Keras model with its card."""

from collections.abc import Sequence

import numpy as np

from thervis.store.weights import Weights


class Network:
    def __init__(self, weights: Weights) -> None:
        from thervis import backend  # Late, so that a wrong name fails without waiting for it.

        self.card = weights.card
        self.source = weights.source
        self.model = weights.build()
        self._forward = backend.compile_forward(self.model)

    def predict(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """The model's output for one batch of grey levels for each of its inputs."""
        return self._forward(self.scaled(levels))

    def scaled(self, levels: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.card.to_network(one.astype(np.float32)) for one in levels]

    def __repr__(self) -> str:
        return f"<thervis {type(self).__name__}: {self.card.task}, from {self.source}>"
