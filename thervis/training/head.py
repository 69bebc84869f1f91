"""A linear classifier of frozen features, which is calibrated and knows what it has not seen."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from sklearn.cluster import AgglomerativeClustering
from sklearn.covariance import shrunk_covariance

from thervis.store.tensors import Tensors
from thervis.training.features import Features

_SHRINKAGE = 0.7  # of the covariance, which a few photos cannot pin down
_FOLDS = 5
_VIEWS_PER_PROTOTYPE, _MOST_PROTOTYPES = 8, 8  # for each class
_MOST_CLUSTERED = 1000  # views of one class
_ACCEPTED_SHARE = 0.97  # of held-out views, which sets the limits of novelty
# Bounds on those limits, as cosine distances. Unrelated pictures lie at a plain distance of about
# 0.9, and junk in a class must not let them in.
_LEAST_LIMIT, _MOST_PLAIN_LIMIT, _MOST_WHITENED_LIMIT = 0.05, 0.75, 0.95


@dataclass(frozen=True, eq=False)
class Head:
    """Novelty has two gauges for each stream. Each is the distance from the nearest prototype.

    The plain class token tells a cat from a plant. The whitened one discounts what varies within
    a class, and so tells one plant from another.
    """

    kernel: np.ndarray  # features x classes
    bias: np.ndarray
    centres: np.ndarray  # streams x channels: the mean class token
    whitening: np.ndarray  # streams x channels x channels
    prototypes: np.ndarray  # count x streams x channels: typical class tokens
    limits: np.ndarray  # for each gauge, the distance at which novelty is 1

    def logits(self, values: np.ndarray) -> np.ndarray:
        return values @ self.kernel + self.bias

    def novelties(self, values: np.ndarray) -> np.ndarray:
        """For each view and gauge."""
        views = self._directions(_class_tokens(values, *self.centres.shape))
        likeness = np.einsum(
            "vgc,pgc->vgp", views, self._directions(self.prototypes), optimize=True
        )
        return (1 - likeness.max(axis=2)) / self.limits

    def tensors(self) -> Tensors:
        """The same arithmetic, as the layers of `thervis.models.dinov2` take it."""
        scales = 1 / self.limits[:, None]
        tensors = {
            "logits/kernel": self.kernel,
            "logits/bias": self.bias,
            "whitened/kernel": self.whitening,
            "whitened/bias": -np.einsum("sc,scd->sd", self.centres, self.whitening),
            "distances/kernel": -(self._directions(self.prototypes) * scales).transpose(1, 2, 0),
            "distances/bias": np.repeat(scales, len(self.prototypes), axis=1),
        }
        return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}

    def _directions(self, tokens: np.ndarray) -> np.ndarray:
        whitened = np.einsum("vsc,scd->vsd", tokens - self.centres, self.whitening, optimize=True)
        both = np.concatenate([tokens, whitened], axis=1)
        return both / np.maximum(np.linalg.norm(both, axis=2, keepdims=True), 1e-7)


def fit_head(train: Features, validation: Features, streams: int, channels: int) -> Head:
    """Fit on the training views, and calibrate on views that a head was not fitted on.

    Those are the validation views and, because these can be very few, the training views in
    cross-validation.
    """
    head = _fit(train, streams, channels)
    trials = [(head, validation)]
    folds = _folds(train)
    for fold in set(folds) - {-1}:
        trials.append((_fit(train[folds != fold], streams, channels), train[folds == fold]))
    logits = np.concatenate([one.logits(views.values) for one, views in trials])
    distances = np.concatenate([one.novelties(views.values) for one, views in trials])
    labels = np.concatenate([views.labels for _, views in trials])
    groups = {group for _, views in trials for group in views.groups}

    scale = _sharpness(logits, labels, len(groups))
    share = _ACCEPTED_SHARE ** (1 / len(head.limits))
    limits = np.quantile(distances, share, axis=0, method="higher").clip(
        _LEAST_LIMIT, np.repeat([_MOST_PLAIN_LIMIT, _MOST_WHITENED_LIMIT], streams)
    )
    return replace(head, kernel=head.kernel * scale, bias=head.bias * scale, limits=limits)


def _sharpness(logits: np.ndarray, labels: np.ndarray, independent: int) -> float:
    """Temperature scaling: the factor on the logits at which mean confidence equals accuracy.

    A few images without an error are no ground for certainty, so the accuracy is Laplace's
    estimate, as if there had been one more success and one more failure.
    """
    accuracy = (np.mean(logits.argmax(axis=1) == labels) * independent + 1) / (independent + 2)
    least = 1 / logits.shape[1] + 0.01  # At even odds, rounding would decide the label.
    scales = np.geomspace(1e-8, 1e2, 200)
    confidences = [softmax(scale * logits, axis=1).max(axis=1).mean() for scale in scales]
    return float(np.interp(max(accuracy, least), confidences, scales))


def _fit(train: Features, streams: int, channels: int) -> Head:
    """Linear discriminant analysis, with all classes taken as equally likely."""
    values = train.values.astype(float)
    members = [values[train.labels == label] for label in range(train.labels.max() + 1)]
    means = np.array([own.mean(axis=0) for own in members])
    centre, residuals = means.mean(axis=0), values - means[train.labels]
    scatter = residuals.T @ residuals / len(residuals) + 1e-7 * np.eye(len(centre))
    kernel = np.linalg.solve(shrunk_covariance(scatter, _SHRINKAGE), (means - centre).T)
    bias = -np.einsum("kf,fk->k", (means + centre) / 2, kernel)

    whitening = []
    for stream in range(streams):
        own = slice(stream * channels, (stream + 1) * channels)
        variances, axes = np.linalg.eigh(shrunk_covariance(scatter[own, own], _SHRINKAGE))
        whitening.append(axes * np.sqrt(variances.mean() / variances))
    prototypes = [_prototypes(_class_tokens(own, streams, channels)) for own in members]
    return Head(
        kernel,
        bias,
        _class_tokens(centre[None], streams, channels)[0],
        np.array(whitening),
        np.concatenate(prototypes),
        np.ones(2 * streams),
    )


def _class_tokens(values: np.ndarray, streams: int, channels: int) -> np.ndarray:
    return values[:, : streams * channels].reshape(-1, streams, channels)


def _prototypes(tokens: np.ndarray) -> np.ndarray:
    """Several for a large class, which may hold several kinds of plant."""
    tokens = tokens[:_MOST_CLUSTERED]
    count = min(len(tokens) // _VIEWS_PER_PROTOTYPE, _MOST_PROTOTYPES)
    if count < 2:
        return tokens.mean(axis=0, keepdims=True)
    clusters = AgglomerativeClustering(count).fit_predict(tokens.reshape(len(tokens), -1))
    return np.array([tokens[clusters == cluster].mean(axis=0) for cluster in range(count)])


def _folds(train: Features) -> np.ndarray:
    """A fold for each view, by its group; -1 where holding it out would leave a class empty."""
    by_class = sorted(zip(train.labels, train.groups, strict=True))
    names = dict.fromkeys(group for _, group in by_class)
    fold_of = {group: number % _FOLDS for number, group in enumerate(names)}
    folds = np.array([fold_of[group] for group in train.groups])
    for label in set(train.labels):
        own = train.labels == label
        if len(set(folds[own])) == 1:
            folds[np.isin(train.groups, train.groups[own])] = -1
    return folds
