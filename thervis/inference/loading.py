"""`thervis.load`."""

from dataclasses import replace
from typing import Any, get_args

from thervis.data.transforms import enlarge
from thervis.errors import ThervisError
from thervis.files import PathLike
from thervis.inference.chain import Upscaler
from thervis.inference.classifier import Classifier
from thervis.inference.fitted import FittedRestorer
from thervis.inference.precision import Precision
from thervis.inference.restorer import Restorer
from thervis.store.card import Card
from thervis.store.weights import Weights, read_weights

type AnyRestorer = Restorer | FittedRestorer


def load(
    source: PathLike, precision: Precision = "auto", **overrides: Any
) -> AnyRestorer | Classifier:
    """Load a released name, a weight file, a run folder or one of the authors' .h5 files.

    `precision` says how much accuracy may be traded for speed: none by `exact`, little by
    `auto` and more by `fast`.
    `overrides` correct what the card assumes: `channel_order`, `pixel_range`, `classes`,
    `thermal_window` and `upscalers`.
    """
    if precision not in get_args(Precision.__value__):
        raise ThervisError(f"The precision must be auto, exact or fast, not {precision!r}.")
    weights = read_weights(source)
    return from_weights(replace(weights, card=weights.card.override(**overrides)), precision)


def from_weights(weights: Weights, precision: Precision = "exact") -> AnyRestorer | Classifier:
    if weights.card.task == "classify":
        return Classifier(weights, load_upscalers(weights.card, precision), precision)
    return _restorer(weights, precision)


def _restorer(weights: Weights, precision: Precision) -> AnyRestorer:
    return FittedRestorer(weights) if weights.card.is_fitted else Restorer(weights, precision)


def load_upscalers(card: Card, precision: Precision = "exact") -> dict[str, Upscaler]:
    """The upscalers in a classifier's input chain."""
    return {
        stream: enlarge if name == "bicubic" else load_restorer(name, "upscale", stream, precision)
        for stream, name in card.upscalers.items()
    }


def load_restorer(
    source: PathLike, task: str, stream: str = "visible", precision: Precision = "exact"
) -> AnyRestorer:
    weights = read_weights(source)
    card = weights.card
    if (card.task, card.streams) != (task, (stream,)):
        raise ThervisError(
            f"{source} is made to {card.task} {' and '.join(card.streams)} images, not to {task} "
            f"{stream} ones. `thervis weights list` shows what each of the released weights does."
        )
    return _restorer(weights, precision)


def load_classifier(source: PathLike, precision: Precision = "exact") -> Classifier:
    weights = read_weights(source)
    if weights.card.task != "classify":
        raise ThervisError(
            f"{source} is made to {weights.card.task} images, not to classify them. "
            "`thervis weights list` shows what each of the released weights does."
        )
    return Classifier(weights, load_upscalers(weights.card, precision), precision)
