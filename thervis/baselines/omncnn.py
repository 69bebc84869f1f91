"""OMNCNN (Ashwinkumar et al. 2022): a bilateral filter, MobileNet and an extreme learning machine.

Its thresholding of lesions and its search over hyperparameters are left out.
"""

from itertools import product

import keras
import numpy as np
from keras import layers, ops

from thervis.backend import Tensor
from thervis.models.blocks import (
    batch_norm,
    conv,
    decision,
    image_input,
    narrow,
    reflect,
    require_at_least,
)

_BLOCKS = (64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024)
_HALVING = (2, 4, 6, 12)
_RIDGES = (1e-2, 1e-1, 1, 10, 100)
_SHARPNESS = 10  # Ridge outputs lie near 0 and 1, which softmax would leave almost flat.


def omncnn(size: int = 224, classes: int = 28, width: float = 1) -> keras.Model:
    require_at_least(32, size=size)
    image = image_input(size, 3)
    x = conv(_bilateral(image), narrow(32, width), "stem", strides=2, use_bias=False)
    x = layers.ReLU(6)(batch_norm(x, "stem"))
    for number, filters in enumerate(_BLOCKS, 1):
        name, stride = f"block{number}", 2 if number in _HALVING else 1
        x = layers.DepthwiseConv2D(3, stride, "same", use_bias=False, name=f"{name}_depth")(x)
        x = layers.ReLU(6)(batch_norm(x, f"{name}_depth"))
        x = conv(x, narrow(filters, width), f"{name}_point", 1, use_bias=False)
        x = layers.ReLU(6)(batch_norm(x, f"{name}_point"))
    x = batch_norm(layers.GlobalAveragePooling2D()(x), "features", center=False, scale=False)
    x = layers.Dense(narrow(2048, width), "sigmoid", name="hidden", trainable=False)(x)
    return keras.Model(image, decision(x, classes, "softmax"), name="omncnn")


def _bilateral(image: Tensor) -> Tensor:
    """A bilateral filter of diameter 5, with sigmas of 2 pixels and 25 grey levels."""
    padded, side = reflect(image, 2), image.shape[1]
    weights, terms = [], []
    for row, column in product(range(5), repeat=2):
        if (distance := (row - 2) ** 2 + (column - 2) ** 2) <= 4:
            neighbour = padded[:, row : row + side, column : column + side]
            contrast = ops.sum(ops.square(neighbour - image), axis=-1, keepdims=True)
            weights.append(ops.exp(contrast * (-0.5 / 0.2**2) - distance / 8))
            terms.append(weights[-1] * neighbour)
    return layers.Add()(terms) / layers.Add()(weights)


def solve_head(
    hidden: np.ndarray, targets: np.ndarray, check_hidden: np.ndarray, check_targets: np.ndarray
) -> np.ndarray:
    """The machine's output weights, by the ridge that does best on the validation examples."""
    hidden = hidden.astype(np.float64)
    gram, aims = hidden.T @ hidden, hidden.T @ targets

    def merit(weights: np.ndarray) -> tuple[float, float]:
        outputs = check_hidden @ weights
        hits = outputs.argmax(axis=1) == check_targets.argmax(axis=1)
        return hits.mean(), -np.square(outputs - check_targets).mean()

    solutions = (np.linalg.solve(gram + ridge * np.eye(len(gram)), aims) for ridge in _RIDGES)
    return (_SHARPNESS * max(solutions, key=merit)).astype(np.float32)
