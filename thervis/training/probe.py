"""Training on a frozen backbone: one look at each view, and then a head fitted to the features."""

import math
from dataclasses import replace

import keras
import numpy as np
from scipy.special import log_softmax

from thervis import backend
from thervis.data.splits import Split
from thervis.data.transforms import VARIANTS
from thervis.errors import ThervisError
from thervis.files import write_csv
from thervis.metrics.plots import plot_curves
from thervis.progress import say
from thervis.store.card import Card
from thervis.store.runs import RunFolder
from thervis.store.weights import Weights, build_with_backbone
from thervis.training.features import Extractor, Features
from thervis.training.head import Head, fit_head
from thervis.training.settings import Settings


class Probe:
    def __init__(self, settings: Settings, card: Card) -> None:
        if settings.precision != "float32":
            raise ThervisError(
                f"{settings.network} trains in float32. Remove the setting precision."
            )
        self._settings, self._card = settings, card
        backend.use_full_float32()
        model = build_with_backbone(card)
        self._shape = len(card.streams), model.get_layer("tokens").output.shape[-1]
        features = keras.Model(model.input, model.get_layer("features").output)
        self._forward = backend.compile_forward(features)

    def fit(self, split: Split, folder: RunFolder) -> None:
        if folder.best.exists():
            say(f"{folder.path} has already finished.")
            return
        if not split.validation:
            raise ThervisError("This split has no validation images. Give some that role.")
        settings, card = self._settings, self._card
        train, validation = Extractor(settings, card, self._forward, folder.cache)(split)

        # The history is a learning curve, which shows whether more views would help.
        history = []
        for count in sorted({math.ceil(len(train) / part) for part in (4, 2, 1)}):
            seen = train[:count]
            if len(set(seen.labels)) < len(card.classes):
                continue
            head = fit_head(seen, validation, *self._shape)
            scores = _validation_scores(head, validation)
            steps, minutes = math.ceil(count / settings.batch), round(seen.seconds[-1] / 60, 2)
            epoch = round(count / VARIANTS / len(split.train), 3)
            history.append(
                {"step": steps, "epoch": epoch, "minutes": minutes, "phase": "head"}
                | {"loss": _scores(head, seen)["loss"]}
                | {f"validation_{name}": score for name, score in scores.items()}
            )
        write_csv(folder.history, list(history[0]), (row.values() for row in history))
        plot_curves(history, folder.curves)

        shown = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
        say(f"Fitted the head to {len(train)} views: validation {shown}")
        spent = {"steps": steps, "minutes": minutes, "views": len(train), "validation": scores}
        arguments = card.arguments | {"prototypes": len(head.prototypes)}
        card = replace(card, arguments=arguments, training=card.training | spent)
        Weights(card, head.tensors()).save(folder.best)


def _validation_scores(head: Head, views: Features) -> dict[str, float]:
    """As for other classifiers, the plain names are for sharp images unless all are blurred."""
    sharp, blurred = views[~views.is_blurred], views[views.is_blurred]
    if not (sharp and blurred):
        return _scores(head, views)
    return _scores(head, sharp) | {"blurred_top1": _scores(head, blurred)["top1"]}


def _scores(head: Head, views: Features) -> dict[str, float]:
    logs = log_softmax(head.logits(views.values), axis=1)
    return {
        "top1": 100 * float(np.mean(logs.argmax(axis=1) == views.labels)),
        "loss": -float(np.mean(logs[np.arange(len(views)), views.labels])),
        "flagged": 100 * float(np.mean(head.novelties(views.values).max(axis=1) > 1)),
    }
