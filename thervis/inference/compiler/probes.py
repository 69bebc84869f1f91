"""Real pictures on which reduced precision is calibrated, and then checked."""

from collections.abc import Sequence

import cv2
import numpy as np
from sklearn.datasets import load_sample_images

from thervis.data.transforms import SCALE, random_view, relight, turn_and_flip
from thervis.inference.chain import InputChain
from thervis.store.card import Card

_NOVELTY_WEIGHT = 4  # Novelty spans about a quarter of the range of log odds.
_RESTORER_SIDE = {"deblur": 128, "upscale": 48}


def probes(
    card: Card, shapes: Sequence[Sequence[int | None]], seeds: range
) -> list[list[np.ndarray]]:
    """For each seed, a batch of one for each of the network's inputs, which have these shapes.

    They are views of the flower and the temple garden that come with scikit-learn, recoloured.
    """
    photos = load_sample_images().images
    chain = InputChain(card, {})

    def probe(seed: int, shape: Sequence[int | None]) -> np.ndarray:
        rng = np.random.default_rng(seed)
        _, height, width, channels = shape
        height, width = (side or _RESTORER_SIDE[card.task] for side in (height, width))
        scale = SCALE if card.tiled else 1
        view = random_view(photos[seed % 2], rng, scale * max(height, width), least_area=0.1)
        view = relight(turn_and_flip(view, seed // 2 % 8)[..., rng.permutation(3)], rng, 0.3)
        if card.task == "deblur" and seed // 2 % 2:
            view = card.degradation.blur(view, rng)
        view = view[: scale * height, : scale * width].astype(np.float32)
        if channels in (1, 25):
            grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)
            view = (grey - grey.min()) * (255 / max(np.ptp(grey), 1))
        return card.to_network(chain.arrange(view))[None]

    return [[probe(seed, shape) for shape in shapes] for seed in seeds]


def error(card: Card, expected: np.ndarray, found: np.ndarray) -> float:
    """A root mean square: of grey levels, or of the log odds between the two likeliest classes."""
    if card.task != "classify":
        differences = card.from_network(found) - card.from_network(expected)
    else:
        count = len(card.classes)
        leaders = np.argsort(expected[:, :count])[:, -2:]
        logs = (np.log(np.take_along_axis(one, leaders, 1) + 1e-30) for one in (expected, found))
        novelty = np.abs(found - expected)[:, count:].sum(axis=1)  # if it follows the probabilities
        differences = np.ptp(np.subtract(*logs), axis=1) + _NOVELTY_WEIGHT * novelty
    return float(np.sqrt(np.mean(np.square(differences))))
