"""The papers' classification scores, as percentages."""

from dataclasses import dataclass

import numpy as np

TOPS = (1, 5, 10)


@dataclass(frozen=True)
class Scores:
    overall: dict[str, float]
    by_class: dict[str, np.ndarray]
    confusion: np.ndarray  # rows are true classes, columns predicted ones


def score(truth: np.ndarray, probabilities: np.ndarray) -> Scores:
    """Score one row of probabilities for each true class index."""
    ranking = np.argsort(-probabilities, axis=1, kind="stable")
    place = np.argmax(ranking == truth[:, None], axis=1)
    return score_ranked(truth, ranking[:, 0], place, probabilities.shape[1])


def score_ranked(truth: np.ndarray, first: np.ndarray, place: np.ndarray, classes: int) -> Scores:
    """Score from each image's first choice and the place, from 0, that its true class got.

    TPR, PPV and F1 are means over the classes that have test images. ACC is one-versus-rest
    accuracy averaged over all classes, which is high even for guessing.
    """
    confusion = np.zeros((classes, classes), int)
    np.add.at(confusion, (truth, first), 1)

    hits, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    tested = actual > 0

    def percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return np.where(tested, 100 * part / np.maximum(whole, 1), np.nan)

    by_class = {
        "images": actual,
        **{f"top{k}": percent(np.bincount(truth, place < k, classes), actual) for k in TOPS},
        "tpr": percent(hits, actual),
        "ppv": percent(hits, predicted),
        "f1": percent(2 * hits, actual + predicted),
        "acc": 100 * (1 - (actual + predicted - 2 * hits) / len(truth)),
    }
    overall = {f"top{k}": 100 * float(np.mean(place < k)) for k in TOPS}
    overall |= {name: float(np.nanmean(by_class[name])) for name in ("tpr", "ppv", "f1", "acc")}
    return Scores(overall, by_class, confusion)
