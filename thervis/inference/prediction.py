"""A classifier's answer."""

from dataclasses import dataclass, field

import numpy as np

from thervis.store.card import Stream


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: dict[str, float]  # in class order
    views: dict[Stream, np.ndarray] = field(repr=False)  # what the network saw, in grey levels

    @property
    def label(self) -> str:
        return self.top(1)[0][0]

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

    def top(self, count: int = 5) -> list[tuple[str, float]]:
        """The likeliest classes with their probabilities."""
        return sorted(self.probabilities.items(), key=lambda entry: -entry[1])[:count]
